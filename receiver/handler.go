// Package receiver takes OpenTelemetry data into a recorder: over OTLP/HTTP with
// [Handler], from the OpenTelemetry SDK of the same process with [SpanProcessor]
// and [LogProcessor], and from files with [Import].
//
// It reads the GenAI conventions and the names of OpenInference, Langfuse,
// LangSmith, Traceloop, the Vercel AI SDK, Mastra, Genkit and others. What it
// does not map stays in the record's attributes. Everything passes the recorder's
// pipeline, so it is redacted and priced like any other record.
package receiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mcpd-go/mcpd"
)

// Options configures [Handler], [SpanProcessor] and [LogProcessor]. Each zero field
// means its default.
type Options struct {
	// MaxBodySize bounds a request in bytes, before and after gunzip. The limits on
	// its counts, and on all requests at once, grow with it. The default is 64 MiB.
	MaxBodySize int
	// Keep, if set, chooses what a processor records, by the name of the
	// instrumentation scope and that of the span or the event.
	Keep func(scope, name string) bool
	// Labels lists the keys that become a span's labels. Each is looked for in the
	// span's attributes, in vendors' metadata and in the resource. An attribute
	// mcpd.label.KEY is a label without being listed.
	Labels []string
}

const (
	defaultBodySize = 64 << 20
	// The bodies being read or ingested may add up to so many of the largest.
	bodiesAtOnce = 2
	readTimeout  = time.Minute

	typeProtobuf = "application/x-protobuf"
	typeJSON     = "application/json"
)

// Handler returns an OTLP/HTTP endpoint that feeds rec. It serves POST on any
// path that ends in /v1/traces, /v1/logs or /v1/metrics, and answers 200 only
// once every sink has kept the data. A request that is sent again adds nothing.
//
// A browser will not let another site post to it, since it insists on OTLP's
// content types and answers no preflight. It checks no credentials.
func Handler(rec *mcpd.Recorder, o *Options) http.Handler {
	o = cmp.Or(o, new(Options))
	h := &handler{rec: rec, maxBody: defaultBodySize, labelKeys: slices.Clone(o.Labels)}
	if o.MaxBodySize > 0 {
		h.maxBody = o.MaxBodySize
	}
	return h
}

type handler struct {
	rec       *mcpd.Recorder
	maxBody   int
	labelKeys []string
	// inFlight counts the bytes of all bodies that are being read or ingested.
	inFlight atomic.Int64
	buffers  sync.Pool
}

// A statusError is a refusal with its HTTP status.
type statusError struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	contentType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	isJSON := contentType != typeProtobuf
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Type", typeProtobuf)
	if isJSON {
		w.Header().Set("Content-Type", typeJSON)
	}
	i := slices.IndexFunc(signals(), func(s *signal) bool { return strings.HasSuffix(r.URL.Path, "/v1/"+s.name) })
	d := newDecoder(h.labelKeys, h.maxBody)
	var err error
	switch {
	case i < 0:
		err = refuse(http.StatusNotFound, "the path must end in /v1/traces, /v1/logs or /v1/metrics")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		err = refuse(http.StatusMethodNotAllowed, "the method must be POST")
	case isJSON && contentType != typeJSON:
		err = refuse(http.StatusUnsupportedMediaType, "Content-Type must be %s or %s", typeProtobuf, typeJSON)
	default:
		err = h.receive(w, r, d, signals()[i], isJSON)
	}
	if err != nil {
		writeError(w, err, isJSON)
		return
	}
	_, _ = w.Write(response(d, signals()[i], isJSON)) // the client will send it again
}

// receive reads a request into d and ingests it. It returns nil if any record was
// kept, or none was sent.
func (h *handler) receive(w http.ResponseWriter, r *http.Request, d *decoder, s *signal, isJSON bool) error {
	body, _ := h.buffers.Get().(*[]byte)
	if body == nil {
		body = new([]byte)
	}
	defer h.release(body)
	if err := h.readBody(w, r, body); err != nil {
		return err
	}
	decode := d.protoRequest
	if isJSON {
		decode = d.jsonRequest
	}
	if err := decode(s, *body); err != nil {
		return err
	}

	kept := d.batch.Len()
	err := ingest(r.Context(), h.rec, d.batch)
	if refused, ok := errors.AsType[*mcpd.RefusedError](err); ok {
		kept -= len(refused.Refusals)
		d.reject(len(refused.Refusals), err)
	} else if err != nil {
		return ingestError(err)
	}
	if kept == 0 {
		return d.cause
	}
	return nil
}

