package eval_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/eval"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/memory"
)

func wordCount(_ context.Context, t *store.Trace) (mcpd.Score, error) {
	_, answer := t.Exchange()
	if answer == "" {
		return mcpd.Score{}, eval.ErrSkip
	}
	words := min(len(strings.Fields(answer)), 500)
	return mcpd.NewScore("words", float64(words), mcpd.Between(0, 500).LowerIsBetter()), nil
}

func ExampleWatcher() {
	ctx, st := context.Background(), memory.New(nil)

	w := eval.NewWatcher(st, eval.Suite{Scorers: []eval.Scorer{eval.Answered(), wordCount}}, nil)
	rec, err := mcpd.New(mcpd.Options{Project: "support"}, w) // w writes to st
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close()
	if err := w.Start(rec); err != nil {
		log.Fatal(err)
	}

	_, run := rec.StartAgent(ctx, "support_agent", mcpd.Correlation{})
	run.SetOutput("It arrives on Friday.")
	run.End(nil)

	report, err := w.Close(ctx)
	fmt.Println(report.Traces, "run,", report.Scores, "scores,", err)
	// Output: 1 run, 2 scores, <nil>
}
