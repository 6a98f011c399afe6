// Command byhand records a model that has no HTTP API, such as one that runs in
// the process, and gives it a price.
package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/examples/internal/demo"
	"github.com/mcpd-go/mcpd/price"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	prices, err := price.New(price.Model{Name: "mirror-1", Rates: price.Rates{Input: 20, Output: 100}})
	if err != nil {
		return err
	}
	return demo.Record(out, mcpd.Options{Project: "mirror", Prices: prices}, func(ctx context.Context, rec *mcpd.Recorder) (err error) {
		ctx, run := rec.StartAgent(ctx, "mirror_agent", mcpd.Correlation{UserID: "u-1"})
		defer run.End(&err)
		return complete(ctx, "fall leaves after leaves fall", out)
	})
}

// complete is the wrapper. Its context's run gives it a recorder.
func complete(ctx context.Context, prompt string, out io.Writer) (err error) {
	ctx, call := mcpd.StartInference(ctx, mcpd.ModelRequest{
		Provider: "local",
		Model:    "mirror-1",
		Messages: []mcpd.Message{mcpd.TextMessage(mcpd.RoleUser, prompt)},
	})
	defer call.End(&err)

	usage := mcpd.Usage{InputTokens: countTokens(prompt)}
	for token := range generate(ctx, prompt) {
		call.Chunk(mcpd.PartText, token)
		usage.OutputTokens++
		fmt.Fprint(out, token)
	}
	call.SetUsage(usage)
	return ctx.Err()
}

func countTokens(text string) int64 { return int64(len(strings.Fields(text))) }

// generate is the model. It says the prompt's words backwards.
func generate(ctx context.Context, prompt string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, word := range slices.Backward(strings.Fields(prompt)) {
			time.Sleep(10 * time.Millisecond)
			if ctx.Err() != nil || !yield(word+" ") {
				return
			}
		}
	}
}
