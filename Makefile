MODULES = $(patsubst %/go.mod,%,$(shell find . -name '.?*' -prune -o -name go.mod -print | sort))
LINT_VERSION = 2.12.2
LINT = $(CURDIR)/.tools/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
TESTFLAGS = -race -timeout 20m

# The servers of `make test-matrix`, as conda-forge names them.
MATRIX = redis-server=6.2 redis-server=8 valkey-server

VERSION = $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
RELEASE = lockstep-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)

.PHONY: test test-matrix chaos soak lint bench dist

# Installs missing servers, then runs every test of every module with none skipped.
test:
	@scripts/install-servers redis postgres mariadb chromium
	@status=0; for module in $(MODULES); do \
		(cd $$module && LOCKSTEP_TEST_REQUIRE=1 go test $(TESTFLAGS) ./...) || status=1; \
	done; exit $$status

# Runs the tests on each supported kind of Redis.
test-matrix:
	@for package in $(MATRIX); do \
		server=$$(scripts/install-redis $$package) && $$server --version && \
		LOCKSTEP_TEST_REDIS_SERVER=$$server $(MAKE) test || exit 1; \
	done

# Breaks one server, Sentinel and Cluster for five minutes each. SEED=N deals the faults of an earlier run.
SEED = $(shell date +%s)
chaos:
	@scripts/install-servers redis postgres
	LOCKSTEP_TEST_REQUIRE=1 go test ./internal/chaos -v -count 1 -timeout 30m -parallel 1 -run Faults -duration 5m -load 5 -seed $(SEED)

# Fails unless heaps, goroutines and Redis's memory stay flat for ten minutes under load.
soak:
	@scripts/install-servers redis postgres
	LOCKSTEP_TEST_REQUIRE=1 go test ./internal/chaos -v -count 1 -timeout 20m -run Flat -soak 10m

lint: $(LINT)
	@files=$$(gofmt -l $$(find . -name '.?*' -prune -o -name '*.go' -print)) || exit 1; \
		test -z "$$files" || { echo "gofmt would change:"; echo "$$files"; exit 1; }
	@status=0; for module in $(MODULES); do \
		(cd $$module && go vet ./... && $(LINT) run --config $(CURDIR)/.golangci.yml ./...) || status=1; \
	done; exit $$status

$(LINT):
	@scripts/install-linter $(LINT_VERSION)

bench:
	@scripts/install-servers redis postgres
	cd bench && go run .

# Set GOOS and GOARCH to build for another system.
dist:
	mkdir -p dist/$(RELEASE)
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o dist/$(RELEASE)/scheduler ./cmd/scheduler
	cp config.yaml config.schema.json README.md LICENSE dist/$(RELEASE)
	tar -C dist -czf dist/$(RELEASE).tar.gz $(RELEASE)
	rm -r dist/$(RELEASE)
