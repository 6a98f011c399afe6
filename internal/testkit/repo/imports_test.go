package repo

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/mcpd-go/mcpd"

// dependencies returns all that each package of the library links, ours by their
// path in the module, with "." for the root.
func dependencies(t *testing.T) map[string][]string {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"/...")
	list.Env, list.Stderr = append(list.Environ(), "GOWORK=off"), os.Stderr
	out, err := list.Output()
	require.NoError(t, err)
	deps := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, ".")) {
		fields := strings.Fields(line)
		deps[fields[0]] = fields[1:]
	}
	return deps
}

func TestImportGraph(t *testing.T) {
	core := []string{".", "./redact", "./price"}
	reader := append(slices.Clone(core), "./store")
	backend := append(slices.Clone(reader), "./store/backend")
	allowed := map[string][]string{
		"./redact":           nil,
		"./price":            {"./price/internal/genaiprices"},
		".":                  core,
		"./provider":         core,
		"./mcptrace":         core,
		"./receiver":         core,
		"./exporter":         core,
		"./internal/vocab":   core,
		"./store":            core,
		"./store/backend":    reader,
		"./store/memory":     backend,
		"./store/bolt":       backend,
		"./store/clickhouse": backend,
		"./store/storetest":  reader,
		"./explain":          reader,
		"./metrics":          reader,
		"./eval":             reader,
		"./viewer":           append(slices.Clone(reader), "./eval", "./explain"),
		"./mcpdtest":         append(slices.Clone(backend), "./store/memory", "./eval"),
	}
	isInternal := func(path string) bool { return strings.Contains(path, "/internal/") }
	deps := dependencies(t)
	for path := range allowed {
		assert.Contains(t, deps, path)
	}
	for path, linked := range deps {
		may, listed := allowed[path]
		if !listed {
			assert.True(t, isInternal(path) || path == "./cmd/mcpd", "%s has no place in the graph", path)
			continue
		}
		for _, dep := range linked {
			if strings.HasPrefix(dep, ".") && (may == nil || !isInternal(dep)) {
				assert.Contains(t, may, dep, "%s must not link %s", path, dep)
			}
		}
	}
}

// What a package must not link, by the start of its path.
func TestPackagesKnowOnlyTheirJob(t *testing.T) {
	forbidden := map[string][]string{
		".":                        {"./internal/modelapi", "./internal/vocab", "./store", "go.opentelemetry.io/otel/sdk"},
		"./internal/modelapi":      {"./provider", "./internal/vocab", "go.opentelemetry.io/collector"},
		"./provider":               {"./internal/vocab"},
		"./provider/internal/link": {"./internal/modelapi"},
		"./store":                  {"./store/backend", "./store/internal/packed", "./internal/modelapi"},
		"./store/backend":          {"./store/internal/packed", "./store/internal/chunks"},
		"./internal/wording":       {"./store", "./internal/term"},
		"./internal/cache":         {"."},
		"./internal/tape":          {"."},
		"./internal/inferred":      {"."},
	}
	deps := dependencies(t)
	for path, prefixes := range forbidden {
		require.Contains(t, deps, path)
		for _, dep := range deps[path] {
			banned := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(dep, prefix) })
			assert.False(t, banned, "%s must not link %s", path, dep)
		}
	}
	assert.Contains(t, deps["./provider"], "./internal/modelapi")
	assert.Contains(t, deps["./internal/vocab"], "./internal/modelapi")
}

func TestInternalHoldsOnlyWhatTheLibraryNeeds(t *testing.T) {
	deps := dependencies(t)
	needed := map[string]bool{}
	for path, linked := range deps {
		if !strings.Contains(path, "/internal/") && path != "./cmd/mcpd" {
			for _, dep := range linked {
				needed[dep] = true
			}
		}
	}
	for path := range deps {
		if strings.HasPrefix(path, "./internal/") {
			assert.Equal(t, !strings.HasPrefix(path, "./internal/testkit"), needed[path], path)
		}
	}
}

func TestHeavyLibrariesStayWhereTheyAreNeeded(t *testing.T) {
	otlp := []string{"./receiver", "./exporter"}
	users := map[string][]string{
		"google.golang.org/grpc":                      nil,
		"google.golang.org/protobuf/proto":            otlp,
		"go.opentelemetry.io/collector/pdata/pcommon": otlp,
		"go.opentelemetry.io/otel/sdk/trace":          otlp,
		"go.etcd.io/bbolt":                            {"./store/bolt"},
		"github.com/ClickHouse/clickhouse-go/v2":      {"./store/clickhouse"},
		"database/sql":                                {"./store/clickhouse"},
	}
	for path, linked := range dependencies(t) {
		if strings.Contains(path, "/internal/") || path == "./cmd/mcpd" {
			continue
		}
		for _, library := range linked {
			if may, heavy := users[library]; heavy {
				assert.Contains(t, may, path, "%s must not link %s", path, library)
			}
		}
	}
}

func TestModuleIsInstallable(t *testing.T) {
	mod, err := os.ReadFile("../../../go.mod")
	require.NoError(t, err)
	for _, unwanted := range []string{"replace ", "openai", "anthropic", "chromedp", "sqlite", "otlpreceiver"} {
		assert.NotContains(t, string(mod), unwanted)
	}
}
