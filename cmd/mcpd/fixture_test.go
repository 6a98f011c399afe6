package main

import (
	"encoding/hex"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
)

// The fixture's traces.
var (
	answered    = traceID("aa11")
	failed      = traceID("aa22")
	interrupted = traceID("bb33")
	spanless    = traceID("cc44")
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func traceID(prefix string) (id mcpd.TraceID) {
	_, _ = hex.Decode(id[:], []byte(prefix))
	return id
}

// A builder adds the spans of one trace to a batch.
type builder struct {
	*mcpd.Batch
	id    mcpd.TraceID
	start time.Time
	c     mcpd.Correlation
}

// span adds span n beneath a parent, with times in milliseconds. An end of 0 leaves it open.
func (b builder) span(n, parent byte, kind mcpd.Kind, name string, from, to int) *mcpd.SpanRecord {
	s := mcpd.SpanRecord{
		TraceID: b.id, SpanID: mcpd.SpanID{7: n}, ParentSpanID: mcpd.SpanID{7: parent}, Kind: kind, Name: name,
		Start: b.start.Add(time.Duration(from) * time.Millisecond), Correlation: b.c,
	}
	if to > 0 {
		s.End, s.Status = b.start.Add(time.Duration(to)*time.Millisecond), mcpd.StatusOK
	}
	b.Spans = append(b.Spans, s)
	return &b.Spans[len(b.Spans)-1]
}

func (b builder) call(n byte, from, to int, in, out int64, messages ...mcpd.Message) *mcpd.SpanRecord {
	s := b.span(n, 1, mcpd.KindModelInference, "chat", from, to)
	s.Provider, s.Model, s.Usage = "acme", "m", &mcpd.Usage{InputTokens: in, OutputTokens: out}
	s.Input.Messages, s.Output.Messages = messages[:len(messages)-1], messages[len(messages)-1:]
	return s
}

func (b builder) header() mcpd.Header {
	return mcpd.Header{Target: mcpd.Target{TraceID: b.id}, Time: b.start, Correlation: b.c}
}

// fixture has all six signals, a span that never ended, and records with no span
// and with no trace. Its model, m, has no built-in price.
func fixture() (batch mcpd.Batch) {
	system := mcpd.TextMessage("system", "You work for a shop. "+strings.Repeat("Be brief. ", 300))
	question := mcpd.TextMessage("user", "Where is my refund?")
	search := mcpd.Message{Role: "assistant", Parts: []mcpd.Part{{Type: mcpd.PartToolCall, ID: "c1", Name: "search", Arguments: `{"q":"refund"}`}}}
	found := mcpd.Message{Role: "tool", Parts: []mcpd.Part{{Type: mcpd.PartToolResult, ID: "c1", Response: `{"days":3}`}}}

	b := builder{&batch, answered, noon, mcpd.Correlation{Project: "shop", UserID: "ursula-1", SessionID: "conv-1"}}
	b.span(1, 0, mcpd.KindAgentRun, "support", 0, 2000).Tags = []string{"vip", "eu"}
	b.call(2, 100, 600, 1000, 100, system, question, search).TimeToFirstToken = 200 * time.Millisecond
	tool := b.span(3, 1, mcpd.KindToolCall, "search", 600, 900)
	tool.Input.JSON, tool.Output.JSON, tool.Attributes = `{"q":"refund"}`, `{"days":3}`, mcpd.Attrs{{Key: "index", Value: "faq"}}
	b.call(4, 900, 1900, 2000, 200, system, question, search, found, mcpd.TextMessage("assistant", "In three days."))
	score, thumb, note := mcpd.NewScore("resolved", 1, mcpd.Between(0, 1)), mcpd.ThumbsUp(), mcpd.NewNote(mcpd.AspectGoal, "Get a refund.")
	score.Header, thumb.Header, note.Header = b.header(), b.header(), b.header()
	batch.Scores, batch.Feedback, batch.Notes = []mcpd.Score{score}, []mcpd.Feedback{thumb}, []mcpd.Note{note}
	batch.Logs = []mcpd.Log{{Header: b.header(), Message: "cache missed"}}
	batch.Metrics = []mcpd.Metric{{Header: b.header(), Name: "hits", Kind: mcpd.MetricCounter, Value: 2}}

	b = builder{&batch, failed, noon.Add(time.Hour), mcpd.Correlation{Project: "shop", UserID: "victor-2", SessionID: "conv-2"}}
	root := b.span(1, 0, mcpd.KindAgentRun, "support", 0, 5000)
	root.Status, root.Error = mcpd.StatusError, &mcpd.SpanError{Message: "gave up"}
	b.call(2, 100, 600, 500, 50, system, mcpd.TextMessage("user", "Cancel my order."), search).CostUSD = new(0.25)
	tool = b.span(3, 1, mcpd.KindToolCall, "cancel_order", 600, 4900)
	tool.Status, tool.Error = mcpd.StatusError, &mcpd.SpanError{Type: "timeout", Message: "the warehouse did not answer"}

	b = builder{&batch, interrupted, noon.Add(25 * time.Hour), mcpd.Correlation{Project: "jobs"}}
	b.span(1, 0, mcpd.KindWorkflowRun, "nightly", 0, 0)

	b.id = spanless
	early := mcpd.Comment("came before its trace")
	early.Header = b.header()
	batch.Feedback = append(batch.Feedback, early)
	b.id = mcpd.TraceID{}
	batch.Logs = append(batch.Logs, mcpd.Log{Header: b.header(), Message: "belongs to no trace"})
	return batch
}

// controls are what a terminal obeys: ESC, BEL, CR, DEL, CSI, and right-to-left override.
const controls = "\x1b\a\r\x7f\u009b\u202e"

// hostile has controls in every string that a command prints.
func hostile() (batch mcpd.Batch) {
	const evil = "evil" + controls + "[2J\nforged"
	c := mcpd.Correlation{Project: evil, Environment: evil, UserID: evil, SessionID: "s" + evil}
	for _, id := range []mcpd.TraceID{answered, failed} {
		b := builder{&batch, id, noon, c}
		b.span(1, 0, mcpd.KindAgentRun, evil, 0, 900).Tags = []string{evil}
		call := b.call(2, 0, 100, 1, 1, mcpd.TextMessage(evil, evil), mcpd.TextMessage("user", evil), mcpd.TextMessage("assistant", evil))
		call.Model, call.Provider, call.Tools = evil, evil, []mcpd.Tool{{Name: evil}}
		tool := b.span(3, 1, mcpd.KindToolCall, evil+id.String(), 100, 200)
		tool.Status, tool.Error = mcpd.StatusError, &mcpd.SpanError{Type: evil, Message: evil, Stack: evil}
		tool.Input.JSON, tool.Output.Text, tool.Attributes = "[\"\x7f\u009b\u202e\"]", evil, mcpd.Attrs{{Key: evil, Value: evil}}
		tool.Links = []mcpd.Link{{Relation: evil, Target: tool.Target()}}
		score, comment, note := mcpd.NewScore(evil, 1, mcpd.Between(0, 1)), mcpd.Comment(evil), mcpd.NewNote(evil, evil)
		score.Header, score.Reason, comment.Header, comment.Author, note.Header = b.header(), evil, b.header(), evil, b.header()
		batch.Append(mcpd.Batch{
			Scores: []mcpd.Score{score}, Feedback: []mcpd.Feedback{comment}, Notes: []mcpd.Note{note},
			Logs:    []mcpd.Log{{Header: b.header(), Message: evil}},
			Metrics: []mcpd.Metric{{Header: b.header(), Name: evil, Unit: evil, Kind: mcpd.MetricGauge}},
		})
	}
	batch.Spans[0].Correlation.SessionID = "plain"
	return batch
}
