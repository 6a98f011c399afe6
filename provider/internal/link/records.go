package link

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// scopeName is the instrumentation scope of inferred spans.
const scopeName = "github.com/mcpd-go/mcpd/provider"

// pending is what has been inferred since the recorder last asked. It becomes
// records on the recorder's goroutine, so that a call pays only for a note of it.
type pending struct {
	spans []version
	tools []toolSpan
	notes []mcpd.Note
}

// A version is one of a run's spans as it stood at some time.
type version struct {
	span
	progress
	traceID mcpd.TraceID
	host    mcpd.SpanID
	idle    bool
}

// Drain returns the records that wait, as a [mcpd.Batch].
func (l *Linker) Drain(what inferred.Drain) any {
	l.mu.Lock()
	l.closed = l.closed || what == inferred.DrainAll
	if what != inferred.DrainEnded {
		for l.idle.Len() > 0 && (l.closed || time.Since(l.longestIdle().progress.at) >= inferred.QuietTime) {
			l.setState(l.longestIdle(), ended)
		}
		for _, r := range l.changed {
			r.changed = false
			if r.state != ended {
				l.queueAll(r)
			}
		}
		l.changed = nil
	}
	p := l.pending
	l.pending = pending{spans: make([]version, 0, len(p.spans)), tools: make([]toolSpan, 0, len(p.tools))}
	l.mu.Unlock()

	records := mcpd.Batch{Spans: make([]mcpd.SpanRecord, len(p.tools)+len(p.spans)), Notes: p.notes}
	for i := range p.tools {
		p.tools[i].fill(&records.Spans[i], l.rec)
	}
	for i := range p.spans {
		p.spans[i].fill(&records.Spans[len(p.tools)+i], l.rec)
	}
	return records
}

func inferredAttrs() mcpd.Attrs {
	return append(make(mcpd.Attrs, 0, 2), mcpd.Attr{Key: mcpd.AttrInferred, Value: true})
}

func (v *version) fill(s *mcpd.SpanRecord, rec *mcpd.Recorder) {
	*s = mcpd.SpanRecord{
		TraceID: v.traceID, SpanID: v.id, ParentSpanID: v.parent,
		Kind: v.kind, Status: mcpd.StatusUnset, Scope: scopeName,
		Start: v.start, Revision: int(v.revision),
		Correlation: v.correlation, Labels: v.labels, Attributes: inferredAttrs(),
	}
	inferred.Recorder.AddIDs(rec, s, v.user, v.session)

	// A failed call fails the run. The spans between them are not a further error.
	status := mcpd.StatusOK
	if v.err != nil {
		status = mcpd.StatusUnset
	}
	switch v.kind {
	case mcpd.KindAgentRun:
		s.Name = "agent"
		s.ExternalParentSpanID = v.host
		if v.err != nil {
			status = failureStatus(v.err)
			s.Error = &mcpd.SpanError{Message: v.err.Error()}
		}
	case mcpd.KindModelGeneration:
		s.Name = "answer"
	default:
		s.Name = "step"
		s.Attributes = append(s.Attributes, mcpd.Attr{Key: "step", Value: int64(v.number)})
	}

	if v.ended {
		s.End = v.at
		s.Status = status
		return
	}
	s.Renewed = v.at
	if v.idle {
		s.Attributes = append(s.Attributes, mcpd.Attr{Key: inferred.AttrIdle, Value: string(status)})
	}
}

func failureStatus(err error) mcpd.Status {
	if errors.Is(err, context.Canceled) {
		return mcpd.StatusCancelled
	}
	return mcpd.StatusError
}

func (t *toolSpan) fill(s *mcpd.SpanRecord, rec *mcpd.Recorder) {
	*s = mcpd.SpanRecord{
		TraceID: t.asker.TraceID, SpanID: t.id, ParentSpanID: t.parent,
		Kind: mcpd.KindToolCall, Name: t.name, Status: mcpd.StatusOK, Scope: scopeName,
		Start: t.asker.end, End: t.sent, Correlation: t.sender.correlation, Labels: t.sender.labels,
		ToolCallID: t.callID(), Input: mcpd.Payload{JSON: t.arguments}, Output: mcpd.Payload{JSON: t.result.Response},
		Attributes: inferredAttrs(),
	}
	// A result that comes in another trace, perhaps after a person's approval, must
	// not stretch a run that has ended. Nor do that trace's ids and labels apply,
	// but the result is still its user's, and is erased with them.
	if t.elsewhere {
		s.End = s.Start
		s.Labels = nil
		s.Correlation = mcpd.Correlation{Project: s.Correlation.Project, UserID: s.Correlation.UserID}
		inferred.Recorder.AddIDs(rec, s, t.sender.user, "")
	} else {
		inferred.Recorder.AddIDs(rec, s, t.sender.user, t.sender.session)
		s.Attributes = append(s.Attributes, mcpd.Attr{Key: inferred.AttrTimeIsBound, Value: true})
	}
	if t.unrecorded {
		s.Attributes = append(s.Attributes, mcpd.Attr{Key: inferred.AttrUnrecorded, Value: true})
	}
	if len(t.media) > 0 {
		parts := slices.Concat([]mcpd.Part{*t.result}, t.media)
		s.Output = mcpd.Payload{Messages: []mcpd.Message{{Role: mcpd.RoleTool, Parts: parts}}}
	}
	if t.result.IsError {
		s.Status = mcpd.StatusError
		s.Error = &mcpd.SpanError{Type: "tool_error", Message: "the result is marked as an error"}
	}
}
