package mcpd

// Every record passes through the pipeline once, before any sink sees it. This file
// validates and completes each kind of record, and refuses one that cannot be stored.
// pipeline_redact.go masks and bounds its texts, and cost.go prices its usage.

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/mcpd-go/mcpd/internal/lenient"
	"github.com/mcpd-go/mcpd/redact"
)

// A pipeline validates, redacts and prices records, in place. It is safe for
// concurrent use.
type pipeline struct {
	opts     *Options
	redactor *redact.Redactor
	defaults Correlation

	reading sync.Mutex // held while the environment is read, and texts replaced
	texts   atomic.Pointer[textCache]
}

func newPipeline(o *Options) (*pipeline, error) {
	redactor, err := redact.New(o.Redact)
	p := &pipeline{
		opts:     o,
		redactor: redactor,
		defaults: Correlation{Project: o.Project, Environment: o.Environment, ServiceName: o.ServiceName, ServiceVersion: o.ServiceVersion},
	}
	p.texts.Store(newTextCache())
	return p, err
}

// readEnvironment has the redactor learn the secrets that the program has loaded
// since the last batch. A text that was clean may then not be.
func (p *pipeline) readEnvironment() {
	p.reading.Lock()
	defer p.reading.Unlock()
	if p.redactor.ReadEnvironment() {
		p.texts.Store(newTextCache())
	}
}

// A pass is one batch on its way through the pipeline.
type pass struct {
	*pipeline
	now      int64   // in seconds since 1970
	warnings []error // about records that are kept
	refusals []Refusal
	derived  map[uuid.UUID]int // how often each id was made from a record's content

	// Neighbouring records mostly share their correlation and labels, and a call
	// has one name for itself, the model it asked for and the model that answered.
	lastName        struct{ raw, clean string }
	lastCorrelation struct{ raw, clean Correlation }
	lastLabels      struct{ raw, clean map[string]string }
	cleanCallIDs    [32]string // some recent ones, by their last byte
}

// clean makes b fit for the sinks. It returns warnings about the records that it
// kept, and a refusal for each that it had to take out.
func (p *pipeline) clean(b *Batch) (warnings []error, refusals []Refusal) {
	p.readEnvironment()
	c := &pass{pipeline: p, now: time.Now().Unix()}
	b.Spans = cleanEach(c, SignalSpan, b.Spans, (*pass).cleanSpan)
	b.Logs = cleanEach(c, SignalLog, b.Logs, (*pass).cleanLog)
	b.Metrics = cleanEach(c, SignalMetric, b.Metrics, (*pass).cleanMetric)
	b.Scores = cleanEach(c, SignalScore, b.Scores, (*pass).cleanScore)
	b.Feedback = cleanEach(c, SignalFeedback, b.Feedback, (*pass).cleanFeedback)
	b.Notes = cleanEach(c, SignalNote, b.Notes, (*pass).cleanNote)
	return c.warnings, c.refusals
}

// cleanEach cleans records in place, and returns those that were not refused.
func cleanEach[T any](c *pass, signal Signal, records []T, clean func(*pass, *T) error) []T {
	n := 0
	for i := range records {
		if err := catchPanic(func() error { return clean(c, &records[i]) }); err != nil {
			c.refusals = append(c.refusals, Refusal{signal, i, err})
			continue
		}
		if n != i {
			records[n] = records[i]
		}
		n++
	}
	clear(records[n:])
	return records[:n:n]
}

// warn notes a fault in a span that is kept all the same.
func (c *pass) warn(s *SpanRecord, format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Errorf("mcpd: span %q: %w %s", s.Name, ErrInvalid, fmt.Sprintf(format, args...)))
}

