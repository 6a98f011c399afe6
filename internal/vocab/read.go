package vocab

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// A Reader turns spans into records. The zero value is ready for one goroutine.
type Reader struct{ scratch reading }

// A Reader may live long, so it keeps no room for a span past these sizes.
const maxReusedAttrs, maxReusedText = 4096, 1 << 20

// A reading is one span from another producer on its way to a record.
type reading struct {
	in  *Span
	out *mcpd.SpanRecord
	// rules and used run parallel to in.Attrs. What is not used is kept.
	rules []rule
	used  []bool
	// best is one more than the index of each fact's attribute, or zero.
	best [factCount]int

	counts counts
	// failed is a vendor's mark of an error, on a span whose status has none.
	failed bool
	// exception is the last exception event.
	exception *Event
	// prompt and answer are messages that came in pieces, as attributes or events.
	prompt, answer []mcpd.Message
	system         []mcpd.Message
	events         []Event
	extra          mcpd.Attrs
	doc            tape.Doc
}

// Span adds to b what in stands for: a span and its scores, or the record that
// it carries. It keeps none of in's slices.
func (rd *Reader) Span(in *Span, b *mcpd.Batch) error {
	if Exported(in.Attrs) {
		return readNative(in, b)
	}
	b.Spans = append(b.Spans, in.record())
	r := &rd.scratch
	if len(in.Attrs) > maxReusedAttrs {
		r = new(reading)
	}
	*r = reading{in: in, out: &b.Spans[len(b.Spans)-1], rules: r.rules[:0], used: r.used[:0], doc: r.doc}
	r.index()
	r.kind()
	r.readEvents(b)
	all := vocabularies()
	for i := range all {
		if all[i].amend != nil {
			all[i].amend(r)
		}
	}
	r.call()
	r.payloads()
	r.usage()
	r.identity()
	r.status()
	r.keepTheRest()
	return nil
}

// record returns what every span has, whoever made it.
func (s *Span) record() mcpd.SpanRecord {
	r := mcpd.SpanRecord{
		TraceID: s.TraceID, SpanID: s.SpanID, ParentSpanID: s.Parent,
		Name: s.Name, Start: s.Start, End: s.End, Scope: s.Origin.Scope,
	}
	if s.RemoteParent {
		r.ParentSpanID, r.ExternalParentSpanID = mcpd.SpanID{}, s.Parent
	}
	return r
}

func (r *reading) index() {
	index := rules()
	for i, a := range r.in.Attrs {
		rule := index[a.Key]
		r.rules, r.used = append(r.rules, rule), append(r.used, false)
		if rule.fact == factNone {
			continue
		}
		if s, ok := a.Value.(string); ok && isBlank(rule.fact, s) || a.Value == mcpd.RawJSON("null") {
			r.used[i] = true
		} else if best := &r.best[rule.fact]; *best == 0 || rule.rank <= r.rules[*best-1].rank {
			*best = i + 1
		}
	}
}

// isBlank also holds for what producers write where they know no model or id.
func isBlank(f fact, s string) bool {
	switch s {
	case "none", "None", "null", "undefined", "unknown", "N/A", "<not specified>", "__fake_id__":
		return f == factModel || f == factRequestModel || f == factResponseID || f == factToolCallID
	}
	return s == ""
}

// peek returns a fact's value, or nil.
func (r *reading) peek(f fact) any {
	if i := r.best[f]; i > 0 {
		return r.in.Attrs[i-1].Value
	}
	return nil
}

// take returns a fact as text, and uses up the attributes that agree with it.
func (r *reading) take(f fact) string {
	if r.best[f] == 0 {
		return ""
	}
	s := text(r.peek(f))
	for i := range r.rules {
		r.used[i] = r.used[i] || r.rules[i].fact == f && text(r.in.Attrs[i].Value) == s
	}
	return s
}

// takeAll uses up every attribute of a fact, since they say it in other forms.
func (r *reading) takeAll(f fact) {
	for i := range r.rules {
		r.used[i] = r.used[i] || r.rules[i].fact == f
	}
}

