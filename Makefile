VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= $(CURDIR)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
# A cache shared between checkouts reports the paths of the first, and so misses exclusions.
LINT = GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $(GOLANGCI_LINT) run --config $(CURDIR)/.golangci.yml ./...

# The latest release. The Go API must stay compatible with it.
RELEASED := 9ce52bf
APIDIFF_VERSION := v0.0.0-20260410095643-746e56fc9e2f
APIDIFF := $(CURDIR)/bin/apidiff-$(APIDIFF_VERSION)/apidiff

MODULES := . test/flux test/controlplane/fromsource
LDFLAGS = -s -w -X main.version=$(VERSION)
# End-to-end tests mostly wait, so more of them than there are cores run at once.
# test/report runs go test, and ends by saying what was skipped.
# It does not vet, since make vet does.
GO_TEST = bin/report -vet=off -timeout 40m -parallel 6 $(TESTFLAGS)

export CGO_ENABLED = 0
# Property tests are seeded; RAPID_SEED=0 picks a seed at random.
export RAPID_SEED ?= 1

.PHONY: build install test test-short test-short-race test-source test-race test-faults test-node test-neighbours soak control-plane bin/report
.PHONY: vet lint check-size check-api demo playground bench dist

build:
	go build -ldflags '$(LDFLAGS)' -o bin/evenkeel ./cmd/evenkeel

# A bare go install would use cgo, and so share no compiled package with the other targets.
install:
	go install -ldflags '$(LDFLAGS)' ./cmd/evenkeel

test: control-plane bin/report
	$(GO_TEST) ./...

# The tests that need no control plane and no network.
test-short: bin/report
	$(GO_TEST) -short ./...

test-short-race: bin/report
	CGO_ENABLED=1 $(GO_TEST) -short -race ./...

# The suite on a control plane built from Go modules.
test-source:
	CONTROL_PLANE=source $(MAKE) test

test-race: control-plane bin/report
	CGO_ENABLED=1 $(GO_TEST) -race ./...

ROUNDS ?= 200
SEED ?= 1
# Every wait in it has a limit of its own, so the whole needs none, however many rounds there are.
test-faults: control-plane bin/report
	EVENKEEL_FAULT_ROUNDS=$(ROUNDS) EVENKEEL_FAULT_SEED=$(SEED) $(GO_TEST) -timeout 0 -count 1 -v -run '^TestFaults$$' ./test/e2e

# bin/isolate runs the tests in namespaces that have no network, so whatever they build is fetched first.
test-node: bin/report
	@go build -o bin/isolate ./test/node/isolate
	@bin/isolate -check
	@go mod download
	$(GO_TEST) -count 1 -tags node -exec $(CURDIR)/bin/isolate -run '^TestNode' $(TESTFLAGS) ./test/e2e

# EVENKEEL_NEIGHBOURS names a directory with the real controllers: see docs/testing.md.
test-neighbours: control-plane bin/report
	@test -d "$(EVENKEEL_NEIGHBOURS)" || { echo "error: set EVENKEEL_NEIGHBOURS to the directory with the controllers; see docs/testing.md"; exit 2; }
	@go build -o bin/isolate ./test/node/isolate
	@go mod download
	EVENKEEL_NEIGHBOURS=$(abspath $(EVENKEEL_NEIGHBOURS)) $(GO_TEST) -count 1 -parallel 3 -tags neighbours -exec $(CURDIR)/bin/isolate -run '^TestNeighbours' $(TESTFLAGS) ./test/e2e

soak: bin/bench
	@bin/bench -rows soak $(BENCHFLAGS)

control-plane:
	@go run ./test/controlplane/fetch >/dev/null

bin/report:
	@go build -o $@ ./test/report

check-size:
	@.ci/check-size

check-api: $(APIDIFF)
	@.ci/check-api $(APIDIFF) $(RELEASED) render diff apply

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

vet:
	for module in $(MODULES); do go -C $$module vet -tags node,neighbours ./... || exit; done

lint: $(GOLANGCI_LINT)
	$(LINT)
	cd test/flux && $(LINT)
	@# Its four one-line programs are not worth analysing all of Kubernetes for.
	cd test/controlplane/fromsource && $(LINT) --fast-only

# conda-forge has a ready build; go install takes minutes.
$(GOLANGCI_LINT):
	command -v micromamba >/dev/null && \
	  micromamba create --yes --quiet --prefix $(dir $(@D)) --override-channels --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION) || \
	  GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

# go run would die on Ctrl-C before the program had tidied up, so these are built first.
bin/demo bin/bench: build
	go build -o $@ ./test/$(@F)

demo: bin/demo
	@bin/demo

playground: bin/demo
	@bin/demo -playground

bench: bin/bench
	@bin/bench $(BENCHFLAGS)

# git archive writes both formats, so no tar or zip is needed.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
	  os=$${platform%/*}; arch=$${platform#*/}; name=evenkeel_$(VERSION)_$${os}_$$arch; \
	  case $$os in windows) binary=evenkeel.exe format=zip;; *) binary=evenkeel format=tar.gz;; esac; \
	  GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags '$(LDFLAGS)' -o dist/$$binary ./cmd/evenkeel; \
	  git -c tar.umask=022 archive --prefix=$$name/ --add-file=dist/$$binary --output=dist/$$name.$$format \
	    HEAD $(wildcard README.md LICENSE) docs examples manifests; \
	  rm dist/$$binary; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) evenkeel_* >checksums.txt