// release gives a body's room back. A large buffer is left to the collector.
func (h *handler) release(body *[]byte) {
	const maxPooled = 8 << 20
	h.inFlight.Add(-int64(len(*body)))
	if cap(*body) <= maxPooled {
		*body = (*body)[:0]
		h.buffers.Put(body)
	}
}

// ingestError says nothing of the sinks, which are no business of the client's.
func ingestError(err error) error {
	for _, temporary := range []error{mcpd.ErrBusy, mcpd.ErrClosed, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, temporary) {
			return refuse(http.StatusServiceUnavailable, "not kept yet: %w", temporary)
		}
	}
	return refuse(http.StatusInternalServerError, "a sink refused some of the records for good; the server's log says why")
}

// readBody counts what it adds to buf in h.inFlight.
func (h *handler) readBody(w http.ResponseWriter, r *http.Request, buf *[]byte) error {
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", h.maxBody)
	if r.ContentLength > int64(h.maxBody) {
		return tooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout)) // not every writer can

	var body io.Reader = http.MaxBytesReader(w, r.Body, int64(h.maxBody))
	var err error
	switch strings.ToLower(r.Header.Get("Content-Encoding")) {
	case "", "identity":
	case "gzip":
		body, err = gzip.NewReader(body)
	default:
		return refuse(http.StatusUnsupportedMediaType, "Content-Encoding must be gzip, or absent")
	}
	for err == nil {
		if len(*buf) == cap(*buf) {
			*buf = slices.Grow(*buf, min(max(len(*buf), 32<<10), h.maxBody+1-len(*buf)))
		}
		var n int
		n, err = body.Read((*buf)[len(*buf):cap(*buf)])
		*buf = (*buf)[:len(*buf)+n]
		inFlight := h.inFlight.Add(int64(n))
		if len(*buf) > h.maxBody {
			return tooLarge
		}
		if inFlight/bodiesAtOnce > int64(h.maxBody) {
			return refuse(http.StatusServiceUnavailable, "too many requests are under way")
		}
	}
	_, cutOff := errors.AsType[*http.MaxBytesError](err)
	switch {
	case cutOff:
		return tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "the body took longer than %v", readTimeout)
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("reading the body: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return nil
}

// response returns the Export…ServiceResponse, which is empty on full success.
func response(d *decoder, s *signal, isJSON bool) []byte {
	switch {
	case d.rejected == 0 && isJSON:
		return []byte("{}")
	case d.rejected == 0:
		return nil
	case isJSON:
		return fmt.Appendf(nil, `{"partialSuccess":{%q:"%d","errorMessage":%s}}`, s.rejectedKey, d.rejected, gjson.AppendJSONString(nil, d.cause.Error()))
	}
	partialSuccess := numberAndText(d.rejected, d.cause.Error())
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), partialSuccess)
}

// numberAndText encodes a partial success or a google.rpc.Status, which have one layout.
func numberAndText(n int, text string) []byte {
	buf := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(n))
	return protowire.AppendString(protowire.AppendTag(buf, 2, protowire.BytesType), strings.ToValidUTF8(text, "?"))
}

func writeError(w http.ResponseWriter, err error, isJSON bool) {
	const invalidArgument, internal, unavailable = 3, 13, 14 // google.rpc.Code
	refusal, _ := errors.AsType[statusError](err)
	status := cmp.Or(refusal.status, http.StatusBadRequest)
	code := invalidArgument
	switch status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
		code = unavailable
	case http.StatusInternalServerError:
		code = internal
	}
	body := numberAndText(code, err.Error())
	if isJSON {
		body = fmt.Appendf(nil, `{"code":%d,"message":%s}`, code, gjson.AppendJSONString(nil, err.Error()))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // nobody is left to tell
}
