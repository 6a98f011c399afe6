package provider

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// The types of error that are ours rather than a provider's.
const (
	kindUnreadable = "unreadable_response"
	kindCutShort   = "incomplete_stream"
)

// A callError is for the span only. The caller gets the response as it came.
type callError struct {
	status        int
	kind, message string
	cancelled     bool
}

func (e *callError) Error() string {
	if e.status == 0 {
		return e.message
	}
	text := strings.TrimSpace(fmt.Sprint(e.status, " ", http.StatusText(e.status)))
	if e.kind != "" {
		text += " (" + e.kind + ")"
	}
	return strings.TrimSuffix(text+": "+e.message, ": ")
}

func (e *callError) ErrorType() string {
	if e.status != 0 {
		return strconv.Itoa(e.status)
	}
	return cmp.Or(e.kind, "error")
}

func (e *callError) Is(target error) bool { return e.cancelled && target == context.Canceled }

type closedEarly struct{}

func (closedEarly) Error() string     { return "the response was closed before its end" }
func (closedEarly) ErrorType() string { return "closed" }
func (closedEarly) Unwrap() error     { return context.Canceled }

// isError tells an error from the null, false, "" or {} that some hosts send
// beside a good answer.
func isError(v tape.Value) bool {
	return v.Text() != "" || v.Str("message") != "" || v.Get("code").Count() != 0 || v.Str("code") != "" || v.Str("type") != ""
}

// fail records the error in v, which is an error or holds one, in any API's form.
func (r *reply) fail(v tape.Value, kind string) {
	e := v.Get("error").Or(v)
	// A validation error quotes the prompt beside each complaint.
	var complaints []string
	for d := range e.Get("message").Or(e).Get("detail").Items() {
		if d.Str("msg") != "" {
			complaints = append(complaints, strings.TrimSpace(d.Get("loc").Raw()+" "+d.Str("msg")))
		}
	}
	r.failWith(&callError{
		kind:    strings.Clone(cmp.Or(e.Str("status"), e.Str("code"), e.Str("type"), kind)),
		message: strings.Clone(cmp.Or(e.Text(), e.Str("message"), e.Str("Message"), e.Str("detail"), strings.Join(complaints, "; "), e.Raw())),
	})
}

func (r *reply) failWith(e *callError) { r.err = cmp.Or(r.err, e) }

// An attempt is equal for a request and its retries.
type attempt struct {
	parent           mcpd.Target
	host, path, body string
}

// failures remembers the latest failed calls, so that their retries can be linked
// to them. SDKs mark a retry in different ways or not at all.
type failures struct {
	mu     sync.Mutex
	seed   maphash.Seed
	recent map[uint64]failure
}

type failure struct {
	span mcpd.Target
	at   time.Time
}

const (
	maxFailures = 4096
	retryWindow = 5 * time.Minute
)

func (f *failures) add(a attempt, span mcpd.Target) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recent == nil {
		f.seed, f.recent = maphash.MakeSeed(), map[uint64]failure{}
	}
	if len(f.recent) >= maxFailures {
		for key := range f.recent {
			delete(f.recent, key)
			break
		}
	}
	f.recent[maphash.Comparable(f.seed, a)] = failure{span, time.Now()}
}

// take returns the failed call that a repeats, or zero.
func (f *failures) take(a attempt) mcpd.Target {
	f.mu.Lock()
	seed, none := f.seed, len(f.recent) == 0
	f.mu.Unlock()
	if none {
		return mcpd.Target{}
	}
	key := maphash.Comparable(seed, a) // not under the lock: the body may be large

	f.mu.Lock()
	defer f.mu.Unlock()
	failed := f.recent[key]
	delete(f.recent, key)
	if time.Since(failed.at) > retryWindow {
		return mcpd.Target{}
	}
	return failed.span
}
