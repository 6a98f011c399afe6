package mcpd_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMisuseDoesNotCompile(t *testing.T) {
	export, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", ".").Output()
	require.NoError(t, err)
	files := token.NewFileSet()
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(string) (io.ReadCloser, error) {
		return os.Open(strings.TrimSpace(string(export)))
	})}
	check := func(statement string) error {
		file, err := parser.ParseFile(files, "", `package p; import "github.com/mcpd-go/mcpd"
			func _(rec *mcpd.Recorder, run *mcpd.Run, span *mcpd.Span, gen *mcpd.Generation, step *mcpd.Step,
				inference *mcpd.Inference, embedding *mcpd.Embedding) {`+statement+`}`, 0)
		require.NoError(t, err)
		_, err = config.Check("p", files, []*ast.File{file}, nil)
		return err
	}

	for _, good := range []string{
		`inference.SetUsage(mcpd.Usage{})`, `embedding.SetUsage(mcpd.Usage{})`, `run.Tag("a")`, `gen.StartStep(nil)`,
		`inference.Chunk(mcpd.PartText, "a")`, `mcpd.NewScore("s", 1, mcpd.Between(0, 1))`, `rec.StartAgent(nil, "a", mcpd.Correlation{})`,
	} {
		assert.NoError(t, check(good), good)
	}
	for bad, why := range map[string]string{
		`gen.SetUsage(mcpd.Usage{})`:          "SetUsage undefined",
		`step.SetUsage(mcpd.Usage{})`:         "SetUsage undefined",
		`run.SetUsage(mcpd.Usage{})`:          "SetUsage undefined",
		`span.SetUsage(mcpd.Usage{})`:         "SetUsage undefined",
		`span.Tag("a")`:                       "Tag undefined",
		`gen.Tag("a")`:                        "Tag undefined",
		`inference.Tag("a")`:                  "Tag undefined",
		`span.Correlate(mcpd.Correlation{})`:  "Correlate undefined",
		`run.StartStep(nil)`:                  "StartStep undefined",
		`embedding.Chunk(mcpd.PartText, "a")`: "Chunk undefined",
		`mcpd.NewScore("s", 1)`:               "not enough arguments",
		`mcpd.Rating(4)`:                      "not enough arguments",
		`rec.StartAgent(nil, "a")`:            "not enough arguments",
	} {
		assert.ErrorContains(t, check(bad), why, bad)
	}
}
