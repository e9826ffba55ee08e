# Every target does its own set-up. Programs that are missing go into .cache/.

TOOLS := go run ./e2e/cmd/tools

# A release's build flags hold for every target, so that each package is compiled once.
# Only the race detector needs cgo.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath
test: export CGO_ENABLED := $(if $(filter -race,$(TESTFLAGS)),1,0)

.PHONY: build image dist publish demo kind-demo test node-test race chaos fuzz bench lint generate released tools

# One static binary in bin/. VERSION=v1.2.3 names the build.
build:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/appliance ./cmd/appliance

# image:   dist/image.tar, with no container engine. IMAGE=registry.example.com/gitops-reverser also pushes it.
# dist:    binaries for Linux and macOS, both charts, an SBOM and checksums in dist/.
# publish: both, and a krew manifest. It pushes the image and the charts, and needs
#          VERSION, REPOSITORY=https://github.com/OWNER/NAME and REGISTRY=ghcr.io.
# All take VERSION=v1.2.3, PLATFORMS='linux/arm64 darwin/arm64', DIST=folder, and
# BINARIES=folder for ones that are already compiled.
image dist publish:
	@go run ./internal/dist -version '$(VERSION)' -platforms '$(PLATFORMS)' -out '$(DIST)' -binaries '$(BINARIES)' \
		-image '$(IMAGE)' -repository '$(REPOSITORY)' -registry '$(REGISTRY)' $@

# The appliance against a real API server. KEEP=1 leaves it all running, with a pull request on Gitea.
demo:
	@echo 'Compiling; the first time takes a few minutes.' >&2
	@go run ./e2e/demo $(if $(filter-out 0,$(KEEP)),-keep)

# The image and both charts on a kind cluster. It needs docker, kind, kubectl, helm and openssl.
kind-demo:
	@helm/kind/demo.sh

# Go's test cache cannot see the programs that tests run, so it is off.
# End-to-end tests mostly wait, so more of them run at once than there are cores.
# Narrow a run with PACKAGES=./sink TESTFLAGS='-race -run Corpus'.
PACKAGES ?= ./...
test: tools
	go test -count=1 -parallel=6 -timeout=30m $(TESTFLAGS) $(PACKAGES)

# The published charts and image on a real kubelet, in an emulated machine. It needs Debian on amd64.
# KEEP=1 leaves the machine running, and prints how to repeat steps on it with SITE and STEPS.
node-test:
	@go run ./e2e/node $(if $(filter-out 0,$(KEEP)),-keep) -site '$(SITE)' -steps '$(STEPS)'

# The race detector, on the unit tests and on a short chaos run, whose binary has it too.
# It costs several times a plain run, so it takes only the packages that import a sync package,
# in their code or their tests, and leaves out the end-to-end tests and the lab.
CONCURRENT = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.Imports}} {{.TestImports}} {{.XTestImports}}{{end}}' ./... | \
	awk '$$1 !~ "/(e2e|internal/lab)(/|$$)" && /[[ \/]sync[] \/]/ {print $$1}')
race:
	$(MAKE) test TESTFLAGS=-race PACKAGES='$(CONCURRENT)'
	$(MAKE) test TESTFLAGS='-race -run ^TestChaos$$$$' PACKAGES=./e2e/chaos

# The real binary under a seeded mix of faults. 200 of them take some minutes.
SEED ?= 1
FAULTS ?= 200
chaos: tools
	go test -count=1 -timeout=0 -v -run '^TestChaos(WithHolds|InReview)?$$' ./e2e/chaos -seed=$(SEED) -faults=$(FAULTS)

# The binary's cost beside that of plain tools, on Linux, in 25 to 45 minutes. It takes
# ROWS=sync,edit and RUNS=5. PROFILES=folder also records profiles there.
# CHECKOUT=folder is the repository for the rows layouts and scan.
# It runs a copy, as users do: Linux maps 5 MiB more of a file that the linker has just written.
RUNS ?= 3
bench: tools
	go build -tags '$(if $(PROFILES),profile)' -ldflags '-s -w' -o bin/appliance-linked ./cmd/appliance
	cp bin/appliance-linked bin/appliance-bench
	go run ./e2e/bench -binary bin/appliance-bench -rows '$(ROWS)' -runs $(RUNS) -profiles '$(PROFILES)' -checkout '$(CHECKOUT)'

# Every fuzz target, one after the other.
FUZZTIME ?= 2m
fuzz:
	@grep -r --include='*_test.go' --exclude-dir=.cache -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test "$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5s || exit; \
	done

lint:
	linter=$$($(TOOLS) golangci-lint) && "$$linter" run $(PACKAGES)

generate:
	go generate ./...

# At a release: renew the lists of what later changes must keep, in internal/released/lists.
released: tools
	RENEW_RELEASED=1 go test -count=1 -run '^TestReleased' ./cmd/appliance ./e2e/released

tools:
	@$(TOOLS) >/dev/null
