# docs/development.md describes these targets.

# PARALLEL packages run at once, and AT_ONCE tests in each. Lab tests mostly wait, so that is more than there are cores.
PARALLEL  ?= 2
AT_ONCE   ?= 8
TESTFLAGS ?=
PACKAGES  ?= ./...

# Only the race detector needs cgo. Without it, the tests, the lab and the image share one build cache.
export CGO_ENABLED = $(if $(findstring -race,$(TESTFLAGS)),1,0)

.PHONY: build test test-short test-smoke test-nodes soak lab lab-binaries modules lint lint-new generate check-generated bench dist image

build:
	go build -o bin/podberth ./cmd/podberth

lab_test = go test -p $(PARALLEL) -parallel $(AT_ONCE) -timeout 45m
# The packages that have a test function which matches $(1).
packages_with = $$(git grep -lE "^func $(1)" -- '*_test.go' | sed 's|\(.*\)/.*|./\1|' | sort -u)

test: lab-binaries
	$(lab_test) $(TESTFLAGS) $(PACKAGES)

test-short:
	go test -short $(TESTFLAGS) $(PACKAGES)

smoke_tests = ($(shell grep ^Test test/smoke/tests.txt | paste -s -d '|' -))
test-smoke: lab-binaries
	$(lab_test) -count=1 -run '^$(smoke_tests)$$' $(TESTFLAGS) $(call packages_with,$(smoke_tests)[^[:alnum:]_])

soak: lab-binaries
	PODBERTH_SOAK=1 $(lab_test) -count=1 -run Soak $(TESTFLAGS) $(call packages_with,Test.*Soak)

# One package at a time, because each runs a whole cluster. Its parallel tests mostly wait.
NODE_PACKAGES ?= ./test/nodelab ./test/e2e/nodes
test-nodes: lab-binaries modules
	PODBERTH_NODE_LAB=1 go test -p 1 -parallel 8 -count=1 -timeout 45m $(TESTFLAGS) $(NODE_PACKAGES)

lab-binaries:
	@CGO_ENABLED=0 go run ./test/lab/cmd/build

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
		$(call packages_with,Benchmark)

dist:
	CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath" go run ./internal/gen/dist $(DISTFLAGS)

image:
	$(MAKE) dist DISTFLAGS="-image $(DISTFLAGS)"
