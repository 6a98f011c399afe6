package exporter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/term"
)

// OTLPOptions configures [OTLP]. What it leaves zero comes from the standard
// OTEL_EXPORTER_OTLP_* variables: ENDPOINT, HEADERS, PROTOCOL, COMPRESSION, TIMEOUT,
// CERTIFICATE, CLIENT_CERTIFICATE and CLIENT_KEY, each also for one signal.
type OTLPOptions struct {
	Options
	// Endpoint is the URL to which /v1/traces, /v1/logs and /v1/metrics are added.
	// The default is http://localhost:4318.
	Endpoint string
	// Headers are added to those of the environment.
	Headers map[string]string
	// Client replaces the sink's own, and the certificates of the environment.
	Client *http.Client
}

const (
	// requestSize is about how large a request gets before gzip.
	requestSize  = 2 << 20
	maxAttempts  = 5
	firstBackoff = 100 * time.Millisecond
	// maxRetryAfter keeps one odd answer from stopping the export for good.
	maxRetryAfter = 5 * time.Minute
)

// OTLP returns a sink that posts to an OTLP/HTTP endpoint, in gzipped protobuf
// by default. It tries again where the protocol says to, honours Retry-After, and
// halves a request that the server finds too large. What the server has taken is
// not sent again, and what it refuses is reported as a [*mcpd.LossError].
func OTLP(o *OTLPOptions) (mcpd.Sink, error) {
	o = cmp.Or(o, new(OTLPOptions))
	t, err := newTranslator(&o.Options)
	if err != nil {
		return nil, err
	}
	s := &otlpSink{translator: t, maxBytes: requestSize}
	for r := range routeCount {
		if s.destinations[r], err = newDestination(o, r); err != nil {
			return nil, fmt.Errorf("exporter: %w setting: %w", mcpd.ErrInvalid, err)
		}
		// Where only traces have an address, nothing is listening on the default one.
		t.carried[r] = t.carried[r] || s.destinations[r].isDefault && !s.destinations[routeTraces].isDefault
	}
	return s, nil
}

type otlpSink struct {
	*translator
	destinations [routeCount]destination

	mu        sync.Mutex
	progress  progress
	maxBytes  int       // shrinks when the server finds a request too large
	notBefore time.Time // from Retry-After
	zipper    *gzip.Writer
}

func (s *otlpSink) Write(ctx context.Context, b mcpd.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r, records := range s.sort(b) {
		for chunk := range chunks(s.progress.unsettled(records), s.maxBytes) {
			if err := s.send(ctx, route(r), chunk); err != nil {
				return s.progress.interrupt(err)
			}
		}
	}
	return s.progress.finish(b)
}

// send settles b, unless it returns an error.
func (s *otlpSink) send(ctx context.Context, r route, b mcpd.Batch) error {
	d := &s.destinations[r]
	body, err := s.encode(r, &b, d.asJSON)
	if err != nil {
		s.progress.settle(b, mcpd.LossError{Records: b.Len(), Err: err})
		return nil
	}
	a, err := s.deliver(ctx, d, body)
	switch tooLarge := a.status == http.StatusRequestEntityTooLarge; {
	case err != nil:
		return err
	case tooLarge && b.Len() > 1:
		s.maxBytes = max(min(s.maxBytes, b.Size()/2), 64<<10)
		head, tail := b.Split(b.Len() / 2)
		if err := s.send(ctx, r, head); err != nil {
			return err
		}
		return s.send(ctx, r, tail)
	case tooLarge && len(b.Spans) == 1 && b.Spans[0].HasPayload():
		bare := b.Spans[0]
		bare.Input, bare.Output, bare.Tools, bare.PayloadLost = mcpd.Payload{}, mcpd.Payload{}, nil, true
		if err = s.send(ctx, r, mcpd.Batch{Spans: []mcpd.SpanRecord{bare}}); err == nil {
			s.progress.settle(mcpd.Batch{}, mcpd.LossError{Payloads: 1, Err: a.err(d)})
		}
		return err
	case a.status/100 != 2 || a.isPage:
		a.rejected = b.Len()
	}
	s.progress.settle(b, mcpd.LossError{Records: min(a.rejected, b.Len()), Err: a.err(d)})
	return nil
}

