package viewer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
	"github.com/mcpd-go/mcpd/internal/wording"
	"github.com/mcpd-go/mcpd/store"
)

const (
	// windowSize is how many rows are drawn at a time, however many a run has.
	windowSize = 200
	indent     = 14 // pixels
	maxIndent  = 16 // levels
)

// A rowFilter says which spans have a row.
type rowFilter struct {
	// Find leaves the spans that mention it, and those above them.
	Find string
	// Levels is how many levels are unfolded; 0 is all.
	Levels int
	// flipped spans are folded or unfolded against what Levels says.
	flipped map[mcpd.SpanID]bool
}

func (f *rowFilter) folded(n *store.Node) bool {
	byLevel := f.Levels > 0 && n.Depth+1 >= f.Levels
	return f.Find == "" && byLevel != f.flipped[n.Span.SpanID]
}

// finds reports whether a span mentions what is looked for.
func (f *rowFilter) finds(s *mcpd.SpanRecord) bool {
	wanted := strings.ToLower(strings.TrimSpace(f.Find))
	texts := []string{s.Name, string(s.Kind), s.Model, string(s.Status), errorText(s)}
	return f.Find != "" && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), wanted) })
}

// apply returns the indexes of the spans that have a row.
func (f *rowFilter) apply(nodes []*store.Node) (indexes []int) {
	if f.Find != "" {
		var parent *store.Node // of the last span that was taken
		for i, n := range slices.Backward(nodes) {
			if n == parent || f.finds(n.Span) {
				indexes = append(indexes, i)
				parent = n.Parent
			}
		}
		slices.Reverse(indexes)
		return indexes
	}
	for i := 0; i < len(nodes); i++ {
		if !isTick(nodes, i) {
			indexes = append(indexes, i)
		}
		if f.folded(nodes[i]) {
			i += len(descendants(nodes, i))
		}
	}
	return indexes
}

// isTick reports whether a span is a chunk, for which the tick on its call's bar stands.
func isTick(nodes []*store.Node, at int) bool {
	n := nodes[at]
	return n.Span.Kind == mcpd.KindModelChunk && n.Parent != nil && (at+1 == len(nodes) || nodes[at+1].Parent != n)
}

func hasRowsBeneath(nodes []*store.Node, at int) bool {
	for i := at + 1; i < len(nodes) && nodes[i].Depth > nodes[at].Depth; i++ {
		if !isTick(nodes, i) {
			return true
		}
	}
	return false
}

// spanFacts is what both a row and the panel say of a span.
type spanFacts struct {
	*mcpd.SpanRecord
	Label, Took string
	// Inferred says that the span was worked out from model traffic, and TimeIsBound
	// that its work took place at some time within it.
	Inferred, TimeIsBound bool
	// Tokens and Cost are the span's own or, if Summed, include those beneath it.
	Tokens, Cost figure
	Summed       bool
}

// took says how long a span took, as far as that is known.
func took(s *mcpd.SpanRecord) string {
	switch {
	case s.Open():
		return "open"
	case s.IsEvent:
		return ""
	case s.Attributes.Get(inferred.AttrTimeIsBound) == true:
		return "≤" + wording.Duration(s.Duration())
	}
	return wording.Duration(s.Duration())
}

func factsOf(n *store.Node) spanFacts {
	s := n.Span
	f := spanFacts{
		SpanRecord:  s,
		Label:       wording.Clip(cmp.Or(s.Name, string(s.Kind)), 200),
		Took:        took(s),
		Inferred:    s.Attributes.Get(mcpd.AttrInferred) == true,
		TimeIsBound: s.Attributes.Get(inferred.AttrTimeIsBound) == true,
	}
	if step, ok := s.Attributes.Get("step").(int64); ok && s.Kind == mcpd.KindModelStep {
		f.Label = fmt.Sprintf("%s %d", f.Label, step)
	}

	if s.Open() && n.Sum.Usage.Total() == 0 && n.Sum.CostUSD == 0 {
		return f // what it uses is not yet known, which is not zero
	}
	own := n.Own
	own.ToolCalls = n.Sum.ToolCalls // they cost nothing
	f.Summed = own != n.Sum
	f.Tokens = tokensOf(n.Sum)
	f.Cost = approximateCost(n.Sum, s.CostApproximate)
	return f
}

// A waterfall is a window on the rows of a run.
type waterfall struct {
	rowFilter
	Rows []row
	// From is the number of rows before the window, and Total that of all.
	From, Total int
	Ticks       []string

	start, end time.Time
}