// takeKey uses up one attribute and returns it as text.
func (r *reading) takeKey(key string) string {
	for i, a := range r.in.Attrs {
		if a.Key == key {
			r.used[i] = true
			return text(a.Value)
		}
	}
	return ""
}

func (r *reading) text(key string) string { return text(r.in.Attrs.Get(key)) }

// value is parseOrText for the attributes that most spans have. The result lasts until the next call.
func (r *reading) value(s string) tape.Value {
	if len(s) > maxReusedText {
		return parseOrText(s)
	}
	return orText(parseIn(&r.doc, s), s)
}

func (r *reading) takeNumber(f fact) (float64, bool) {
	n, ok := number(r.peek(f))
	if ok = ok && n >= 0; ok {
		r.take(f)
	}
	return n, ok
}

// kind takes the most trusted word for the kind, unless that only says "a step".
func (r *reading) kind() {
	const vague = 1 << 20
	var kind mcpd.Kind
	rank, named := 2*vague, false
	for i, rule := range r.rules {
		if rule.kinds == nil {
			continue
		}
		value := strings.Trim(text(r.in.Attrs[i].Value), `"`)
		k := rule.kinds.read(value)
		named = named || !rule.kinds.keep || rule.kinds.key == keyOperation
		// An operation's name is kept where writing the kind would not give it back.
		r.used[i] = k != "" && (!rule.kinds.keep || rule.kinds.key == keyOperation && rule.kinds.name(k) == value)
		switch k {
		case mcpd.KindGeneric, mcpd.KindWorkflowStep, mcpd.KindHTTPRequest:
			rule.rank += vague
		}
		if k != "" && rule.rank < rank {
			kind, rank = k, rule.rank
		}
	}
	model := text(cmp.Or(r.peek(factModel), r.peek(factRequestModel)))
	if !named && (kind == "" || kind == mcpd.KindHTTPRequest) {
		// The conventions had no operation name at first.
		switch {
		case model != "" && r.best[factProvider]+r.best[factInputTokens]+r.best[factInputMessages] > 0:
			kind = mcpd.KindModelInference
		case r.in.Attrs.Get(keyToolName) != nil:
			kind = mcpd.KindToolCall
		}
	}
	switch {
	case kind == mcpd.KindModelInference && strings.Contains(model, "embed"):
		kind = mcpd.KindRAGEmbedding // several vendors have one word for both
	case kind == mcpd.KindWorkflowStep && r.in.Parent.IsZero():
		kind = mcpd.KindWorkflowRun
	}
	r.out.Kind = cmp.Or(kind, mcpd.KindGeneric)
}

// call reads what describes a model call or a tool call.
func (r *reading) call() {
	s := r.out
	s.Model, s.RequestModel = cmp.Or(s.Model, r.take(factModel)), cmp.Or(s.RequestModel, r.take(factRequestModel))
	if (s.Model != "" || s.RequestModel != "" || isCall(s.Kind)) && !isFramework(text(r.peek(factProvider))) {
		s.Provider = cmp.Or(s.Provider, providerName(r.take(factProvider)))
	}
	// Tools are counted and found by the names of their spans.
	if s.Kind.Family() == mcpd.FamilyTool {
		if s.Name = cmp.Or(r.take(factToolName), s.Name); s.Name != r.in.Name {
			put(&r.extra, "otel.span_name", r.in.Name)
		}
	}
	s.ResponseID, s.ToolCallID, s.ServiceTier = r.take(factResponseID), r.take(factToolCallID), r.take(factServiceTier)
	if reasons := list(r.peek(factFinishReason)); len(reasons) > 0 {
		if s.FinishReason = reasons[0]; len(reasons) == 1 {
			r.takeAll(factFinishReason)
		}
	}
	for i, a := range r.in.Attrs {
		if name, ok := strings.CutPrefix(a.Key, prefixRequest); ok && r.rules[i].fact == factNone {
			s.Parameters, r.used[i] = append(s.Parameters, mcpd.Attr{Key: name, Value: a.Value}), true
		}
	}
	if tools := readTools(r.value(text(r.peek(factTools)))); tools != nil {
		s.Tools = tools
		r.takeAll(factTools)
	}
	if request := r.value(text(r.peek(factParameters))); request.IsObject() && !request.IsFolded() {
		r.take(factParameters)
		r.system = r.request(request, true)
	}
	r.firstToken()
}

