package store

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd"
)

// Chat and embeddings never stand in for each other, so they are tallied apart.
const (
	chat = iota
	embedding
)

// A tally is what lies beneath a span, down to the next boundary.
type tally struct {
	billing bool  // there is a billing span
	reports bool  // one of them reports usage or cost
	answers int32 // how many calls did not fail
	answer  *Node // one of those
	tokens  int64 // their counted tokens
}

func (n *Node) class() int {
	if n.Span.Kind == mcpd.KindRAGEmbedding {
		return embedding
	}
	return chat
}

func (n *Node) reports() bool { return n.Span.Usage != nil || n.Span.CostUSD != nil }

// boundary reports whether model calls below n are work of their own, rather
// than what a billing span above n stands for.
func (n *Node) boundary() bool {
	switch n.family {
	case mcpd.FamilyTool, mcpd.FamilyAgent, mcpd.FamilyEvaluation:
		return true
	case mcpd.FamilyRetrieval:
		return !n.Span.Kind.Billing()
	}
	return false
}

func (n *Node) roundTrip() bool {
	return n.Span.Kind == mcpd.KindModelInference || n.Span.Kind == mcpd.KindRAGEmbedding
}

// bill decides where each call and each token counts, and reports whether that
// leaves doubt.
func bill(nodes []*Node) (approximate bool) {
	for _, n := range slices.Backward(nodes) {
		approximate = n.count() || approximate
		n.tellParent()
	}
	for _, n := range nodes {
		n.settleFromAbove()
	}
	mergeTwins(nodes)

	var orphanCounts, wrapperCounts bool
	for _, n := range slices.Backward(nodes) {
		n.Sum.Add(&n.Own)
		if n.Parent != nil {
			n.Parent.Sum.Add(&n.Sum)
		}
		counts := n.Metered || n.Priced
		approximate = approximate || n.Priced && n.Span.CostApproximate
		wrapperCounts = wrapperCounts || counts && !n.roundTrip()
		orphanCounts = orphanCounts || n.Parent == nil && !n.root && (n.reportsBeneath || counts && n.roundTrip())
	}
	// The missing span may join the two, and then the wrapper only repeats.
	return approximate || orphanCounts && wrapperCounts && !singleTop(nodes)
}

func singleTop(nodes []*Node) bool { return nodes[0].Last() }

// count decides for n, once all beneath it is decided. It reports whether n
// claims more than was found beneath it.
func (n *Node) count() (doubt bool) {
	s, repeats, tokens := n.Span, n.reportsBeneath, n.tokensBeneath
	n.Model = s.Model
	if s.Kind.Billing() {
		beneath := &n.beneath[n.class()]
		repeats, tokens = beneath.reports, beneath.tokens
		if inner := beneath.answer; beneath.answers == 1 && repeats && tokens == inner.Own.Usage.Total() && n.outdoes(inner) {
			n.absorb(inner)
			n.tokensBeneath -= tokens
			*beneath, repeats = tally{billing: true}, false
		}
		// An open generation is still waiting for its first round trip.
		if !beneath.billing && (n.roundTrip() || !s.Open()) {
			n.Own.ModelCalls = 1
		}
	}
	if n.family == mcpd.FamilyTool && !n.repeatsTool() {
		n.Own.ToolCalls = 1
	}
	if repeats {
		return s.Usage != nil && s.Usage.Total() > max(tokens, n.tokensBeneath)
	}
	if n.Metered = s.Usage != nil; n.Metered {
		n.Own.Usage = *s.Usage
	}
	if n.Priced = s.CostUSD != nil; n.Priced {
		n.Own.CostUSD = *s.CostUSD
	} else if n.Metered {
		n.Own.UnpricedCalls = 1
	}
	return false
}

// repeatsTool reports whether n is the server's side of an MCP call, or the
// client's side beneath the span that a framework opened for the same tool.
func (n *Node) repeatsTool() bool {
	const maxHops = 8 // spans of the transport lie between
	p := n.Parent
	for hops := 0; p != nil && p.family == mcpd.FamilyOther && hops < maxHops; hops++ {
		p = p.Parent
	}
	return n.Span.Kind == mcpd.KindMCPToolCall && p != nil && p.family == mcpd.FamilyTool && p.Span.Name == n.Span.Name &&
		(p.Span.ToolCallID == n.Span.ToolCallID || p.Span.ToolCallID == "" || n.Span.ToolCallID == "")
}

func (n *Node) tellParent() {
	p := n.Parent
	if p == nil {
		return
	}
	p.reportsBeneath = p.reportsBeneath || n.reportsBeneath || n.reports()
	p.tokensBeneath += n.tokensBeneath + n.Own.Usage.Total()
	if n.boundary() {
		return
	}
	for class, t := range n.beneath {
		if n.Span.Kind.Billing() && class == n.class() {
			t.billing, t.reports, t.tokens = true, t.reports || n.reports(), t.tokens+n.Own.Usage.Total()
			if n.Own.ModelCalls > 0 && n.Span.Status != mcpd.StatusError {
				t.answers, t.answer = t.answers+1, n
			}
		}
		up := &p.beneath[class]
		*up = tally{up.billing || t.billing, up.reports || t.reports, up.answers + t.answers, cmp.Or(up.answer, t.answer), up.tokens + t.tokens}
	}
}

// settleFromAbove finds the calls that nothing meters, and lets a round trip that
// two instrumentations nested borrow the better model name.
func (n *Node) settleFromAbove() {
	if p := n.Parent; p != nil {
		if p.Metered || p.Priced {
			n.coveredBy = p
		} else if !p.boundary() {
			n.coveredBy = p.coveredBy
		}
	}
	if n.Own.ModelCalls == 0 {
		return
	}
	covered := n.coveredBy != nil && n.coveredBy.class() == n.class() && n.coveredBy.family != mcpd.FamilyTool
	if !n.Metered && !n.Priced && !covered && !n.Span.Open() {
		n.Own.UnmeteredCalls = 1
	}
	if p := n.Parent; p != nil && p.Span.Kind.Billing() && p.class() == n.class() && (n.Model == "" || p.roundTrip() && p.beneath[n.class()].answers == 1 && p.beneath[n.class()].answer == n) {
		n.borrowModel(p)
	}
}

// borrowModel takes the model name of another span of the same call, if that is
// the one that answered and ours only the one that was asked for.
func (n *Node) borrowModel(other *Node) {
	answered := func(s *mcpd.SpanRecord) bool { return s.RequestModel != "" && s.Model != s.RequestModel }
	if strings.HasPrefix(other.Model, n.Model) || answered(other.Span) && !answered(n.Span) {
		n.Model = other.Model
	}
}
