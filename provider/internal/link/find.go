package link

import (
	"slices"

	"github.com/mcpd-go/mcpd"
)

// The kinds of key under which answers are found.
const (
	byHistory digest = iota + 1 // all that came before it, and its gist
	byGist
	byCallID
	byResponseID
	byConversationID
	byFailedSpan
)

func historyKey(t *turn, g *gist) digest { return byHistory.then(t.before).then(g.main) }
func gistKey(g *gist) digest             { return byGist.then(g.main).then(g.arguments) }
func spanKey(id mcpd.SpanID) digest      { return byFailedSpan.then(digestOf(string(id[:]))) }

// find returns the answer that the call follows, if any, and the turn in which the
// request repeats it. That is nil if the request only names the answer.
//
// Call ids go missing, are reused and are rewritten, and many conversations share
// an answer, so neither is enough. The same history and the same answer are. A
// client that trims, sums up or translates its history is followed as far as
// [agrees] allows.
func (c *Call) find(turns []turn) (answer, *turn) {
	r := &c.request
	if !r.RetryOf.SpanID.IsZero() {
		// The same body in another incoming request may be anybody's.
		a := c.newest(spanKey(r.RetryOf.SpanID))
		here := c.setting.above.TraceID
		if a.exists() && (a.traceID == here || a.run != nil && a.run.within == here) {
			return a, nil
		}
	}
	switch {
	case r.PreviousResponse != "":
		return c.newest(byResponseID.then(digestOf(r.PreviousResponse))), nil
	case r.Conversation != "":
		return c.newest(byConversationID.then(digestOf(r.Conversation))), nil
	}

	for i := len(turns) - 1; i >= 0; i-- {
		t := &turns[i]
		g := gistOf(r.Messages[t.from:t.to])
		if i < len(turns)-1 {
			// The program wrote the later turns itself, or they were not seen.
			if a := c.best(historyKey(t, &g), &g, func(a answer) bool { return !a.followed }); a.exists() {
				return a, t
			}
			continue
		}
		a := c.best(historyKey(t, &g), &g, func(answer) bool { return true })
		if !a.exists() && g.isCall && g.distinctive {
			a = c.best(byCallID.then(g.id), &g, func(a answer) bool { return a.waits() && a.gist.main == g.main })
		}
		if !a.exists() {
			a = c.best(gistKey(&g), &g, func(a answer) bool { return agrees(a, &t.questions) })
		}
		if a.exists() {
			return a, t
		}
	}
	return answer{}, nil
}

// agrees reports whether a request with these questions before an answer can be
// the conversation in which a was given, although its history is not the same.
func agrees(a answer, resent *questions) bool {
	known := func(q uint32) bool { return q == a.questions.first || slices.Contains(a.questions.latest[:], q) }
	// The first may be a summary. Any other that is new shows another conversation.
	for _, q := range resent.latest[:max(0, min(resent.count-1, len(resent.latest)))] {
		if !known(q) {
			return false
		}
	}
	switch {
	case resent.count > 0 && resent.first == a.questions.first:
		return true
	case resent.count == 1 && !known(resent.first):
		return false // another question got the same answer
	case a.gist.isCall:
		return a.waits()
	}
	return a.gist.distinctive
}

// waits reports whether no call has followed a, or none that got an answer.
func (a answer) waits() bool { return !a.followed || a.isLatest() && a.run.state != busy }

// newest returns the latest answer under a key that the caller may follow.
func (c *Call) newest(key digest) answer {
	for a := range c.linker.memory.under(key) {
		if a.conversation.admits(&c.caller) {
			return a
		}
	}
	return answer{}
}

// best returns the likeliest of the answers under a key that fit and that the
// caller may follow. Of equals it takes the latest.
func (c *Call) best(key digest, g *gist, fits func(answer) bool) (best answer) {
	bestRank := -1
	for a := range c.linker.memory.under(key) {
		if !a.conversation.admits(&c.caller) || !fits(a) {
			continue
		}
		rank := c.rank(a, g)
		if rank > bestRank {
			best, bestRank = a, rank
		}
		if rank == topRank {
			break
		}
	}
	return best
}

// signs is how many things rank weighs.
const (
	signs   = 6
	topRank = 1<<signs - 1
)

// rank weighs the signs that the call follows a. Each outweighs all later ones.
func (c *Call) rank(a answer, g *gist) (rank int) {
	for _, sign := range [signs]bool{
		a.traceID == c.setting.above.TraceID || c.setting.above.TraceID.IsZero(),
		a.gist.id == g.id,
		a.gist.arguments == g.arguments,
		a.conversation.user == c.caller.user && a.conversation.session == c.caller.session,
		!a.followed,
		a.system == c.history.system,
	} {
		rank <<= 1
		if sign {
			rank++
		}
	}
	return rank
}
