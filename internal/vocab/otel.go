package vocab

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/lenient"
)

// A Span is an OpenTelemetry span, apart from any encoding. In all its
// attributes an array or a map is a [mcpd.RawJSON].
type Span struct {
	Origin Origin
	mcpd.Target
	Parent       mcpd.SpanID
	RemoteParent bool
	TraceState   string
	Name         string
	Kind         trace.SpanKind
	Start, End   time.Time
	Code         codes.Code
	Message      string
	Attrs        mcpd.Attrs
	// DroppedAttrs counts the attributes that the producer's limit cut off.
	DroppedAttrs int
	Events       []Event
	Links        []Link
}

// An Event is a span event.
type Event struct {
	Name  string     `json:"name"`
	Time  time.Time  `json:"time"`
	Attrs mcpd.Attrs `json:"attributes,omitempty"`
}

// A Link is a span link.
type Link struct {
	mcpd.Target
	Attrs mcpd.Attrs
}

// An Origin is a resource and an instrumentation scope. It is comparable.
type Origin struct {
	Scope, ScopeVersion string
	Correlation         mcpd.Correlation
	// rest holds the resource's other attributes.
	rest mcpd.RawJSON
}

// What OpenTelemetry has and a record has no field for is kept in its last
// attributes, in this order.
const (
	keySpanKind     = "otel.span_kind"
	keyTraceState   = "otel.trace_state"
	keyDropped      = "otel.dropped_attributes_count"
	keyEvents       = "otel.events"
	keyScopeVersion = "otel.scope.version"
	keyResource     = "otel.resource"
)

// keyUnnamed marks a resource whose service.name only repeats the project.
const keyUnnamed = "mcpd.unnamed_service"

// What a request says once goes on each of its records, so it has to be small.
const maxResource, maxShared = 16 << 10, 1 << 10

// Shared returns a name that many records will have, or its digest if it is too long.
func Shared(name string) string {
	if len(name) > maxShared {
		return mcpd.DigestID(name)
	}
	return name
}

// SetScope sets the instrumentation scope.
func (o *Origin) SetScope(name, version string) {
	o.Scope, o.ScopeVersion = Shared(name), Shared(version)
}

// ReadResource returns an origin that has no scope yet.
func ReadResource(resource mcpd.Attrs) (o Origin) {
	var rest mcpd.Attrs
	room, cut := maxResource, false
	for _, a := range resource {
		value := text(a.Value)
		switch field := correlationField(&o.Correlation, rules()[a.Key].fact); {
		case field != nil && *field == "":
			*field = Shared(value)
		case a.Key == keyUnnamed:
		case len(a.Key)+len(value) < room:
			rest, room = append(rest, a), room-len(a.Key)-len(value)-len(`"":"",`)
		default:
			cut = true
		}
	}
	put(&rest, "mcpd.cut_attributes", cut)
	if resource.Get(keyUnnamed) == true {
		o.Correlation.ServiceName = ""
	}
	if len(rest) > 0 {
		o.rest = mcpd.RawJSON(lenient.Marshal(rest))
	}
	return o
}

// Resource returns the resource's attributes.
func (o Origin) Resource() (attrs mcpd.Attrs) {
	c := &o.Correlation
	put(&attrs, "service.name", cmp.Or(c.ServiceName, c.Project))
	put(&attrs, keyUnnamed, c.ServiceName == "")
	put(&attrs, "service.version", c.ServiceVersion)
	put(&attrs, "deployment.environment.name", c.Environment)
	put(&attrs, "mcpd.project", c.Project)
	return append(attrs, objectAttrs(parse(string(o.rest)))...)
}

func correlationField(c *mcpd.Correlation, f fact) *string {
	if f < factSession || f > factServiceVersion {
		return nil
	}
	return [...]*string{
		&c.SessionID, &c.ThreadID, &c.UserID, &c.RequestID, &c.RunID,
		&c.Project, &c.Environment, &c.ServiceName, &c.ServiceVersion,
	}[f-factSession]
}

