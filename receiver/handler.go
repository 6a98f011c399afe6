// Package receiver takes OpenTelemetry data into a recorder: over OTLP/HTTP with
// [Handler], from the OpenTelemetry SDK of the same process with [SpanProcessor],
// and from files with [Import].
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
	"github.com/mcpd-go/mcpd/internal/vocab"
)

// Options configures [Handler] and [SpanProcessor]. Each zero field means its default.
type Options struct {
	// MaxBodySize bounds a request in bytes, before and after gunzip. The limits on
	// its counts, and on all requests at once, grow with it. The default is 64 MiB.
	MaxBodySize int
	// Keep, if set, chooses the spans that a SpanProcessor records, by the names of
	// their instrumentation scope and their own.
	Keep func(scope, name string) bool
}

const (
	defaultBodySize = 64 << 20
	// The bodies in hand may add up to so many of the largest.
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
	h := &handler{rec: rec, maxBody: defaultBodySize}
	if o != nil && o.MaxBodySize > 0 {
		h.maxBody = o.MaxBodySize
	}
	return h
}

type handler struct {
	rec     *mcpd.Recorder
	maxBody int
	inHand  atomic.Int64
	buffers sync.Pool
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
	if w.Header().Set("Content-Type", typeProtobuf); isJSON {
		w.Header().Set("Content-Type", typeJSON)
	}
	i := slices.IndexFunc(signals(), func(s *signal) bool { return strings.HasSuffix(r.URL.Path, "/v1/"+s.name) })
	var result outcome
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
		result, err = h.receive(w, r, signals()[i], isJSON)
	}
	if err != nil {
		writeError(w, err, isJSON)
	} else {
		_, _ = w.Write(result.response(signals()[i], isJSON)) // the client will send it again
	}
}

func (h *handler) receive(w http.ResponseWriter, r *http.Request, sig *signal, isJSON bool) (outcome, error) {
	buf, _ := h.buffers.Get().(*[]byte)
	if buf == nil {
		buf = new([]byte)
	}
	defer func() {
		h.inHand.Add(-int64(len(*buf)))
		if *buf = (*buf)[:0]; cap(*buf) <= 8<<20 {
			h.buffers.Put(buf)
		}
	}()
	if err := h.readBody(w, r, buf); err != nil {
		return outcome{}, err
	}
	result, err := sig.decode(*buf, isJSON, limitsFor(h.maxBody))
	if err != nil {
		return result, err
	}
	sent := result.batch.Len()
	err = h.rec.Ingest(r.Context(), permitted(h.rec, result.batch))
	if refused, ok := errors.AsType[*mcpd.RefusedError](err); ok {
		sent -= len(refused.Refusals)
		result.reject(len(refused.Refusals), err)
	} else if err != nil {
		return result, ingestError(err)
	}
	if sent == 0 && result.rejected > 0 {
		return result, result.cause
	}
	return result, nil
}

// permitted returns b, changed in place to hold no more than rec is meant to keep.
func permitted(rec *mcpd.Recorder, b mcpd.Batch) mcpd.Batch {
	if !rec.KeepsPayloads() {
		vocab.DropContent(&b)
	}
	return b
}

// ingestError says nothing of the sinks, which are no business of the client's.
func ingestError(err error) error {
	for _, passing := range []error{mcpd.ErrBusy, mcpd.ErrClosed, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, passing) {
			return refuse(http.StatusServiceUnavailable, "not kept yet: %w", passing)
		}
	}
	return refuse(http.StatusInternalServerError, "a sink refused some of the records for good; the server's log says why")
}

// readBody counts what it adds to buf in h.inHand.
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
		if inHand := h.inHand.Add(int64(n)); len(*buf) > h.maxBody {
			return tooLarge
		} else if inHand/bodiesAtOnce > int64(h.maxBody) {
			return refuse(http.StatusServiceUnavailable, "too many requests are in hand")
		}
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return refuse(http.StatusRequestTimeout, "the body took longer than %v", readTimeout)
	} else if !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading the body: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return nil
}

// response returns the Export…ServiceResponse, which is empty on full success.
func (o *outcome) response(sig *signal, isJSON bool) []byte {
	switch {
	case o.rejected == 0 && isJSON:
		return []byte("{}")
	case o.rejected == 0:
		return nil
	case isJSON:
		return fmt.Appendf(nil, `{"partialSuccess":{%q:"%d","errorMessage":%s}}`, sig.rejectedKey, o.rejected, gjson.AppendJSONString(nil, o.cause.Error()))
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), numberAndText(o.rejected, o.cause.Error()))
}

// numberAndText encodes a partial success or a google.rpc.Status, which have one layout.
func numberAndText(n int, text string) []byte {
	buf := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(n))
	return protowire.AppendString(protowire.AppendTag(buf, 2, protowire.BytesType), strings.ToValidUTF8(text, "?"))
}

func writeError(w http.ResponseWriter, err error, isJSON bool) {
	const invalidArgument, internal, unavailable = 3, 13, 14 // google.rpc.Code
	refusal, _ := errors.AsType[statusError](err)
	status, code := cmp.Or(refusal.status, http.StatusBadRequest), invalidArgument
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
