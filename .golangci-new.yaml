# These rules apply only to lines written since this file was added.
version: "2"

linters:
  default: none
  enable:
    - gocyclo
    - lll
  settings:
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 120
      tab-width: 4

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
