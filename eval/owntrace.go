package eval

import (
	"context"
	"sync"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/ctxkey"
	"github.com/mcpd-go/mcpd/store"
)

// An ownTrace is the context of scorers. It starts their trace when one of them
// first looks for its span, so that those which call no model leave no trace.
type ownTrace struct {
	context.Context
	rec   *mcpd.Recorder
	shown []store.Summary // the runs whose text the scorers see; the last gets the results

	mu     sync.Mutex
	traced context.Context
	run    *mcpd.Run
	ended  bool
}

// spanKey is the unexported key under which package mcpd looks for its span.
var spanKey = ctxkey.Of(mcpd.SpanFrom)

func (c *ownTrace) Value(key any) any {
	c.mu.Lock()
	if c.traced == nil && key == spanKey {
		c.start()
	}
	ctx := c.traced
	c.mu.Unlock()
	if ctx == nil {
		ctx = c.Context
	}
	return ctx.Value(key)
}

// start gives the trace the session and the users of the judged runs, so that
// erasing any of them reaches the copy of their text in the judge's prompt.
func (c *ownTrace) start() {
	subject := &c.shown[len(c.shown)-1]
	of := subject.Correlation
	c.traced, c.run = c.rec.StartScorer(mcpd.Detach(c.Context), "eval", mcpd.Correlation{Project: of.Project, Environment: of.Environment, UserID: of.UserID})
	c.run.Link(LinkJudges, mcpd.Target{TraceID: subject.TraceID})
	// The session goes on a span of its own, the first beneath the root. If the model
	// calls inherited it, they would pass for a turn until the root had arrived.
	if of.Session() != "" {
		_, session := c.rec.StartScorer(c.traced, "session", mcpd.Correlation{SessionID: of.Session()})
		session.End(nil)
	}

	known := map[string]bool{"": true, of.UserID: true}
	for _, s := range c.shown {
		for i := range len(s.OtherCorrelations) + 1 {
			if user := s.CorrelationAt(i).UserID; !known[user] {
				known[user] = true
				_, other := c.rec.StartScorer(c.traced, "other_user", mcpd.Correlation{UserID: user})
				other.End(nil)
			}
		}
	}
	if c.ended { // a scorer has left a goroutine behind
		c.run.End(nil)
	}
}

func (c *ownTrace) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.run != nil {
		c.run.End(nil)
	}
}
