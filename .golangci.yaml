version: "2"

run:
  timeout: 30m
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forcetypeassert
    - gocheckcompilerdirectives
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # A failed write to a terminal has nowhere to be reported.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A deferred Close is of something that was only read; writers check theirs.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'
      # In a test, a wrong type should panic.
      - linters: [forcetypeassert]
        path: _test\.go
      # Endpoints are deprecated, but still route traffic, so we must read them.
      - linters: [staticcheck]
        path: '(_test\.go|^test/)'
        text: 'SA1019: .*\.Endpoint'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
