package exporter

import (
	"slices"
	"sync"
	"time"

	"github.com/mcpd-go/mcpd"
)

// A ledger decides on which span each token is exported, although a trace comes
// batch by batch. Usage counts on the innermost span that reports it, as in a
// store. Children mostly end first; where a parent has gone out with the usage
// already, its late child goes without. A decision is never changed.
type ledger struct {
	mu sync.Mutex
	// Traces that nothing has touched while recent filled up are forgotten.
	recent, older map[mcpd.TraceID]*account
	entries       int // in recent
}

const (
	maxEntries      = 1 << 16
	maxTraceEntries = 1 << 18
	// maxAncestors and maxTwinSearch keep a batch linear.
	maxAncestors  = 256
	maxTwinSearch = 64
)

type account struct {
	spans map[mcpd.SpanID]*entry
	root  mcpd.SpanID
	// calls has the latest that were exported with their usage.
	calls []call
}

// A claim is a set of the kinds of usage that spans report.
type claim uint8

const (
	claimAny claim = 1 << iota
	claimChat
	claimEmbedding
)

type entry struct {
	parent *entry
	// passes is what of the claims beneath reaches the parent.
	passes claim
	// yields is the claim from beneath that takes this span's usage away.
	yields          claim
	own, beneath    claim
	decided, counts bool
}

type call struct {
	scope, responseID string
	input, output     int64
	start, end        time.Time
	twins             []string // scopes
}

func reports(s *mcpd.SpanRecord) bool { return !s.Open() && (s.Usage != nil || s.CostUSD != nil) }

// enter notes the spans, open ones too, and then decides for those that report.
func (l *ledger) enter(spans []mcpd.SpanRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil || l.entries > maxEntries {
		l.older, l.recent, l.entries = l.recent, map[mcpd.TraceID]*account{}, 0
	}
	for i := range spans {
		if !spans[i].IsEvent || reports(&spans[i]) {
			l.note(&spans[i])
		}
	}
	for i := range spans {
		if s := &spans[i]; reports(s) {
			a := l.recent[s.TraceID]
			if e := a.spans[s.SpanID]; !e.decided {
				e.decided, e.counts = true, e.beneath&e.yields == 0 && !e.countedAbove() && !a.countedAsTwin(s)
			}
		}
	}
}

func (l *ledger) note(s *mcpd.SpanRecord) {
	a := l.recent[s.TraceID]
	if a == nil {
		if a = l.older[s.TraceID]; a == nil || len(a.spans) > maxTraceEntries {
			a = &account{spans: map[mcpd.SpanID]*entry{}}
		}
		l.recent[s.TraceID] = a
		l.entries += min(len(a.spans), maxEntries/16)
	}
	find := func(id mcpd.SpanID) *entry {
		if a.spans[id] == nil {
			a.spans[id] = new(entry)
			l.entries++
		}
		return a.spans[id]
	}
	e := find(s.SpanID)
	switch {
	case !s.ParentSpanID.IsZero():
		e.parent = find(s.ParentSpanID)
	case !s.ExternalParentSpanID.IsZero():
		e.parent, a.root = find(s.ExternalParentSpanID), s.SpanID
	default:
		a.root = s.SpanID
	}
	e.passes, e.yields = claimAny|claimChat|claimEmbedding, claimAny
	switch family := s.Kind.Family(); {
	case s.Kind == mcpd.KindRAGEmbedding:
		e.yields = claimEmbedding
	case s.Kind.Billing():
		e.yields = claimChat
	case family == mcpd.FamilyTool || family == mcpd.FamilyAgent || family == mcpd.FamilyRetrieval || family == mcpd.FamilyEvaluation:
		e.passes = claimAny // the model calls beneath are work of their own
	}
	if reports(s) {
		e.own = claimAny | e.yields
	}
	// A cycle ends this too, once it adds nothing.
	for ; e.parent != nil && e.parent != e; e = e.parent {
		more := (e.own | e.beneath&e.passes) &^ e.parent.beneath
		if more == 0 {
			break
		}
		e.parent.beneath |= more
	}
}

// countedAbove reports whether a span that stands for e has gone out with usage.
func (e *entry) countedAbove() bool {
	reach := e.own
	for above, n := e.parent, 0; above != nil && n < maxAncestors; above, n = above.parent, n+1 {
		if above.counts && above.yields&reach != 0 {
			return true
		}
		reach &= above.passes
	}
	return false
}

// countedAsTwin reports whether another instrumentation's span of the same call
// has gone out. If not, it notes s for its own twins to find.
func (a *account) countedAsTwin(s *mcpd.SpanRecord) bool {
	c := call{scope: s.Scope, responseID: s.ResponseID, start: s.Start, end: s.End}
	if s.Usage != nil {
		c.input, c.output = s.Usage.InputTokens, s.Usage.OutputTokens
	}
	for i := range a.calls {
		other := &a.calls[i]
		same := other.input == c.input && other.output == c.output
		if other.responseID != "" && c.responseID != "" {
			same = other.responseID == c.responseID
		}
		if same && other.scope != c.scope && !slices.Contains(other.twins, c.scope) && c.start.Before(other.end) && other.start.Before(c.end) {
			other.twins = append(other.twins, c.scope)
			return true
		}
	}
	a.calls = append(a.calls[max(0, len(a.calls)+1-maxTwinSearch):], c)
	return false
}

func (l *ledger) account(id mcpd.TraceID) *account {
	if a := l.recent[id]; a != nil {
		return a
	}
	return l.older[id]
}

// counts reports whether a span that was entered is to go out with its usage.
func (l *ledger) counts(s *mcpd.SpanRecord) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(s.TraceID)
	return a != nil && a.spans[s.SpanID] != nil && a.spans[s.SpanID].counts
}

// root returns the id of a trace's root, if that is known.
func (l *ledger) root(id mcpd.TraceID) (root mcpd.SpanID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.account(id); a != nil {
		root = a.root
	}
	return root
}