// Keep adds to a record's attributes what else o holds.
func (o *Origin) Keep(attrs mcpd.Attrs) mcpd.Attrs {
	put(&attrs, keyScopeVersion, o.ScopeVersion)
	put(&attrs, keyResource, o.rest)
	return attrs
}

// restoreOrigin is the inverse of [Origin.Keep]. It returns the other attributes.
func restoreOrigin(scope string, c *mcpd.Correlation, attrs mcpd.Attrs) (Origin, mcpd.Attrs) {
	o := Origin{Scope: scope, Correlation: mcpd.Correlation{
		Project: c.Project, Environment: c.Environment, ServiceName: c.ServiceName, ServiceVersion: c.ServiceVersion,
	}}
	o.rest = pop(&attrs, keyResource, func(j mcpd.RawJSON) bool { return len(j) > len("{}") && j[0] == '{' && modest(j) })
	o.ScopeVersion = pop(&attrs, keyScopeVersion, func(s string) bool { return s != "" })
	return o, attrs
}

// keep adds to a record's attributes what else s holds.
func (s *Span) keep(attrs mcpd.Attrs, kind mcpd.Kind, events []Event) mcpd.Attrs {
	if s.Kind != usualSpanKind(kind) && s.Kind != trace.SpanKindUnspecified {
		put(&attrs, keySpanKind, s.Kind.String())
	}
	put(&attrs, keyTraceState, s.TraceState)
	put(&attrs, keyDropped, int64(s.DroppedAttrs))
	if len(events) > 0 {
		put(&attrs, keyEvents, mcpd.RawJSON(lenient.Marshal(events)))
	}
	return s.Origin.Keep(attrs)
}

// restore is the inverse of keep. It returns the record's other attributes.
func (s *Span) restore(r *mcpd.SpanRecord) (attrs mcpd.Attrs) {
	s.Origin, attrs = restoreOrigin(r.Scope, &r.Correlation, r.Attributes)
	pop(&attrs, keyEvents, func(j mcpd.RawJSON) bool {
		var events []Event
		if modest(j) && json.Unmarshal([]byte(j), &events) == nil && !slices.ContainsFunc(events, func(e Event) bool { return e.Time.IsZero() }) {
			s.Events = events
		}
		return len(s.Events) > 0
	})
	s.DroppedAttrs = int(pop(&attrs, keyDropped, func(n int64) bool { return n > 0 && n < 1<<31 }))
	s.TraceState = pop(&attrs, keyTraceState, func(state string) bool { return state != "" })
	s.Kind = usualSpanKind(r.Kind)
	pop(&attrs, keySpanKind, func(name string) bool {
		for k := trace.SpanKindInternal; k <= trace.SpanKindConsumer; k++ {
			if k.String() == name && k != s.Kind {
				s.Kind = k
				return true
			}
		}
		return false
	})
	return attrs
}

// modest reports whether j has few enough members to become OTLP's maps, which
// take quadratic time to fill.
func modest(j mcpd.RawJSON) bool { return strings.Count(string(j), `":`) <= 4096 }

func usualSpanKind(kind mcpd.Kind) trace.SpanKind {
	if isCall(kind) {
		return trace.SpanKindClient
	}
	return trace.SpanKindInternal
}

func isCall(kind mcpd.Kind) bool {
	return kind == mcpd.KindModelInference || kind == mcpd.KindRAGEmbedding
}

// put adds an attribute unless its value is zero.
func put[T comparable](attrs *mcpd.Attrs, key string, value T) {
	var zero T
	if value != zero {
		*attrs = append(*attrs, mcpd.Attr{Key: key, Value: value})
	}
}

// pop removes and returns the last attribute, if it has this key and is fit.
func pop[T any](attrs *mcpd.Attrs, key string, fit func(T) bool) (zero T) {
	if n := len(*attrs) - 1; n >= 0 && (*attrs)[n].Key == key {
		if value, ok := (*attrs)[n].Value.(T); ok && fit(value) {
			*attrs = (*attrs)[:n]
			return value
		}
	}
	return zero
}
