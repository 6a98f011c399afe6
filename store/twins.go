package store

import (
	"cmp"
	"slices"

	"github.com/mcpd-go/mcpd"
)

// A twinKey is what two spans of one call have in common.
type twinKey struct {
	tool          bool
	class         int
	text          string // the id of the response or tool call, or else the tool's name
	metered       bool
	input, output int64
}

// mergeTwins makes a call count once when several instrumentations recorded it.
// Twins come from different scopes, overlap in time, and share an id or, lacking
// one, their usage. They pair one to one, and different ids never pair.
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
	})
	calls = pairTwins(calls, func(n *Node) (twinKey, bool) {
		if n.Own.ToolCalls > 0 {
			return twinKey{tool: true, text: n.Span.Name}, true
		}
		best := n.bestTwin()
		return twinKey{class: n.class(), metered: best.Metered, input: best.Own.Usage.InputTokens, output: best.Own.Usage.OutputTokens}, true
	})
	for _, lead := range calls {
		best := lead.bestTwin()
		for n := lead; n != nil; n = n.twins {
			if n != best {
				best.borrowModel(n)
				best.Own.ModelCalls = max(best.Own.ModelCalls, n.Own.ModelCalls)
				n.Own, n.Metered, n.Priced = Totals{}, false, false
			}
		}
	}
}

func (n *Node) counts() bool { return n.Own.ModelCalls+n.Own.ToolCalls > 0 || n.Metered || n.Priced }

func (n *Node) callID() string {
	if n.Own.ToolCalls > 0 {
		return n.Span.ToolCallID
	}
	return n.Span.ResponseID
}

// pairTwins chains each call, in order of start, to the earliest one with its key
// that it can be a twin of. It returns the first of each chain.
func pairTwins(calls []*Node, keyOf func(*Node) (twinKey, bool)) (leads []*Node) {
	open := map[twinKey][]*Node{}
	for _, n := range calls {
		key, ok := keyOf(n)
		if !ok {
			leads = append(leads, n)
			continue
		}
		candidates := slices.DeleteFunc(open[key], func(lead *Node) bool { return !lead.Span.Open() && lead.end < n.start })
		if i := slices.IndexFunc(candidates, n.canJoin); i >= 0 {
			last := candidates[i]
			for last.twins != nil {
				last = last.twins
			}
			last.twins = n
		} else {
			leads, candidates = append(leads, n), append(candidates, n)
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
	return lead.Span.Open() || n.start < lead.end || n.start == lead.start || n.end == lead.end
}

// bestTwin returns the span of n's chain that says most about the call.
func (n *Node) bestTwin() *Node {
	detail := func(n *Node) int64 {
		return n.Own.Usage.CacheReadTokens + n.Own.Usage.CacheWriteTokens + n.Own.Usage.ReasoningTokens
	}
	best := n
	for m := n.twins; m != nil; m = m.twins {
		if cmp.Or(
			compareBools(m.Metered, best.Metered),
			compareBools(m.reportedCost(), best.reportedCost()),
			compareBools(m.Priced, best.Priced),
			cmp.Compare(detail(m), detail(best)),
			compareBools(!m.Span.Open(), !best.Span.Open()),
		) > 0 {
			best = m
		}
	}
	return best
}

func (n *Node) reportedCost() bool { return n.Priced && n.Span.CostSource == mcpd.CostReported }
