package eval_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/eval"
	"github.com/mcpd-go/mcpd/mcpdtest"
	"github.com/mcpd-go/mcpd/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// turn records a run that is asked and answers.
func turn(rec *mcpd.Recorder, c mcpd.Correlation, question, answer string) mcpd.TraceID {
	_, run := rec.StartAgent(context.Background(), "agent", c)
	defer run.End(nil)
	run.SetInput(question)
	run.SetOutput(answer)
	return run.TraceID()
}

func run(t *testing.T, h *mcpdtest.Harness, suite eval.Suite) eval.Report {
	t.Helper()
	report, err := eval.Run(t.Context(), h.Recorder, h.Store, store.Query{}, suite)
	require.NoError(t, err)
	return report
}

func scorers(list ...eval.Scorer) eval.Suite { return eval.Suite{Scorers: list} }

func constant(name string, value float64) eval.Scorer {
	return func(context.Context, *store.Trace) (mcpd.Score, error) {
		return mcpd.NewScore(name, value, mcpd.Between(0, 1)), nil
	}
}

// A model gives one reply, records a call of $0.0025 and remembers its last prompt.
type model struct {
	reply string

	mu           sync.Mutex
	system, user string
	calls        int
}

func (m *model) ask(ctx context.Context, system, user string) (string, error) {
	_, call := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "gpt-4o", Messages: []mcpd.Message{mcpd.TextMessage(mcpd.RoleUser, user)}})
	defer call.End(nil)
	call.SetUsage(mcpd.Usage{InputTokens: 1000})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.system, m.user = system, user
	m.calls++
	return m.reply, nil
}
