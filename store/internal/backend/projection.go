package backend

import (
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// The binary form of a projection is part of the bolt file format. It has three
// parts, so that a scan reads no further than it must: the figures, the names
// and the facts. Reading reuses the memory of the destination's lists.

// WriteFigures appends what Filter.matchFigures and [PositionOf] look at, but
// for the id and the start, under which the caller files it.
func WriteFigures(w *codec.Writer, s *store.Summary) {
	w.Fixed(uint64(s.Duration))
	w.Float(s.CostUSD)
	w.Time(s.LastActive)
	w.Flags(s.RootEnded, s.Approximate, s.Incomplete)
	codec.Kinds.Write(w, s.Kind)
	codec.Statuses.Write(w, s.Status)
	w.Len(s.SpanCount)
	w.Len(s.OpenSpans)
	w.Len(s.ErrorCount)
	w.Usage(&s.Usage)
}

// ReadFigures is the inverse of WriteFigures.
func ReadFigures(r *codec.Reader, s *store.Summary) {
	s.Duration, s.CostUSD, s.LastActive = time.Duration(r.Fixed()), r.Float(), r.Time()
	flags := r.Flags()
	s.RootEnded, s.Approximate, s.Incomplete = flags.Next(), flags.Next(), flags.Next()
	s.Kind, s.Status = codec.Kinds.Read(r), codec.Statuses.Read(r)
	s.SpanCount, s.OpenSpans, s.ErrorCount = int(r.Uint()), int(r.Uint()), int(r.Uint())
	r.Usage(&s.Usage)
}

func counts(s *store.Summary) [7]*int {
	return [...]*int{&s.ModelCalls, &s.ToolCalls, &s.UnpricedCalls, &s.UnmeteredCalls, &s.LogCount, &s.MetricCount, &s.NoteCount}
}

// WriteNames appends the rest of a summary.
func WriteNames(w *codec.Writer, s *store.Summary) {
	w.String(s.Name)
	w.Correlation(&s.Correlation)
	w.Strings(s.Tags)
	w.Strings(s.Models)
	w.Strings(s.Tools)
	w.Uint(uint64(s.ProviderTime))
	w.Uint(uint64(s.ToolTime))
	for _, n := range counts(s) {
		w.Len(*n)
	}
	w.Len(len(s.OtherCorrelations))
	for i := range s.OtherCorrelations {
		w.Correlation(&s.OtherCorrelations[i])
	}
	w.Len(len(s.Scores))
	for _, v := range s.Scores {
		w.String(v.Scorer)
		w.Float(v.Value)
		w.Scale(v.Scale)
		w.Time(v.Time)
	}
	w.Len(len(s.Feedback))
	for _, v := range s.Feedback {
		w.String(string(v.Kind))
		w.Float(v.Value)
		w.Scale(v.Scale)
	}
}

// ReadNames is the inverse of WriteNames. The figures must have been read.
func ReadNames(r *codec.Reader, s *store.Summary) {
	s.Name = r.String()
	r.Correlation(&s.Correlation)
	s.Tags, s.Models, s.Tools = r.Strings(s.Tags), r.Strings(s.Models), r.Strings(s.Tools)
	s.ProviderTime, s.ToolTime = time.Duration(r.Uint()), time.Duration(r.Uint())
	s.OwnTime = s.Duration - s.ProviderTime - s.ToolTime
	for _, n := range counts(s) {
		*n = int(r.Uint())
	}
	s.OtherCorrelations = codec.Resize(s.OtherCorrelations, r.Len())
	for i := range s.OtherCorrelations {
		r.Correlation(&s.OtherCorrelations[i])
	}
	s.Scores = codec.Resize(s.Scores, r.Len())
	for i := range s.Scores {
		s.Scores[i] = store.ScoreValue{Scorer: r.String(), Value: r.Float(), Scale: r.Scale(), Time: r.Time()}
	}
	s.Feedback = codec.Resize(s.Feedback, r.Len())
	for i := range s.Feedback {
		s.Feedback[i] = store.FeedbackValue{Kind: mcpd.FeedbackKind(r.String()), Value: r.Float(), Scale: r.Scale()}
	}
}

// A fact starts with its flags and, in the low familyBits, its family's place here.
const familyBits = 3

var families = [1 << familyBits]mcpd.Family{"model", "tool", "agent", "other", "workflow", "retrieval", "evaluation"}

// WriteFacts appends a projection's facts. Models and tools are numbered by the
// summary's lists, and a provider is written only when it changes.
func WriteFacts(w *codec.Writer, p *store.Projection) {
	w.Len(len(p.Facts))
	provider := ""
	for i := range p.Facts {
		f := &p.Facts[i]
		billed := f.ModelCalls > 0 || f.Model != "" || f.Provider != "" || f.TimeToFirstToken != 0 || f.CostUSD != 0 || f.Usage != mcpd.Usage{}
		has := codec.FlagsOf(billed, billed && f.Provider != provider, f.ToolCalls > 0, f.ModelCalls > 0,
			f.Correlation != 0, f.Failed, f.UnpricedCalls > 0, f.UnmeteredCalls > 0, f.Open)
		w.Uint(uint64(has)<<familyBits | uint64(slices.Index(families[:], f.Family)))
		w.Uint(uint64(f.Duration))
		if has.Next() {
			writeName(w, p.Models, f.Model)
			w.Usage(&f.Usage)
			w.Float(f.CostUSD)
			w.Uint(uint64(f.TimeToFirstToken))
		}
		if has.Next() {
			provider = f.Provider
			w.String(provider)
		}
		if has.Next() {
			writeName(w, p.Tools, f.Tool)
		}
		if f.Correlation != 0 {
			w.Len(f.Correlation)
		}
	}
}

// writeName looks only at the first names, in case a trace has thousands.
func writeName(w *codec.Writer, names []string, name string) {
	codec.Enum[string](names[:min(len(names), 64)]).Write(w, name)
}

// ReadFacts is the inverse of WriteFacts. The names must have been read. The facts
// share no memory with the reader.
func ReadFacts(r *codec.Reader, p *store.Projection) {
	p.Facts = codec.Resize(p.Facts, r.Len())
	clear(p.Facts)
	provider := ""
	for i := range p.Facts {
		f, head := &p.Facts[i], r.Uint()
		f.Family, f.Duration = families[head%(1<<familyBits)], time.Duration(r.Uint())
		has := codec.Flags(head >> familyBits)
		if has == 0 {
			continue
		}
		billed := has.Next()
		if billed {
			f.Model = codec.Enum[string](p.Models).Read(r)
			r.Usage(&f.Usage)
			f.CostUSD, f.TimeToFirstToken = r.Float(), time.Duration(r.Uint())
		}
		if has.Next() {
			provider = unique.Make(r.String()).Value()
		}
		if billed {
			f.Provider = provider
		}
		if has.Next() {
			f.ToolCalls, f.Tool = 1, codec.Enum[string](p.Tools).Read(r)
		}
		f.ModelCalls = one(has.Next())
		if has.Next() {
			if n := r.Uint(); n <= uint64(len(p.OtherCorrelations)) {
				f.Correlation = int(n)
			} else {
				r.Fail()
			}
		}
		f.Failed, f.UnpricedCalls, f.UnmeteredCalls, f.Open = has.Next(), one(has.Next()), one(has.Next()), has.Next()
	}
}

func one(set bool) int {
	if set {
		return 1
	}
	return 0
}

// ReadSummary reads the figures and names of the trace at a position in time.
func ReadSummary(r *codec.Reader, at Position, s *store.Summary) {
	s.TraceID, s.Start = at.TraceID, codec.FromNanos(at.Key)
	ReadFigures(r, s)
	ReadNames(r, s)
}

// MatchStored matches a summary as it reads it into s, and stops at the first
// mismatch. If there is a pager it must want the trace too, and the reader is left
// for [Pager.Take]. Otherwise it is left before the facts.
func (f *Filter) MatchStored(r *codec.Reader, at Position, s *store.Summary, pager *Pager) bool {
	// Most traces fail these tests, which need no decoding to speak of.
	if head := *r; time.Duration(head.Fixed()) < f.MinDuration || head.Float() < f.MinCostUSD || !strings.Contains(r.Data, f.literal) {
		return false
	}
	s.TraceID, s.Start = at.TraceID, codec.FromNanos(at.Key)
	if ReadFigures(r, s); !f.matchFigures(s) || pager != nil && !pager.Wants(PositionOf(s, pager.Sort)) {
		return false
	}
	if pager != nil && !f.named {
		return true
	}
	names := r.Data
	if ReadNames(r, s); pager != nil && r.Err == nil {
		r.Data = names
	}
	return f.matchNames(s)
}