func (c *pass) cleanSpan(s *SpanRecord) error {
	if err := checkSpan(s); err != nil {
		return err
	}
	c.cleanRepeatedNames(&s.Name)
	c.checkDate(s)

	// The price goes by the names as they were given, since a masked one may be another model's.
	s.Model = cmp.Or(s.Model, s.RequestModel)
	c.bill(s)
	c.cleanRepeatedNames(&s.RequestModel, &s.Model)
	c.redactCostDetails(s)

	s.Kind = cmp.Or(s.Kind, KindGeneric)
	if !s.Kind.Valid() {
		c.warn(s, "kind %.64q; recorded as generic", c.cleanText(string(s.Kind)))
		s.Kind = KindGeneric
	}
	s.Status = cmp.Or(s.Status, StatusUnset)
	if !s.Status.Valid() {
		c.warn(s, "status %.64q; recorded as unset", c.cleanText(string(s.Status)))
		s.Status = StatusUnset
	}
	s.Revision = max(0, s.Revision)
	s.Chunks = max(0, s.Chunks)
	s.TimeToFirstToken = max(0, s.TimeToFirstToken)

	c.cleanCorrelation(&s.Correlation)
	c.cleanNames(&s.Provider, &s.FinishReason, &s.ServiceTier)
	if s.Scope != scopeName {
		c.cleanNames(&s.Scope)
	}
	s.ToolCallID = c.cleanCallID(s.ToolCallID)
	s.ResponseID = c.cleanID(s.ResponseID)

	s.Attributes = c.cleanAttrs(s.Attributes)
	s.Parameters = c.cleanAttrs(s.Parameters)
	c.cleanLabels(s)
	s.Tags = bounded(c, s, "tags", s.Tags)
	s.Links = bounded(c, s, "links", s.Links)
	for i := range s.Tags {
		c.cleanNames(&s.Tags[i])
	}
	for i := range s.Links {
		c.cleanNames(&s.Links[i].Relation)
		s.Links[i].Attributes = c.cleanAttrs(s.Links[i].Attributes)
	}
	if e := s.Error; e != nil {
		c.cleanNames(&e.Type)
		e.Message = c.cleanText(e.Message)
		e.Stack = c.cleanText(e.Stack)
	}

	if c.opts.NoPayloads {
		s.dropPayloads()
	}
	c.cleanPayload(&s.Input)
	c.cleanPayload(&s.Output)
	for i := range s.Tools {
		c.cleanTool(&s.Tools[i])
	}
	return nil
}

// checkSpan refuses a span that lacks its ids or a time that can be stored.
func checkSpan(s *SpanRecord) error {
	if s.Start.IsZero() {
		s.Start = s.End
	}
	switch {
	case s.TraceID.IsZero():
		return errEmpty("trace_id")
	case s.SpanID.IsZero():
		return errEmpty("span_id")
	case s.Start.IsZero():
		return errEmpty("start")
	}
	if err := checkTimes(&s.Start, &s.End, &s.Renewed); err != nil {
		return err
	}
	if s.IsEvent {
		s.End = s.Start
	}
	if s.ExternalParentSpanID == s.ParentSpanID {
		s.ExternalParentSpanID = SpanID{}
	}
	return nil
}

// checkDate tells of a span whose start cannot be right. The span is kept, since
// the wrong clock may be ours.
func (c *pass) checkDate(s *SpanRecord) {
	const day = 24 * 60 * 60
	const year2020 = 50 * 365 * day
	if c.now < year2020 {
		return // our clock has not been set, or is a test's
	}
	plausible := func(seconds int64) bool { return year2020 <= seconds && seconds <= c.now+day }
	seconds := s.Start.Unix()
	var fault string
	switch {
	case plausible(seconds):
		return
	case seconds > c.now:
		fault = "it is more than a day ahead"
	case plausible(s.Start.UnixNano() / 1e3):
		fault = "it looks like milliseconds that were taken for nanoseconds"
	case plausible(s.Start.UnixNano() / 1e6):
		fault = "it looks like microseconds that were taken for nanoseconds"
	default:
		return
	}
	c.warn(s, "start %s: %s", s.Start.Format(time.RFC3339), fault)
}