// A row embeds nothing, since a template takes many times as long over a promoted field.
type row struct {
	Facts  spanFacts
	SpanID mcpd.SpanID
	Kind   mcpd.Kind
	Family mcpd.Family
	Class  string
	// Why is the span's error, unless it only passes on one from beneath.
	Why           string
	Level, Indent int
	// Above is the span of the parent's row.
	Above                    mcpd.SpanID
	Foldable, Folded         bool
	Selected, Found, IsRetry bool
	Streamed                 bool
	// Wait is the part of Bar before the first token, and Stream the rest.
	Bar, Wait, Stream bar
}

func newWaterfall(t *tree, asked *runParameters, selected int) *waterfall {
	s := &t.Summary
	indexes := asked.rows.apply(t.nodes)
	length := max(elapsed(s), s.LastActive.Sub(s.Start))
	w := &waterfall{rowFilter: asked.rows, Total: len(indexes), Ticks: []string{"0"}, start: s.Start, end: s.Start.Add(length)}
	for quarter := 1; quarter < 4; quarter++ {
		w.Ticks = append(w.Ticks, wording.Duration(length/4*time.Duration(quarter)))
	}

	from := asked.from
	if from < 0 {
		centre, err := t.indexOf(asked.around)
		if err != nil {
			centre = selected
		}
		position, _ := slices.BinarySearch(indexes, centre)
		from = position - windowSize/2
	}
	w.From = max(0, min(from, len(indexes)-windowSize))
	for _, at := range indexes[w.From:min(w.From+windowSize, len(indexes))] {
		r := w.row(t.nodes, at)
		r.Selected = at == selected
		w.Rows = append(w.Rows, r)
	}
	return w
}

func (w *waterfall) row(nodes []*store.Node, at int) row {
	n := nodes[at]
	s := n.Span
	r := row{
		Facts:    factsOf(n),
		SpanID:   s.SpanID,
		Kind:     s.Kind,
		Family:   s.Kind.Family(),
		Streamed: s.TimeToFirstToken > 0,
		Class:    string(s.Status),
		Why:      ownError(nodes, at),
		Level:    n.Depth + 1,
		Indent:   indent * min(n.Depth, maxIndent),
		Foldable: hasRowsBeneath(nodes, at),
		Folded:   w.folded(n),
		Found:    w.finds(s),
		IsRetry:  slices.ContainsFunc(s.Links, func(l mcpd.Link) bool { return l.Relation == mcpd.LinkRetryOf }),
	}
	if n.Parent != nil {
		r.Above = n.Parent.Span.SpanID
	}
	end := s.Start.Add(s.Duration())
	if s.Open() {
		r.Class = "open"
		end = w.end
	} else if s.IsEvent {
		r.Class = "event"
	}

	const leastWidth = 0.006 // that can be seen
	from := min(max(w.position(s.Start), 0), 1-leastWidth)
	to := max(w.position(end), from+leastWidth)
	r.Bar = barOf(from, to)
	if r.Streamed {
		firstToken := min(max(w.position(s.Start.Add(s.TimeToFirstToken)), from), to)
		r.Wait = barOf(from, firstToken)
		r.Stream = barOf(firstToken, to)
	}
	return r
}

// ownError returns a span's error, unless it only passes on one from beneath.
func ownError(nodes []*store.Node, at int) string {
	text := errorText(nodes[at].Span)
	if text == "" || originOfError(nodes[:min(at+nearby, len(nodes))], at) != at {
		return ""
	}
	return wording.Clip(text, 300)
}

// position returns how far along the waterfall a time is, from 0 to 1.
func (w *waterfall) position(t time.Time) float64 {
	return float64(t.Sub(w.start)) / float64(max(w.end.Sub(w.start), 1))
}

// Earlier returns the address of the window before this one, or "".
func (w *waterfall) Earlier() string {
	if w.From == 0 {
		return ""
	}
	return w.address(max(0, w.From-windowSize))
}

// Later returns the address of the window after this one, or "".
func (w *waterfall) Later() string {
	if w.From+len(w.Rows) >= w.Total {
		return ""
	}
	return w.address(w.From + windowSize)
}

func (w *waterfall) address(from int) string {
	return link("", nil, "from", strconv.Itoa(from), "find", w.Find, "levels", strconv.Itoa(w.Levels))
}
