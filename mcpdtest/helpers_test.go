package mcpdtest_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpd-go/mcpd"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A trial is a test that is allowed to fail.
type trial struct {
	testing.TB
	mu       sync.Mutex
	failed   bool
	output   strings.Builder
	cleanups []func()
}

// try runs a test with its cleanups, and returns what it printed if it failed.
func try(t testing.TB, test func(testing.TB)) (failure string) {
	tr := &trial{TB: t}
	apart := func(fn func()) {
		var wg sync.WaitGroup
		wg.Go(fn)
		wg.Wait()
	}
	apart(func() { test(tr) })
	for _, cleanup := range slices.Backward(tr.cleanups) {
		apart(cleanup)
	}
	if !tr.Failed() {
		return ""
	}
	return tr.output.String()
}

func (t *trial) Cleanup(fn func()) { t.cleanups = append(t.cleanups, fn) }
func (t *trial) Error(args ...any) { t.Errorf("%s", fmt.Sprint(args...)) }

func (t *trial) Failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed
}

func (t *trial) Logf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintf(&t.output, format+"\n", args...)
}

func (t *trial) Errorf(format string, args ...any) {
	t.Logf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failed = true
}

func (t *trial) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func runAgent(rec *mcpd.Recorder, work func(context.Context)) {
	ctx, run := rec.StartAgent(context.Background(), "agent", mcpd.Correlation{})
	defer run.End(nil)
	work(ctx)
}

func tools(ctx context.Context, names ...string) {
	for _, name := range names {
		_, s := mcpd.Start(ctx, mcpd.KindToolCall, name)
		s.End(nil)
	}
}

func infer(ctx context.Context, model string, usage *mcpd.Usage, err error) {
	_, i := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: model})
	i.Chunk(mcpd.PartText, "hello")
	if usage != nil {
		i.SetUsage(*usage)
	}
	i.End(&err)
}
