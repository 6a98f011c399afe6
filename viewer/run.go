package viewer

import (
	"cmp"
	"net/http"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/filter"
	"github.com/mcpd-go/mcpd/store"
)

// maxRecords is how many records of one signal a page lists. The API has all.
const maxRecords = 500

type runPage struct {
	frame
	runRow
	Waterfall *waterfall
	Span      *spanView // nil while no span has come
	Signals   signals
	// CanReview says that feedback is taken, and Signed that its author is known.
	CanReview, Signed bool
}

// signals are the records of a run or a span that are not spans.
type signals struct {
	Logs     []mcpd.Log
	Metrics  []mcpd.Metric
	Scores   []mcpd.Score
	Feedback []mcpd.Feedback
	Notes    []mcpd.Note
	// Omitted counts the records past maxRecords.
	Omitted int
}

// Reviews counts the judgements.
func (s signals) Reviews() int { return len(s.Scores) + len(s.Feedback) }

func signalsOf(t *store.Trace, keep func(*mcpd.Header) bool) (s signals) {
	s.Logs = latest(t.Logs, &s.Omitted, func(r *mcpd.Log) bool { return keep(&r.Header) })
	s.Metrics = latest(t.Metrics, &s.Omitted, func(r *mcpd.Metric) bool { return keep(&r.Header) })
	s.Scores = latest(t.Scores, &s.Omitted, func(r *mcpd.Score) bool { return keep(&r.Header) })
	s.Feedback = latest(t.Feedback, &s.Omitted, func(r *mcpd.Feedback) bool { return keep(&r.Header) })
	s.Notes = latest(t.Notes, &s.Omitted, func(r *mcpd.Note) bool { return keep(&r.Header) })
	return s
}

func latest[T any](records []T, omitted *int, keep func(*T) bool) (kept []T) {
	for i := range records {
		if keep(&records[i]) {
			kept = append(kept, records[i])
		}
	}
	excess := max(0, len(kept)-maxRecords)
	*omitted += excess
	return kept[excess:]
}

// runPage serves a run, or for a script just one part of its page.
func (h *handler) runPage(x *exchange) error {
	part, badPart := x.choice("part", "rows", "span")
	view, badView := x.choice("view", viewRaw, viewFull)
	span, badSpan := optional(x.query, "span", mcpd.ParseSpanID)
	from, badFrom := optional(x.query, "from", filter.Count)
	levels, badLevels := optional(x.query, "levels", filter.Count)
	if err := cmp.Or(x.only("span", "view", "find", "levels", "flip", "from", "part"), badPart, badView, badSpan, badFrom, badLevels); err != nil {
		return err
	}
	shape := outline{Find: x.query.Get("find"), Levels: levels, flipped: map[mcpd.SpanID]bool{}}
	for _, text := range x.query["flip"] {
		id, err := mcpd.ParseSpanID(text)
		if err != nil {
			return err
		}
		shape.flipped[id] = true
	}

	t, err := h.read(x.Context(), x.args[0], part == "span" || view != "")
	if err != nil {
		return err
	}
	at := deepestFailure(t)
	if !span.IsZero() {
		if at, err = t.place(span); err != nil {
			return err
		}
	}
	s := &t.Summary
	p := &runPage{
		frame: x.frame(cmp.Or(s.Name, "Trace "+s.TraceID.String()), "runs"), runRow: runRow{s, verdictsOf(s)},
		CanReview: h.opts.Recorder != nil, Signed: h.opts.Author != nil,
	}
	if part != "span" {
		if !x.query.Has("from") {
			from = -1
		}
		p.Waterfall = newWaterfall(t, shape, at, from)
	}
	if part != "rows" && len(t.nodes) > 0 {
		p.Span = newSpanView(t, at, view)
	}
	if part != "" {
		return x.render(http.StatusOK, part, p)
	}
	p.Signals = signalsOf(t.Trace, func(*mcpd.Header) bool { return true })
	return x.render(http.StatusOK, "run", p)
}

// deepestFailure returns the place of the span on which a run opens, or 0 if none
// failed. An error that reached a root comes before one that the run got over, and
// the last of several attempts before the first. A span that was interrupted failed.
func deepestFailure(t *tree) int {
	best, bestFatal, bestDepth := 0, false, -1
	var fatal []bool // by depth: nothing above that span succeeded
	for i, n := range t.nodes {
		// A step that a generation opened is ok whatever its tools did.
		passedOn := n.Span.Status != mcpd.StatusOK || n.Span.Kind == mcpd.KindModelStep
		fatal = append(fatal[:n.Depth], passedOn && (n.Depth == 0 || fatal[n.Depth-1]))
		failed := n.Span.Status == mcpd.StatusError || n.Span.Open() && t.Summary.State == store.StateInterrupted
		if f := fatal[n.Depth]; failed && (f && !bestFatal || f == bestFatal && n.Depth >= bestDepth) {
			best, bestFatal, bestDepth = i, f, n.Depth
		}
	}
	return best
}