func (r *reading) firstToken() {
	var wait time.Duration
	if n, ok := r.takeNumber(factFirstTokenSeconds); ok {
		wait = time.Duration(min(n, 1e9) * float64(time.Second))
		// Some producers write milliseconds under a name for seconds.
		if took := r.in.End.Sub(r.in.Start); n == math.Trunc(n) && wait > took && wait/1000 <= took {
			wait /= 1000
		}
	} else if n, ok := r.takeNumber(factFirstTokenMillis); ok {
		wait = time.Duration(min(n, 1e12) * float64(time.Millisecond))
	} else if r.best[factFirstTokenTime] > 0 {
		if at, err := time.Parse(time.RFC3339Nano, strings.Trim(text(r.peek(factFirstTokenTime)), `"`)); err == nil {
			r.take(factFirstTokenTime)
			wait = at.Sub(r.in.Start)
		}
	}
	r.out.TimeToFirstToken = max(0, wait)
}

// identity reads the span's place: its correlation, tags, parent and links.
func (r *reading) identity() {
	s := r.out
	for f := factSession; f <= factServiceVersion; f++ {
		if id := r.take(f); id != "" {
			*correlationField(&s.Correlation, f) = id
		}
	}
	s.Correlation = s.Correlation.Or(r.in.Origin.Correlation)
	s.Tags = list(r.take(factTags))
	if r.take(factIsRoot) == "true" || r.in.Kind == trace.SpanKindServer {
		s.ParentSpanID, s.ExternalParentSpanID = mcpd.SpanID{}, r.in.Parent
	}
	for _, l := range r.in.Links {
		relation := cmp.Or(text(l.Attrs.Get(keyRelation)), text(l.Attrs.Get("opentracing.ref_type")), "related_to")
		attrs := slices.DeleteFunc(slices.Clone(l.Attrs), func(a mcpd.Attr) bool { return a.Key == keyRelation })
		s.Links = append(s.Links, mcpd.Link{Relation: relation, Target: l.Target, Attributes: attrs})
	}
}

func (r *reading) status() {
	s := r.out
	switch {
	case r.in.Code == codes.Error || r.failed:
		s.Status = mcpd.StatusError
	case r.in.Code == codes.Ok:
		s.Status = mcpd.StatusOK
	default:
		s.Status = mcpd.StatusUnset
	}
	if s.Status != mcpd.StatusError {
		return
	}
	var thrown mcpd.Attrs
	if e := r.exception; e != nil {
		thrown = e.Attrs
	}
	s.Error = &mcpd.SpanError{
		Type:    cmp.Or(r.take(factErrorType), text(thrown.Get(keyExceptionType))),
		Message: cmp.Or(r.take(factErrorMessage), r.in.Message, text(thrown.Get(keyExceptionMessage))),
		Stack:   text(thrown.Get(keyExceptionStack)),
	}
	// The event goes only if the error says all that it does.
	if message := text(thrown.Get(keyExceptionMessage)); len(thrown) <= 4 && strings.Contains(s.Error.Message, message) {
		r.events = slices.DeleteFunc(r.events, func(e Event) bool { return e.Name == eventException && e.Time.Equal(r.exception.Time) })
	}
}

func (r *reading) keepTheRest() {
	n := len(r.extra) + 2
	for _, used := range r.used {
		if !used {
			n++
		}
	}
	attrs := make(mcpd.Attrs, 0, n)
	for i, a := range r.in.Attrs {
		if !r.used[i] {
			attrs = append(attrs, a)
		}
	}
	r.out.Attributes = r.in.keep(append(attrs, r.extra...), r.out.Kind, r.events)
}

// speaks reports whether the key of any attribute has this prefix.
func (r *reading) speaks(prefix string) bool {
	for i := range r.in.Attrs {
		if key := r.in.Attrs[i].Key; key != "" && key[0] == prefix[0] && strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}
