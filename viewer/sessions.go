package viewer

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd/store"
)

// sessionState is the parameter for a session's state; state is that of a run.
const sessionState = "session_state"

func sessionOptions(r *request) *store.SessionOptions {
	return &store.SessionOptions{State: store.SessionState(r.query.Get(sessionState))}
}

type sessionsPage struct {
	list
	Sessions []sessionRow
	Rates    *store.SessionStats
}

type sessionRow struct {
	store.Session
	// Gone says that the session has been deleted since it was listed.
	Gone bool
}

// Key names the row for the page's script.
func (s sessionRow) Key() string { return url.Values{"p": {s.Project}, "s": {s.ID}}.Encode() }

func (h *handler) sessionsPage(r *request) error {
	l, err := h.readList(r, "Sessions", "sessions", sessionState)
	if err != nil {
		return err
	}
	p := &sessionsPage{list: l}
	switch p.part {
	case partNew:
		return h.newSessions(r, p.query)
	case partRows:
		if err := h.lookUpSessions(r.Context(), p); err != nil {
			return err
		}
		return r.render(http.StatusOK, "session-rows-part", p)
	}

	redirected, err := h.redirectToMatches(r, p.filterForm)
	if redirected || err != nil {
		return err
	}
	var found store.Page[store.Session]
	queries := newQueries(r.Context())
	queries.start(func(ctx context.Context) (err error) {
		found, err = store.Sessions(ctx, h.store, p.query, sessionOptions(r))
		return err
	})
	queries.start(func(ctx context.Context) (err error) {
		// The rates of the sessions in one state would say nothing.
		p.Rates, err = store.SessionStatistics(ctx, h.store, p.query, nil)
		return err
	})
	if err := queries.wait(); err != nil {
		return err
	}

	var lastStart time.Time
	for _, s := range found.Items {
		p.Sessions = append(p.Sessions, sessionRow{Session: s})
		lastStart = s.Start
	}
	p.Next = found.Next
	if lastStart.IsZero() && p.Rates.Sessions+p.Rates.RunsWithoutSession > 0 {
		lastStart = p.now // the store is not empty, so it must not be searched whole
	}
	p.offerNew(lastStart)
	p.Views = []option{p.Option("All", sessionState, "")}
	for _, state := range store.SessionStates() {
		label := strings.ToUpper(string(state[:1])) + string(state[1:])
		p.Views = append(p.Views, p.Option(label, sessionState, string(state)))
	}
	return r.render(http.StatusOK, "sessions", p)
}

// lookUpSessions adds a row for each of the page's keys.
func (h *handler) lookUpSessions(ctx context.Context, p *sessionsPage) error {
	for _, text := range p.keys {
		key, err := url.ParseQuery(text)
		if err != nil || key.Get("s") == "" {
			return invalid("row %.80q: it is not from this list", text)
		}
		row := sessionRow{Session: store.Session{Project: key.Get("p"), ID: key.Get("s")}, Gone: true}
		found, err := store.Sessions(ctx, h.store, store.Query{Project: row.Project, SessionID: row.ID}, nil)
		if err != nil {
			return err
		}
		for _, s := range found.Items {
			if s.Project == row.Project && s.ID == row.ID {
				row = sessionRow{Session: s}
			}
		}
		p.Sessions = append(p.Sessions, row)
	}
	return nil
}

func (h *handler) newSessions(r *request, q store.Query) error {
	found, err := store.Sessions(r.Context(), h.store, q, sessionOptions(r))
	keys := []string{}
	for _, s := range found.Items {
		if !s.Start.Before(q.Since) { // an old session with a new turn is not new
			keys = append(keys, sessionRow{Session: s}.Key())
		}
	}
	return r.reply(keys, err)
}