// deliver posts body until the answer is final.
func (s *otlpSink) deliver(ctx context.Context, d *destination, body []byte) (a answer, err error) {
	if d.gzip {
		body = s.zip(body)
	}
	for attempt, backoff := 1, firstBackoff; ; attempt, backoff = attempt+1, 2*backoff {
		if wait := time.Until(s.notBefore); wait > 0 {
			select {
			case <-ctx.Done():
				return a, errors.Join(err, ctx.Err())
			case <-time.After(wait):
			}
		}
		switch a, err = d.post(ctx, body); a.status {
		case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			err = a.err(d)
		}
		if err == nil || ctx.Err() != nil {
			return a, err
		}
		s.notBefore = time.Now().Add(max(a.retryAfter, backoff/2+rand.N(backoff/2)))
		if attempt == maxAttempts {
			return a, err
		}
	}
}

func (s *otlpSink) zip(body []byte) []byte {
	var zipped bytes.Buffer
	if s.zipper == nil {
		s.zipper = gzip.NewWriter(nil)
	}
	s.zipper.Reset(&zipped)
	_, _ = s.zipper.Write(body) // a buffer does not fail
	_ = s.zipper.Close()
	return zipped.Bytes()
}

// An answer is what a server made of a request.
type answer struct {
	status     int
	retryAfter time.Duration
	rejected   int
	message    string
	// isPage marks HTML, which a wrong address often answers with 200.
	isPage bool
}

// err names the host and the path only: the rest of a URL may hold credentials.
func (a *answer) err(d *destination) error {
	message := a.message
	if a.isPage {
		message = "a web page, not OTLP"
	}
	return fmt.Errorf("%s%s answered %d: %s", d.url.Host, d.url.Path, a.status, term.Clean(shorten(cmp.Or(message, http.StatusText(a.status)))))
}

func (d *destination) post(ctx context.Context, body []byte) (a answer, err error) {
	if d.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.timeout)
		defer cancel()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url.String(), bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	req.Header = d.header.Clone()
	if req.Header.Set("Content-Type", "application/x-protobuf"); d.asJSON {
		req.Header.Set("Content-Type", "application/json")
	}
	if d.gzip {
		req.Header.Set("Content-Encoding", "gzip")
	}
	resp, err := d.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return a, fmt.Errorf("posting to %s: %w", d.url.Host, withURL.Err)
	} else if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status stands without it
	return readAnswer(resp, reply), nil
}

func readAnswer(resp *http.Response, body []byte) answer {
	a := answer{status: resp.StatusCode}
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		a.retryAfter = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		a.retryAfter = time.Until(date)
	}
	a.retryAfter = min(a.retryAfter, maxRetryAfter)

	switch contentType := resp.Header.Get("Content-Type"); {
	case strings.Contains(contentType, "protobuf") && a.status/100 == 2:
		_, partial := numberAndBytes(body, 1)
		rejected, message := numberAndBytes(partial, 2)
		a.rejected, a.message = rejected, string(message)
	case strings.Contains(contentType, "protobuf"):
		_, message := numberAndBytes(body, 2)
		a.message = string(message)
	case strings.Contains(contentType, "html"):
		a.isPage = bytes.HasPrefix(bytes.TrimSpace(body), []byte("<"))
	default:
		a.message = string(body)
		if partial := gjson.GetBytes(body, "partialSuccess"); partial.Exists() {
			a.rejected, a.message = int(max(0, min(partial.Get("rejected*").Int(), 1<<30))), partial.Get("errorMessage").Str
		}
	}
	return a
}

// numberAndBytes reads the number in a protobuf message, and one field of bytes.
func numberAndBytes(message []byte, field protowire.Number) (number int, content []byte) {
	for {
		num, typ, n := protowire.ConsumeField(message)
		if n < 0 {
			return number, content
		}
		if value := message[protowire.SizeTag(num):n]; typ == protowire.VarintType {
			v, _ := protowire.ConsumeVarint(value)
			number = int(min(v, 1<<30))
		} else if typ == protowire.BytesType && num == field {
			content, _ = protowire.ConsumeBytes(value)
		}
		message = message[n:]
	}
}
