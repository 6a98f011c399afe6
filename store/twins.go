package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
)

// A twinKey is what two spans of one call have in common.
type twinKey struct {
	tool          bool
	class         int
	text          string // the id of the response or tool call, or else the tool's name
	input, output int64
}

// mergeTwins makes a call count once when several instrumentations recorded it.
// Twins come from different scopes, overlap in time, and share an id or, lacking
// one, their usage. They pair one to one, and different ids never pair. One that
// saw no usage has only its model and its times to go by.
func mergeTwins(nodes []*Node) {
	var first *Node
	mixed := slices.ContainsFunc(nodes, func(n *Node) bool {
		if !n.counts() {
			return false
		}
		first = cmp.Or(first, n)
		return n.Span.Scope != first.Span.Scope
	})
	if !mixed {
		return
	}
	calls := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return !n.counts() })
	slices.SortFunc(calls, compareStarts)
	calls = pairTwins(calls, func(n *Node) (twinKey, bool) {
		return twinKey{tool: n.Own.ToolCalls > 0, class: n.class(), text: n.callID()}, n.callID() != ""
	}, nil)
	calls = pairTwins(calls, func(n *Node) (twinKey, bool) {
		if n.Own.ToolCalls > 0 {
			return twinKey{tool: true, text: n.Span.Name}, true
		}
		// Some producers give a failed call no usage, and others zeros.
		usage := n.bestTwin().Own.Usage
		return twinKey{class: n.class(), input: usage.InputTokens, output: usage.OutputTokens}, true
	}, nil)
	if slices.ContainsFunc(calls, (*Node).silent) {
		calls = pairTwins(calls, func(n *Node) (twinKey, bool) {
			return twinKey{class: n.class()}, n.roundTrip() && n.Span.Status != mcpd.StatusError
		}, func(a, b *Node) bool {
			return distance(a, b) <= min(a.end-a.start, b.end-b.start)/2 && a.silent() != b.silent() && a.Model != "" && b.Model != "" &&
				(strings.HasPrefix(a.Model, b.Model) || strings.HasPrefix(b.Model, a.Model))
		})
	}
	for _, lead := range calls {
		best := lead.bestTwin()
		for n := lead; n != nil; n = n.twins {
			if n != best {
				best.absorb(n)
			}
		}
	}
}

// absorb makes n the span at which its twin's call counts.
func (n *Node) absorb(twin *Node) {
	n.borrowModel(twin)
	n.Own.ModelCalls = max(n.Own.ModelCalls, twin.Own.ModelCalls)
	twin.Own, twin.Metered, twin.Priced = Totals{}, false, false
}

// outdoes reports whether n is the same round trip as the one call beneath it,
// and says more about it. The inner span often lacks the cache or the reasoning.
func (n *Node) outdoes(inner *Node) bool {
	s, in := n.Span, inner.Own.Usage
	if !n.roundTrip() || s.Usage == nil || compareDetail(s, inner.Span) <= 0 {
		return false
	}
	if s.ResponseID != "" && inner.Span.ResponseID != "" {
		return s.ResponseID == inner.Span.ResponseID
	}
	moreInput, moreOutput := s.Usage.InputTokens-in.InputTokens, s.Usage.OutputTokens-in.OutputTokens
	return in.Total() == 0 || (moreInput == 0 || moreInput == s.Usage.CacheReadTokens+s.Usage.CacheWriteTokens) &&
		(moreOutput == 0 || moreOutput == s.Usage.ReasoningTokens)
}

// silent reports whether n's chain is a call that went well and states no tokens.
func (n *Node) silent() bool {
	return n.roundTrip() && !n.Span.Open() && n.Span.Status != mcpd.StatusError && n.bestTwin().Own.Usage.Total() == 0
}

// distance says how far apart the starts and the ends of two spans lie.
func distance(a, b *Node) int64 {
	return max(a.start-b.start, b.start-a.start, a.end-b.end, b.end-a.end)
}

func (n *Node) counts() bool { return n.Own.ModelCalls+n.Own.ToolCalls > 0 || n.Metered || n.Priced }

func (n *Node) callID() string {
	if n.Own.ToolCalls > 0 {
		return n.Span.ToolCallID
	}
	return n.Span.ResponseID
}

// maxParallel keeps pairing linear, however many calls are open at once.
const maxParallel = 1024

// pairTwins chains each call, in order of start, to the nearest one with its key
// that it can be a twin of. It returns the first of each chain. alike may be nil.
func pairTwins(calls []*Node, keyOf func(*Node) (twinKey, bool), alike func(a, b *Node) bool) (leads []*Node) {
	open := map[twinKey][]*Node{}
	for _, n := range calls {
		key, ok := keyOf(n)
		if !ok {
			leads = append(leads, n)
			continue
		}
		candidates := slices.DeleteFunc(open[key], func(lead *Node) bool { return !lead.Span.Open() && lead.reach() < n.start })
		var twin *Node
		for _, lead := range candidates {
			if (twin == nil || distance(lead, n) < distance(twin, n)) && n.canJoin(lead) && (alike == nil || alike(lead, n)) {
				twin = lead
			}
		}
		if twin != nil {
			for twin.twins != nil {
				twin = twin.twins
			}
			twin.twins = n
		} else {
			leads, candidates = append(leads, n), append(candidates[max(0, len(candidates)+1-maxParallel):], n)
		}
		open[key] = candidates
	}
	return leads
}

// canJoin reports whether the chain of n can join that of lead, which started no later.
func (n *Node) canJoin(lead *Node) bool {
	for a := lead; a != nil; a = a.twins {
		for b := n; b != nil; b = b.twins {
			if a.Span.Scope == b.Span.Scope || a.callID() != b.callID() && a.callID() != "" && b.callID() != "" {
				return false
			}
		}
	}
	// A call that starts as another ends is the next one, unless that took no time.
	return lead.Span.Open() || n.start < lead.reach() || n.end == lead.end
}

// reach is when n ends, or a little later if it took no time. Two spans of such a
// call need not overlap: their hooks run in turn, on clocks of whole milliseconds.
func (n *Node) reach() int64 {
	if n.end-n.start < int64(time.Millisecond) {
		return n.start + int64(5*time.Millisecond)
	}
	return n.end
}

// bestTwin returns the span of n's chain that says most about the call.
func (n *Node) bestTwin() *Node {
	best := n
	for m := n.twins; m != nil; m = m.twins {
		if cmp.Or(compareBools(m.Metered, best.Metered), compareDetail(m.Span, best.Span), compareBools(!m.Span.Open(), !best.Span.Open())) > 0 {
			best = m
		}
	}
	return best
}

// compareDetail orders two spans of one call by how much they say of its cost. A
// count that is estimated, or leaves something out, is the smaller one.
func compareDetail(a, b *mcpd.SpanRecord) int {
	var none mcpd.Usage
	ua, ub := cmp.Or(a.Usage, &none), cmp.Or(b.Usage, &none)
	return cmp.Or(
		compareBools(ua.Total() > 0, ub.Total() > 0),
		compareBools(a.CostSource == mcpd.CostReported, b.CostSource == mcpd.CostReported),
		compareBools(a.CostUSD != nil, b.CostUSD != nil),
		cmp.Compare(ua.CacheReadTokens+ua.CacheWriteTokens+ua.ReasoningTokens, ub.CacheReadTokens+ub.CacheWriteTokens+ub.ReasoningTokens),
		cmp.Compare(ua.Total(), ub.Total()),
	)
}
