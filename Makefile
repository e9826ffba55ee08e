# Every target does its own set-up. Programs that are missing go into .cache/.

TOOLS := go run ./e2e/cmd/tools

.PHONY: build demo kind-demo test lint generate tools

# One static binary in bin/. VERSION=v1.2.3 names the build.
build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/appliance ./cmd/appliance

# The appliance against a real API server. KEEP=1 leaves it all running.
demo:
	@echo 'Compiling; the first time takes a few minutes.' >&2
	@go run ./e2e/demo $(if $(filter-out 0,$(KEEP)),-keep)

# The image and both charts on a kind cluster. It needs docker, kind, kubectl, helm and openssl.
kind-demo:
	@helm/kind/demo.sh

# Go's test cache cannot see the programs that tests run, so it is off.
# Narrow a run with PACKAGES=./sink TESTFLAGS='-race -run Corpus'.
PACKAGES ?= ./...
test: tools
	go test -count=1 -timeout=15m $(TESTFLAGS) $(PACKAGES)

lint:
	linter=$$($(TOOLS) golangci-lint) && "$$linter" run $(PACKAGES)

generate:
	go generate ./...

tools:
	@$(TOOLS) >/dev/null
