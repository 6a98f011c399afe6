package viewer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/redact"
	"github.com/mcpd-go/mcpd/store"
)

// A route is a path below the mount point, in which * stands for one segment.
type route struct {
	method, path string
	serve        func(*handler, *exchange) error
}

// routes are tried in order against the end of a path, so that the prefix need
// not be known. Of two that can both match, the more specific comes first.
func routes() []route {
	const get, post = http.MethodGet, http.MethodPost
	return []route{
		{get, "api/traces/*/spans/*", (*handler).getSpan},
		{post, "api/traces/*/feedback", (*handler).postFeedback},
		{get, "api/traces", (*handler).getTraces},
		{get, "api/questions", (*handler).getQuestions},
		{get, "api/sessions/stats", (*handler).getSessionStats},
		{get, "api/sessions", (*handler).getSessions},
		{get, "api/session", (*handler).getSession},
		{get, "api/stats", (*handler).getStats},
		{get, "api/recorder", (*handler).getRecorder},
		{get, "", (*handler).runsPage},
		{get, "sessions", (*handler).sessionsPage},
		{get, "session", (*handler).sessionPage},
		{get, "overview", (*handler).overviewPage},
		{get, "api/traces/*", (*handler).getTrace},
		{post, "traces/*/feedback", (*handler).feedbackForm},
		{get, "traces/*", (*handler).runPage},
		{get, "assets/*", (*handler).asset},
	}
}

// match returns the segments that stand for the route's stars.
func (r *route) match(segments []string) (args []string, ok bool) {
	want := strings.Split(r.path, "/")
	if len(segments) < len(want) {
		return nil, false
	}
	for i, got := range segments[len(segments)-len(want):] {
		if want[i] == "*" {
			args = append(args, got)
		} else if want[i] != got {
			return nil, false
		}
	}
	return args, true
}

// An exchange is a request that has found its route, and the way to answer it.
type exchange struct {
	*http.Request
	w     http.ResponseWriter
	route string
	args  []string
	query url.Values
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.admit(w, r) {
		return
	}
	asked, rest := r.URL.Path, r.URL.Path
	if u, err := url.ParseRequestURI(r.RequestURI); err == nil {
		asked = u.Path
	}
	if i := strings.IndexByte(r.Pattern, '/'); i >= 0 && asked == rest {
		// A ServeMux tells its prefix, which may itself look like a route: /api/.
		rest = strings.TrimPrefix(rest, r.Pattern[i:])
	}
	if rest == "" && asked != "" && !strings.HasSuffix(asked, "/") {
		// Relative links need the slash.
		redirect(w, (&url.URL{Path: "./" + path.Base(asked) + "/", RawQuery: r.URL.RawQuery}).String())
		return
	}
	segments := strings.Split(rest, "/")
	for _, route := range routes() {
		if args, ok := route.match(segments); ok {
			x := &exchange{Request: r, w: w, route: route.path, args: args}
			if err := h.serve(x, &route); err != nil {
				x.fail(err)
			}
			return
		}
	}
	http.Error(w, "The mcpd viewer has no such page. The address of its first page ends in a slash.", http.StatusNotFound)
}

func (h *handler) serve(x *exchange, r *route) (err error) {
	if x.Method != r.method && (x.Method != http.MethodHead || r.method != http.MethodGet) {
		x.w.Header().Set("Allow", r.method)
		return statusError{http.StatusMethodNotAllowed, "this address takes only " + r.method}
	}
	// URL.Query would drop a filter that it cannot read, and so widen the list.
	if x.query, err = url.ParseQuery(x.URL.RawQuery); err != nil {
		return invalid("query: %v", err)
	}
	return r.serve(h, x)
}

// redirect keeps a location relative. http.Redirect would resolve it against a
// path from which the prefix may have been stripped.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

// root is the way from the page to the mount point.
func (x *exchange) root() string {
	return cmp.Or(strings.Repeat("../", strings.Count(x.route, "/")), "./")
}

// only refuses any parameter but those named.
func (x *exchange) only(names ...string) error {
	for _, name := range slices.Sorted(maps.Keys(x.query)) {
		if !slices.Contains(names, name) {
			return invalid("parameter %.80q: want one of %v", name, names)
		}
	}
	return nil
}

// choice returns a parameter that must be absent or one of the choices.
func (x *exchange) choice(name string, choices ...string) (string, error) {
	value := x.query.Get(name)
	if value != "" && !slices.Contains(choices, value) {
		return "", invalid("%s %.80q: want one of %s", name, value, strings.Join(choices, ", "))
	}
	return value, nil
}

// optional parses a parameter, if it is there.
func optional[T any](values url.Values, name string, parse func(string) (T, error)) (v T, err error) {
	if text := values.Get(name); text != "" {
		if v, err = parse(text); err != nil {
			err = invalid("%s %.80q: %v", name, text, err)
		}
	}
	return v, err
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w %s", mcpd.ErrInvalid, fmt.Sprintf(format, args...))
}

type statusError struct {
	status  int
	message string
}

func (e statusError) Error() string { return e.message }

func statusOf(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	switch {
	case errors.Is(err, mcpd.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, store.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, mcpd.ErrBusy), errors.Is(err, mcpd.ErrClosed), errors.Is(err, store.ErrClosed), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

var redactor = sync.OnceValue(func() *redact.Redactor {
	r, _ := redact.New(nil) // the defaults are valid
	return r
})

// fail answers with an error, in JSON or as a page. An error may quote the
// request, and callers log errors, so it is redacted.
func (x *exchange) fail(err error) {
	status, message := statusOf(err), redactor().Text(err.Error())
	if strings.HasPrefix(x.route, "api/") {
		err = x.json(status, map[string]string{"error": message})
	} else {
		err = x.render(status, "error", struct {
			frame
			Message string
		}{x.frame(http.StatusText(status), ""), message})
	}
	if err != nil {
		http.Error(x.w, err.Error(), http.StatusInternalServerError)
	}
}
