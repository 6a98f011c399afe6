package provider

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/mcpd-go/mcpd/internal/tape"
	"github.com/mcpd-go/mcpd/provider/internal/frame"
)

// maxExcerpt bounds what is kept of a body that cannot be read, for its error.
const maxExcerpt = 2048

// A watchedBody reads a response over its caller's shoulder. It ends the call at
// the final event, EOF, Close or cancellation, whichever comes first.
type watchedBody struct {
	io.ReadCloser
	*call
	status    int
	errorType string // from a header

	mu         sync.Mutex // not held while the network is read
	ended      bool
	unwatch    func() bool
	splitter   frame.Splitter
	doc        tape.Doc
	sawEvent   bool
	understood bool          // an event was in the API's shape
	excerpt    []byte        // the start of the body, until it is understood
	zipped     *bytes.Buffer // the body so far, if the caller asked for gzip itself
	blind      bool          // the rest of the body cannot be followed
}

func (c *call) watch(resp *http.Response) {
	b := &watchedBody{ReadCloser: resp.Body, call: c, status: resp.StatusCode}
	b.splitter.Handle = b.event
	b.errorType, _, _ = strings.Cut(resp.Header.Get("X-Amzn-Errortype"), ":")
	c.span.SetAttr(attrStatus, int64(resp.StatusCode))
	if id := cmp.Or(resp.Header.Get("X-Request-Id"), resp.Header.Get("Request-Id"), resp.Header.Get("X-Amzn-Requestid")); id != "" {
		c.span.SetAttr(attrRequestID, id)
	}
	if c.provider == "bedrock" {
		bedrockHeaders(&c.reply, resp.Header)
	}
	switch encoding := strings.ToLower(resp.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		b.zipped = new(bytes.Buffer)
	default:
		b.giveUp(errors.New("the response has the content encoding " + encoding))
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	b.unwatch = context.AfterFunc(c.ctx, func() { b.stop(c.interruption(context.Cause(c.ctx))) })
	if resp.Body == nil || resp.Body == http.NoBody {
		b.finish(nil)
	} else {
		resp.Body = b
	}
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return n, err
	}
	b.write(p[:n])
	switch {
	case b.reply.final || err == io.EOF:
		b.finish(nil)
	case err != nil:
		b.finish(b.interruption(err))
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.stop(b.interruption(cmp.Or[error](context.Cause(b.ctx), closedEarly{})))
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop(why error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		b.finish(why)
	}
}

func (b *watchedBody) giveUp(why error) {
	b.blind, b.zipped = true, nil
	b.span.SetAttr(attrUnread, why.Error())
}

func (b *watchedBody) write(p []byte) {
	defer b.survive()
	switch {
	case b.blind:
	case b.zipped != nil:
		if b.zipped.Write(p); b.zipped.Len() > frame.MaxEvent {
			b.giveUp(frame.ErrTooLarge)
		}
	default:
		b.split(p)
	}
}

func (b *watchedBody) split(p []byte) {
	if err := b.splitter.Write(p); errors.Is(err, frame.ErrTooLarge) {
		b.giveUp(err)
	} else if err != nil {
		b.reply.failWith(&callError{kind: kindUnreadable, message: err.Error()})
		b.reply.final = true
	}
	if !b.understood {
		b.excerpt = append(b.excerpt, p[:min(len(p), maxExcerpt-len(b.excerpt))]...)
	}
}

// event reads one event, and reports whether it was a whole message.
func (b *watchedBody) event(e frame.Event) bool {
	r := &b.reply
	if r.final {
		return true
	}
	if string(e.Data) == "[DONE]" {
		r.final = b.understood
		return true
	}
	v := b.doc.Parse(string(e.Data))
	if wrapped := v.Get("bytes"); e.Name == "chunk" && wrapped.IsString() { // Bedrock's InvokeModel
		data, _ := base64.StdEncoding.DecodeString(wrapped.Text())
		v = b.doc.Parse(string(data))
	}
	b.sawEvent = true
	if !v.IsObject() {
		if e.Failed {
			r.failWith(&callError{kind: e.Name, message: string(e.Data)})
		}
		return false
	}

	// A compressed stream is read at its end, too late to time its chunks.
	r.inPieces = b.splitter.IsStream() || b.api.lines && (b.understood || !v.Get("done").Bool())
	r.streamed = r.inPieces && b.zipped == nil
	failed := e.Failed || b.refused() || isError(v.Get("error"))
	if failed {
		r.fail(v, cmp.Or(b.errorType, e.Name))
	}
	if b.api.event(r, e.Name, v) || failed {
		b.understood = true
		// Chat Completions streams go on after an error, and may yet give their usage.
		r.final = r.final || !b.splitter.IsStream() && (failed || !b.api.lines) || failed && !b.api.usageOptional
	}
	return true
}

func (b *watchedBody) refused() bool { return b.status >= http.StatusMultipleChoices }

// flush reads what was held back for the end of the body.
func (b *watchedBody) flush() {
	defer b.survive()
	if b.zipped != nil {
		// A body that is cut short or corrupt shows as such in what it yields.
		if z, err := gzip.NewReader(b.zipped); err == nil {
			text, _ := io.ReadAll(io.LimitReader(z, frame.MaxEvent+1))
			b.split(text)
		}
	}
	if !b.blind {
		b.splitter.Flush()
	}
}

// finish ends the call. The body stopped because of why, which is nil at its end.
func (b *watchedBody) finish(why error) {
	b.ended = true
	b.unwatch()
	b.flush()
	b.end(b.outcome(why))
	b.splitter, b.doc, b.zipped = frame.Splitter{}, tape.Doc{}, nil
}

func (b *watchedBody) outcome(why error) error {
	r := &b.reply
	switch {
	case b.refused():
		e := cmp.Or(r.err, &callError{kind: b.errorType, message: excerpt(b.excerpt)})
		e.status = b.status
		return e
	case r.err != nil:
		return r.err
	case r.final:
		return nil
	case b.blind && (why == nil || errors.Is(why, closedEarly{})):
		return nil
	case r.complete && (why == nil || errors.Is(why, context.Canceled)):
		return nil // the whole answer came, if not all that follows it
	case why != nil && (!errors.Is(why, closedEarly{}) || !b.foreign()):
		return why
	case b.understood:
		return &callError{kind: kindCutShort, message: "the stream ended before its final event"}
	}
	text := excerpt(b.excerpt)
	if text == "" {
		return &callError{kind: kindUnreadable, message: "the response is empty"}
	}
	b.span.SetOutput(b.secrets.mask(text)) // not in the error, since it may be content
	return &callError{kind: kindUnreadable, message: "the response could not be read as " + b.api.name}
}

// foreign reports whether the body so far is no model's answer, such as a proxy's
// page. A caller that closes it has not cancelled anything.
func (b *watchedBody) foreign() bool {
	return !b.understood && (b.sawEvent || bytes.HasPrefix(bytes.TrimSpace(b.excerpt), []byte("<")))
}

// excerpt is the start of a body as text. It is cut between words, so that no
// part of a secret gets past the redactor.
func excerpt(body []byte) string {
	text := string(body)
	if len(text) >= maxExcerpt {
		text = text[:strings.LastIndexAny(text, " \n<,")+1] + "…"
	}
	return strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD")
}