// bounded returns list cut to maxListLen, and marks the cut on s.
func bounded[T any](c *pass, s *SpanRecord, what string, list []T) []T {
	switch {
	case len(list) == 0:
		return nil
	case len(list) <= maxListLen:
		return list
	}
	c.warn(s, "number of %s; the first %d are kept", what, maxListLen)
	s.Attributes = append(s.Attributes, Attr{"mcpd.cut_" + what, true})
	return list[:maxListLen]
}

// cleanHeader completes h. A record that has no id gets one from its content, so that
// sending it again adds nothing.
func (c *pass) cleanHeader(h *Header, record any, needsTrace bool) error {
	if h.TraceID.IsZero() && needsTrace {
		return errEmpty("trace_id")
	}
	if h.Time.IsZero() {
		h.Time = time.Now()
	}
	if err := checkTimes(&h.Time); err != nil {
		return err
	}
	c.cleanCorrelation(&h.Correlation)
	if h.ID == uuid.Nil {
		h.ID = c.deriveID(record)
	}
	return nil
}

// deriveID makes an id from a record's content. Equal records in one batch get
// different ids, since a counter may well go up twice within one tick of the clock.
func (c *pass) deriveID(record any) uuid.UUID {
	id := uuid.NewSHA1(uuid.NameSpaceOID, lenient.Marshal(record))
	if c.derived == nil {
		c.derived = map[uuid.UUID]int{}
	}
	c.derived[id]++
	if c.derived[id] > 1 {
		return uuid.NewSHA1(id, strconv.AppendInt(nil, int64(c.derived[id]), 10))
	}
	return id
}

func (c *pass) cleanLog(l *Log) error {
	if c.opts.NoPayloads { // the receiver marks the prompts that come as log events
		l.Attributes = slices.DeleteFunc(l.Attributes, func(a Attr) bool {
			return a.Key == "mcpd.input_messages" || a.Key == "mcpd.output_messages"
		})
	}
	l.Message = c.cleanText(l.Message)
	l.Attributes = c.cleanAttrs(l.Attributes)
	return c.cleanHeader(&l.Header, l, false)
}

func (c *pass) cleanMetric(m *Metric) error {
	if err := m.check(); err != nil {
		return err
	}
	c.cleanNames(&m.Name, &m.Unit)
	m.Attributes = c.cleanAttrs(m.Attributes)
	return c.cleanHeader(&m.Header, m, false)
}

func (c *pass) cleanScore(s *Score) error {
	if err := s.check(); err != nil {
		return err
	}
	c.cleanNames(&s.Scorer, &s.Label)
	s.Reason = c.cleanText(s.Reason)
	return c.cleanHeader(&s.Header, s, true)
}

func (c *pass) cleanFeedback(f *Feedback) error {
	if err := f.check(); err != nil {
		return err
	}
	f.Author = c.cleanID(HashUserID(c.opts.UserIDKey, f.Author))
	f.Text = c.cleanText(f.Text)
	return c.cleanHeader(&f.Header, f, true)
}

func (c *pass) cleanNote(n *Note) error {
	if err := n.check(); err != nil {
		return err
	}
	c.cleanNames(&n.Aspect)
	n.Text = c.cleanText(n.Text)
	return c.cleanHeader(&n.Header, n, true)
}

// checkTimes puts times in UTC, and refuses those that OpenTelemetry and the
// stores cannot hold: both count nanoseconds from 1970.
func checkTimes(times ...*time.Time) error {
	for _, t := range times {
		if sec := t.Unix(); !t.IsZero() && (sec < 0 || sec >= math.MaxInt64/int64(time.Second)) {
			return errors.New("time " + t.UTC().Format(time.RFC3339) + " is not between 1970 and 2262")
		}
		*t = t.UTC()
	}
	return nil
}
