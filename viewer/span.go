package viewer

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// The other ways to show a span.
const (
	viewRaw  = "raw"  // as JSON
	viewFull = "full" // with no text cut short
)

// A spanView is the panel beside the waterfall.
type spanView struct {
	*mcpd.SpanRecord
	Node   *store.Node
	Label  string
	Offset time.Duration // from the start of the run
	spending
	// Repeats says that the span's usage or cost is counted at another span.
	Repeats bool
	Orphan  bool
	// Pending says that the payloads have not been read.
	Pending bool
	View    string
	// Cut says that some text is shown only in part.
	Cut bool

	Raw passage
	// In and Out are the span's own, or else those of Speaker.
	In, Out     *content
	Speaker     *mcpd.SpanRecord
	Offered     []offeredTool
	Attrs       []attribute
	Signals     signals
	NextFailure mcpd.SpanID
}

type offeredTool struct {
	mcpd.Tool
	Schema passage
}

type attribute struct {
	Key   string
	Value passage
}

// spokesman returns the span whose payloads a panel shows. For an agent, a
// generation or a step with none of its own, that is its last model call.
func spokesman(nodes []*store.Node, at int) int {
	s, best := nodes[at].Span, at
	if family := s.Kind.Family(); s.HasPayload() || family != mcpd.FamilyAgent && family != mcpd.FamilyModel {
		return at
	}
	for i, n := range beneath(nodes, at) {
		if n.Span.Kind.Family() == mcpd.FamilyModel && n.Span.HasPayload() && (best == at || n.Depth <= nodes[best].Depth) {
			best = at + 1 + i
		}
	}
	return best
}

func newSpanView(t *tree, at int, view string) *spanView {
	n := t.nodes[at]
	s := n.Span
	v := &spanView{
		SpanRecord: s, Node: n, Label: label(s), Offset: s.Start.Sub(t.Summary.Start), spending: spendingOf(n), View: view,
		Repeats: (s.Usage != nil || s.CostUSD != nil) && !n.Metered && !n.Priced,
		Orphan:  n.Parent == nil && !s.ParentSpanID.IsZero(), Pending: !t.payloads,
		Signals: signalsOf(t.Trace, func(h *mcpd.Header) bool { return h.SpanID == s.SpanID }),
	}
	for i := 1; i < len(t.nodes) && v.NextFailure.IsZero(); i++ {
		if next := t.nodes[(at+i)%len(t.nodes)].Span; next.Status == mcpd.StatusError {
			v.NextFailure = next.SpanID
		}
	}
	set := &typesetter{full: view == viewFull}
	if view == viewRaw {
		data, err := json.Marshal(s)
		if err != nil {
			data = []byte(err.Error())
		}
		v.Raw = set.json(string(data), rawLength, false)
		return v
	}
	speaker := spokesman(t.nodes, at)
	if v.In, v.Out = set.input(t.nodes, speaker), set.output(t.nodes, speaker); speaker != at {
		v.Speaker = t.nodes[speaker].Span
	}
	for _, tool := range s.Tools {
		v.Offered = append(v.Offered, offeredTool{tool, set.value(tool.Parameters)})
	}
	for _, a := range slices.Concat(s.Parameters, s.Attributes) {
		if raw, ok := a.Value.(mcpd.RawJSON); ok {
			v.Attrs = append(v.Attrs, attribute{a.Key, set.value(raw)})
		} else {
			v.Attrs = append(v.Attrs, attribute{a.Key, set.text(fmt.Sprint(a.Value))})
		}
	}
	v.Cut = set.cut
	return v
}
