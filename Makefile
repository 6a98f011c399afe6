# The race detector needs a C compiler.
RACE := $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)

.PHONY: test lint soak fuzz bench

# "work" is the library and the examples; "./..." would skip the second.
test:
	go test $(RACE) -timeout 30m work

lint:
	go vet work
	golangci-lint run ./... ./examples/...
	cd bench && export GOWORK=off && go vet ./... && golangci-lint run ./...

# The long forms of the crash, load and redaction tests.
soak:
	MCPD_SOAK=1 go test -timeout 2h -p 1 work

FUZZTIME ?= 5m
fuzz:
	scripts/fuzz.sh $(FUZZTIME)

# Flags go in BENCH, as in: make bench BENCH='-large -jaeger /path/to/jaeger'
bench:
	cd bench && GOWORK=off go run . $(BENCH)
