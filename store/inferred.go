package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

func isInferred(s *mcpd.SpanRecord) bool { return s.Attributes.Get(mcpd.AttrInferred) == true }

// resolveInferred applies the two rules for spans that were inferred from traffic:
// one that is idle reads as ended, and a tool yields to a recorded span of the same
// call. It changes the list, but not the spans.
func resolveInferred(spans []*mcpd.SpanRecord) []*mcpd.SpanRecord {
	var tools []*mcpd.SpanRecord
	for i, s := range spans {
		switch {
		case !isInferred(s):
		case s.Kind == mcpd.KindToolCall && s.Attributes.Get(inferred.AttrUnrecorded) != true:
			tools = append(tools, s)
		case s.Open():
			spans[i] = endIfIdle(s)
		}
	}
	if len(tools) == 0 {
		return spans
	}
	doubles := recordedTwice(tools, spans)
	if len(doubles) == 0 {
		return spans
	}
	spans = slices.DeleteFunc(spans, func(s *mcpd.SpanRecord) bool { return doubles[s] })

	// The result may be resolved again, and must then stay as it is.
	type namesake struct {
		name  string
		start int64
	}
	yielded := map[namesake]bool{}
	for s := range doubles {
		yielded[namesake{s.Name, s.Start.UnixNano()}] = true
	}
	for i, s := range spans {
		if yielded[namesake{s.Name, s.Start.UnixNano()}] && isInferred(s) {
			marked := *s
			marked.Attributes = append(slices.Clip(s.Attributes), mcpd.Attr{Key: inferred.AttrUnrecorded, Value: true})
			spans[i] = &marked
		}
	}
	return spans
}

func endIfIdle(s *mcpd.SpanRecord) *mcpd.SpanRecord {
	status, idle := s.Attributes.Get(inferred.AttrIdle).(string)
	if !idle || !mcpd.Status(status).Valid() || s.Renewed.IsZero() {
		return s
	}
	ended := *s
	ended.Status = mcpd.Status(status)
	ended.End = s.Renewed
	return &ended
}

// recordedTwice returns the inferred tools for which the trace has a recorded span.
//
// The recorder infers no tool whose span it has seen end. That leaves the spans of
// other tracers and processes, and those that ended after the result was sent.
func recordedTwice(tools, spans []*mcpd.SpanRecord) map[*mcpd.SpanRecord]bool {
	var recorded []*mcpd.SpanRecord
	// An inferred tool starts when the call that asked for it ends. But a program may
	// have run it while that answer was still streaming.
	callStarts := map[int64]time.Time{} // by the call's end
	for _, s := range spans {
		if s.Kind == mcpd.KindModelInference && s.End.After(s.Start) {
			callStarts[s.End.UnixNano()] = s.Start
		}
		if !isInferred(s) && inferred.MayBeTool(string(s.Kind), string(s.Kind.Family()), s.ToolCallID) {
			recorded = append(recorded, s)
		}
	}
	if len(recorded) == 0 {
		return nil
	}
	byStart := func(a, b *mcpd.SpanRecord) int { return a.Start.Compare(b.Start) }
	slices.SortStableFunc(tools, byStart)
	slices.SortStableFunc(recorded, byStart)

	doubles := map[*mcpd.SpanRecord]bool{}
	var overlapping []*mcpd.SpanRecord
	for len(tools) > 0 {
		// The tools of one answer share their bounds, and are matched together.
		bounds := tools[0]
		var asked []inferred.Tool
		for len(asked) < len(tools) && tools[len(asked)].Start.Equal(bounds.Start) {
			asked = append(asked, inferred.Tool{Name: tools[len(asked)].Name, CallID: tools[len(asked)].ToolCallID})
		}
		for len(recorded) > 0 && !recorded[0].Start.After(bounds.End) {
			overlapping = append(overlapping, recorded[0])
			recorded = recorded[1:]
		}
		askedAt := cmp.Or(callStarts[bounds.Start.UnixNano()], bounds.Start)
		overlapping = slices.DeleteFunc(overlapping, func(s *mcpd.SpanRecord) bool {
			return s == nil || !s.Open() && s.End.Before(bounds.Start) && !s.Start.After(askedAt)
		})

		candidates := make([]inferred.Tool, len(overlapping))
		for j, s := range overlapping {
			candidates[j] = inferred.Tool{Name: s.Name, CallID: s.ToolCallID}
		}
		for i, j := range inferred.MatchTools(asked, candidates) {
			if j >= 0 {
				doubles[tools[i]] = true
				overlapping[j] = nil
			}
		}
		tools = tools[len(asked):]
	}
	return doubles
}

// uncountCopies returns the spans, with no usage or cost on those that a note says are
// counted in another trace. It does not change the list that it is given.
func uncountCopies(spans []mcpd.SpanRecord, notes []mcpd.Note) []mcpd.SpanRecord {
	copies := map[mcpd.SpanID]bool{}
	for i := range notes {
		if notes[i].Aspect == inferred.AspectCounted {
			copies[notes[i].SpanID] = true
		}
	}
	if len(copies) == 0 {
		return spans
	}
	spans = slices.Clone(spans)
	for i := range spans {
		if s := &spans[i]; copies[s.SpanID] {
			s.Kind = mcpd.KindGeneric
			s.Usage = nil
			s.CostUSD = nil
			s.CostSource = ""
			s.CostBasis = nil
		}
	}
	return spans
}
