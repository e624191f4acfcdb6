# docs/development.md describes these targets.

# Each package with lab tests runs its own control plane, so few run at once.
PARALLEL  ?= 2
TESTFLAGS ?=
PACKAGES  ?= ./...

.PHONY: build test test-short test-nodes lab lab-binaries modules lint lint-new generate check-generated bench dist

build:
	go build -o bin/podberth ./cmd/podberth

test: lab-binaries
	go test -p $(PARALLEL) -timeout 45m $(TESTFLAGS) $(PACKAGES)

test-short:
	go test -short $(TESTFLAGS) $(PACKAGES)

# One package at a time, because each runs a whole cluster. Its parallel tests mostly wait.
NODE_PACKAGES ?= ./test/nodelab ./test/e2e/nodes
test-nodes: lab-binaries modules
	PODBERTH_NODE_LAB=1 go test -p 1 -parallel 8 -count=1 -timeout 45m $(TESTFLAGS) $(NODE_PACKAGES)

lab-binaries:
	@go run ./test/lab/cmd/build

# The node lab builds podberth in a namespace that has no network.
modules:
	@go mod download

lab: lab-binaries build
	@go test -c -o bin/lab ./test/e2e
	@bin/lab -test.run '^TestServeLab$$' -test.timeout 0 -serve

# The linter caches findings with their paths, so a cache that checkouts share reports another checkout's files.
export GOLANGCI_LINT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/podberth/lint$(CURDIR)
lint: lint-new
	golangci-lint run ./...
	go vet ./...

lint-new:
	golangci-lint run --config .golangci-new.yaml --allow-parallel-runners \
		--new-from-rev "$$(git log --diff-filter=A -1 --format=%H -- .golangci-new.yaml)" ./...

generate:
	go generate ./...

# Compares the tree before and after, so that uncommitted work does not fail it.
fingerprint = git ls-files -z --cached --others --exclude-standard | xargs -0 cksum 2>/dev/null
check-generated:
	@before=$$(mktemp) && trap 'rm -f "$$before"' EXIT && { $(fingerprint) >"$$before"; true; } && \
	go generate ./... && \
	{ $(fingerprint) | diff "$$before" - || { echo 'Generated files were out of date: commit what make generate writes.' >&2; exit 1; }; }

# One package at a time, so that no benchmark disturbs another.
BENCH ?= .
bench: lab-binaries modules
	PODBERTH_NODE_LAB=1 go test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h \
		$$(git grep -l '^func Benchmark' -- '*_test.go' | sed 's|\(.*\)/.*|./\1|' | sort -u)

dist:
	CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath" go run ./internal/gen/dist $(DISTFLAGS)
