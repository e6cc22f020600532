PREFIX ?= /usr/local
ARCHES ?= amd64 arm64
IMAGE ?= localhost/lepus
BUILDER ?= docker
OUT = bin/lepus

# Tools and reference software live here, outside the tree and outside go.mod.
export LEPUS_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lepus
export CGO_ENABLED = 0
# Only the product is built with cmd/lepus/default.pgo, since that compiles every package again.
export GOFLAGS := $(shell go env GOFLAGS) -pgo=off

# The version comes from Git. Go would fail where Git refuses to look, as in another user's clone.
buildvcs = $(if $(shell git rev-parse --git-dir 2>/dev/null),auto,false)

export BROKER_CPU ?= 0
export CLIENT_CPU ?= 1

golangci_version = v2.15.0
golangci_dir = $(LEPUS_CACHE)/golangci-lint-$(golangci_version)
typescript_version = 7.1.2

.PHONY: build run cluster test race fuzz lint browser faults soak compat bench install dist image test-arm64

build:
	go build -pgo=auto -trimpath -buildvcs=$(buildvcs) -ldflags='$(GO_LDFLAGS)' -o '$(OUT)' ./cmd/lepus

run: build
	bin/lepus serve --data-dir .cache/data $(ARGS)

cluster: build
	test/clustertest/local .cache/cluster

test:
	go test ./...

# The race detector is the one thing here that needs a C compiler. The property tests,
# which it makes ten times as slow, have their full number of cases in the plain run.
# The queue and the codecs, but for that of TLS, have no goroutines of their own.
# The black-box tests have two cores and TCP there, so here they have what that leaves out.
race: export CGO_ENABLED = 1
race: export RAPID_CHECKS = 20
race:
	go test -race -short -count=1 $$(go list ./... | grep -vP '/lepus/(test$$|engine/queue$$|codec/(?!tlspipe))')
	LEPUS_TEST_CORES=8 LEPUS_TEST_SHM=1 go test -race -count=1 ./test

fuzz: export FUZZTIME ?= 1m
fuzz:
	test/fuzz $(or $(ARGS),./...)

# Needs qemu-user, and takes long. It prints what failed or was skipped; the log has the rest.
test-arm64: export RAPID_CHECKS = 20
test-arm64:
	mkdir -p .cache
	GOARCH=arm64 go test -v -count=1 -timeout 1h -exec '$(CURDIR)/test/qemu' $(or $(ARGS),./...) >.cache/arm64.log 2>&1; \
		status=$$?; grep -E '^ *--- (FAIL|SKIP)|^(ok|FAIL)\s' .cache/arm64.log; echo 'The log is in .cache/arm64.log.'; exit $$status

# The arm64 build is there for its type check, and takes half as long without the optimizer.
lint:
	go vet -tags browser,faults,soak ./...
	GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' ./...
	unformatted="$$(gofmt -l .)" && test -z "$$unformatted" || { gofmt -d .; exit 1; }
	go mod tidy -diff
	test -x "$(golangci_dir)/golangci-lint" || GOBIN="$(golangci_dir)" \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(golangci_version)
	"$(golangci_dir)/golangci-lint" run --build-tags browser,faults,soak

# The web console's checks, which need Node.js and Chromium.
browser:
	npx --yes --package typescript@$(typescript_version) tsc -p netio/webui
	go test -tags browser -count=1 ./test/browser $(ARGS)

# Three processes in network namespaces, killed, frozen and parted under load. Needs iproute2.
faults: build
	go test -tags faults -count=1 -v ./test/faults $(ARGS)

# One process at its limits, and then for half an hour under faults: ARGS="-duration 5m -seed 2". Needs iproute2.
soak: build
	go test -tags soak -count=1 -v -timeout 0 ./test/soak $(ARGS)

compat: build
	test/compat/run $(ARGS)

bench: build
	test/compat/bench $(ARGS)

install: build
	packaging/stage bin/lepus "$(DESTDIR)$(PREFIX)" "$(PREFIX)"

# Needs dpkg-deb.
dist: build
	packaging/dist $(ARCHES)

# Pulls no image, and needs the Debian packages that the Dockerfile names. Podman and
# Buildah keep the health check only in Docker's format.
image: export BUILDAH_FORMAT = docker
image: GO_LDFLAGS = -s -w
image: build
	rm -rf .cache/parts
	packaging/image/gather .cache/parts/image
	$(BUILDER) build --build-context parts=.cache/parts --tag '$(IMAGE)' .
