package viewer

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/filter"
	"github.com/mcpd-go/mcpd/store"
)

// partSpan is the panel of a run's page. Its script also asks for partRows.
const partSpan = "span"

// maxRecords is how many records of one signal a page lists. The API has all.
const maxRecords = 500

type runPage struct {
	frame
	runRow
	// Version changes whenever the run's summary does.
	Version   uint32
	Failure   failure
	Origin    mcpd.SpanID // of the failure
	Waterfall *waterfall
	Span      *spanView // nil while no span has come
	Signals   signals
	// Explanation is nil for a large run; see partExplain.
	Explanation *explanation
	// Caveats says why the cost is approximate.
	Caveats []string
	// Review is nil if the viewer takes no feedback.
	Review *reviewForm
}

func versionOf(s *store.Summary) uint32 {
	data, _ := json.Marshal(s) // a stored summary always can be
	return crc32.ChecksumIEEE(data)
}

// AllLabels returns, as key=value, the labels that any span of the run has.
func (p *runPage) AllLabels() []string {
	const most = 20
	all := map[string]bool{}
	for i := range 1 + len(p.OtherLabels) {
		for key, value := range p.LabelsAt(i) {
			all[key+"="+value] = true
		}
	}
	return slices.Sorted(maps.Keys(all))[:min(len(all), most)]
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

// Reviews counts the scores and the feedback.
func (s signals) Reviews() int { return len(s.Scores) + len(s.Feedback) }

func signalsOf(t *store.Trace, keep func(*mcpd.Header) bool) (s signals) {
	s.Logs = latest(t.Logs, &s.Omitted, func(r *mcpd.Log) bool { return keep(&r.Header) })
	s.Metrics = latest(t.Metrics, &s.Omitted, func(r *mcpd.Metric) bool { return keep(&r.Header) })
	s.Scores = latest(t.Scores, &s.Omitted, func(r *mcpd.Score) bool { return keep(&r.Header) })
	s.Feedback = latest(t.Feedback, &s.Omitted, func(r *mcpd.Feedback) bool { return r.Kind != mcpd.FeedbackWithdrawn && keep(&r.Header) })
	s.Notes = latest(t.Notes, &s.Omitted, func(r *mcpd.Note) bool { return keep(&r.Header) })
	return s
}

// latest returns the last maxRecords of the records to keep, and adds the rest to omitted.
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

// runParameters are what the address of a run's page says.
type runParameters struct {
	part, view string
	// span is selected, and call is the model call whose messages its panel keeps showing.
	span, call mcpd.SpanID
	rows       rowFilter
	// The rows that are drawn begin at from. If that is negative, they lie around the span
	// named by around, or else the selected one.
	from   int
	around mcpd.SpanID
	// queue is set on a run that came from the review queue; see nextToReview.
	queue url.Values
}

func readRunParameters(r *request) (runParameters, error) {
	p := runParameters{rows: rowFilter{Find: r.query.Get("find"), flipped: map[mcpd.SpanID]bool{}}}
	var errs [9]error
	errs[0] = r.only("part", "view", "span", "call", "find", "levels", "flip", "from", "around", "queue")
	p.part, errs[1] = r.choice("part", partRows, partSpan, partExplain)
	p.view, errs[2] = r.choice("view", viewRaw, viewFull, viewRawFull)
	p.span, errs[3] = optional(r.query, "span", mcpd.ParseSpanID)
	p.call, errs[4] = optional(r.query, "call", mcpd.ParseSpanID)
	p.rows.Levels, errs[5] = optional(r.query, "levels", filter.Count)
	p.from, errs[6] = optional(r.query, "from", filter.Count)
	p.around, errs[7] = optional(r.query, "around", mcpd.ParseSpanID)
	p.queue, errs[8] = optional(r.query, "queue", url.ParseQuery)
	if !r.query.Has("from") {
		p.from = -1
	}
	for _, text := range r.query["flip"] {
		id, err := mcpd.ParseSpanID(text)
		if err != nil {
			return p, err
		}
		p.rows.flipped[id] = true
	}
	return p, cmp.Or(errs[:]...)
}

// runPage serves a run, or for a script just one part of its page.
func (h *handler) runPage(r *request) error {
	asked, err := readRunParameters(r)
	if err != nil {
		return err
	}
	needPayloads := asked.part == partSpan || asked.part == partExplain || asked.view != ""
	t, err := h.read(r.Context(), r.args[0], needPayloads)
	if err != nil {
		return err
	}
	s := &t.Summary
	p := &runPage{
		frame:   r.frame(cmp.Or(s.Name, "Trace "+s.TraceID.String()), "runs"),
		runRow:  newRunRow(s),
		Version: versionOf(s),
		Failure: failureOf(s, t.nodes),
	}
	selected := p.Failure.origin
	if len(t.nodes) > 0 {
		p.Origin = t.nodes[selected].Span.SpanID
	}
	if !asked.span.IsZero() {
		selected, err = t.indexOf(asked.span)
		if err != nil {
			return err
		}
	}

	wanted := func(part string) bool { return asked.part == "" || asked.part == part }
	if wanted(partRows) {
		p.Waterfall = newWaterfall(t, &asked, selected)
	}
	if wanted(partSpan) && len(t.nodes) > 0 {
		p.Span = newSpanView(t, &asked, selected)
	}
	if asked.part == partExplain || wanted(partExplain) && !isLarge(s) {
		p.Explanation = newExplanation(t.Trace)
	}
	if asked.part != "" {
		return r.render(http.StatusOK, asked.part, p)
	}

	p.Signals = signalsOf(t.Trace, func(*mcpd.Header) bool { return true })
	p.Caveats = caveatsOf(t.nodes)
	if p.CanReview {
		p.Review = h.newReviewForm(r, t, asked.queue)
	}
	if asked.queue != nil {
		p.Section = "review"
	}
	return r.render(http.StatusOK, "run", p)
}

// caveatsOf returns the first few distinct reasons why the cost of some spans is approximate.
func caveatsOf(nodes []*store.Node) (caveats []string) {
	const most = 5
	for _, n := range nodes {
		for _, caveat := range n.Span.CostCaveats {
			if len(caveats) < most && !slices.Contains(caveats, caveat) {
				caveats = append(caveats, caveat)
			}
		}
	}
	return caveats
}
