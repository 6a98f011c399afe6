package mcpdtest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/calls"
	"github.com/mcpd-go/mcpd/internal/term"
	"github.com/mcpd-go/mcpd/store"
)

// A Trace is a trace as it stood when it was read, with assertions. Each reports
// whether it holds. One that does not fails the test, prints the tree and lets
// the test go on.
type Trace struct {
	*store.Trace
	h *Harness
}

func (t *Trace) fail(format string, args ...any) bool {
	t.h.t.Helper()
	t.h.markPrinted(t.Summary.TraceID)
	t.h.t.Errorf("mcpdtest: %s\n%s", term.CleanLines(fmt.Sprintf(format, args...)), t)
	return false
}

// AssertOK asserts that the run has ended, and neither failed nor was cancelled.
// It may have recovered from errors.
func (t *Trace) AssertOK() bool {
	t.h.t.Helper()
	s := &t.Summary
	return s.State == store.StateComplete && s.Status != mcpd.StatusError && s.Status != mcpd.StatusCancelled ||
		t.fail("want a run that ended well, got one that is %s with status %s", s.State, s.Status)
}

// AssertTools asserts that exactly these tools ran, in this order. Parallel calls
// may be named in any order: those that overlap in time, were asked for in one
// answer, or share a step or a workflow_parallel.
func (t *Trace) AssertTools(names ...string) bool {
	t.h.t.Helper()
	tools := calls.ToolsOf(t.Tree())
	return tools.Len() == len(names) && tools.Include(names...) ||
		t.fail("want the tools [%s], got %s", strings.Join(names, ", "), tools)
}

// AssertCalled is like [Trace.AssertTools], but allows other calls before, between
// and after.
func (t *Trace) AssertCalled(names ...string) bool {
	t.h.t.Helper()
	tools := calls.ToolsOf(t.Tree())
	return tools.Include(names...) || t.fail("want [%s] among the tools, in this order, got %s", strings.Join(names, ", "), tools)
}

// AssertNotCalled asserts that the tool did not run.
func (t *Trace) AssertNotCalled(name string) bool {
	t.h.t.Helper()
	return !slices.Contains(t.Summary.Tools, name) || t.fail("want no call of the tool %s", name)
}

// AssertMaxTokens asserts that input and output come to at most n tokens. It
// fails if a call is unmetered, unless the provider refused it with an HTTP error.
func (t *Trace) AssertMaxTokens(n int64) bool {
	t.h.t.Helper()
	if doubt := calls.TokenDoubt(t.Trace); doubt != "" {
		return t.fail("want at most %d tokens, but %s", n, doubt)
	}
	got := t.Summary.Usage.Total()
	return got <= n || t.fail("want at most %d tokens, got %d", n, got)
}

// AssertMaxCost asserts that the run cost at most so many US dollars. It fails
// where [Trace.AssertMaxTokens] cannot count, and if a call is unpriced.
func (t *Trace) AssertMaxCost(usd float64) bool {
	t.h.t.Helper()
	if doubt := calls.CostDoubt(t.Trace); doubt != "" {
		return t.fail("want a cost of at most $%g, but %s", usd, doubt)
	}
	return calls.Within(t.Summary.CostUSD, usd) || t.fail("want a cost of at most $%g, got $%.6g", usd, t.Summary.CostUSD)
}

// AssertScore asserts that the scorer judged the trace, and that each of its
// scores is at least as good as worst, in the direction of its own scale.
func (t *Trace) AssertScore(scorer string, worst float64) bool {
	t.h.t.Helper()
	found := false
	for _, s := range t.Scores {
		if s.Scorer != scorer {
			continue
		}
		found = true
		if good := s.Normalize(s.Value) >= s.Normalize(worst); !good {
			return t.fail("want a %s score of %g or %s, got %g", scorer, worst, s.Better, s.Value)
		}
	}
	return found || t.fail("want a %s score, got none", scorer)
}
