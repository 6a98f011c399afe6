package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpd-go/mcpd"
)

// A Conversation is a session with its turns in order.
type Conversation struct {
	Session Session `json:"session"`
	Turns   []Turn  `json:"turns"`
}

// A Turn is one run of a session, with what [Trace.Exchange] finds in it.
type Turn struct {
	Summary  Summary `json:"summary"`
	Question string  `json:"question"`
	Answer   string  `json:"answer"`
}

// ReadSession returns one session, turn by turn, or an error that wraps
// [ErrNotFound]. The project may be empty if only one has a session of that id.
func ReadSession(ctx context.Context, st Store, project, id string, o *SessionOptions) (*Conversation, error) {
	if id == "" {
		return nil, invalid("session id: it is empty")
	}
	r, err := newSessionRequest(Query{Project: project, SessionID: id}, o)
	if err != nil {
		return nil, err
	}
	// The query also matches a run in which only some span is of the session.
	is := func(stored, want string) bool { return want == "" || stored == want || stored == mcpd.DigestID(want) }
	var turns []Turn
	var sum sessionSum
	for s, err := range All(ctx, st, r.Query) {
		if err != nil {
			return nil, err
		}
		if !s.isTurn() || !is(s.Correlation.Session(), id) || !is(s.Correlation.Project, project) {
			continue
		}
		if sum.Turns > 0 && s.Correlation.Project != sum.Project {
			return nil, invalid("session: projects %q and %q each have one of this id; name the project", sum.Project, s.Correlation.Project)
		}
		t, err := st.Trace(ctx, s.TraceID)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		sum.Project, sum.ID = s.Correlation.Project, s.Correlation.Session()
		sum.add(&t.Summary)
		question, answer := t.Exchange()
		turns = append(turns, Turn{t.Summary, question, answer})
	}
	if len(turns) == 0 || !slices.Contains(r.Classes, sum.finish(r.IdleBefore)) {
		return nil, noSession(id)
	}
	slices.Reverse(turns)
	return &Conversation{sum.Session, turns}, nil
}

// noSession is [ErrNotFound] in words that speak of no trace.
type noSession string

func (id noSession) Error() string { return fmt.Sprintf("store: no such session: %.80q", string(id)) }
func (noSession) Unwrap() error    { return ErrNotFound }

// Exchange returns what a run was asked and what it answered: its root's input
// and output, or else the last user message of its first model call and the
// answer of its last. Calls made by tools, retrievers, guardrails and scorers do
// not speak for the run. A root's input that is JSON, often a framework's envelope,
// comes last. JSON is returned as it is.
func (t *Trace) Exchange() (question, answer string) {
	nodes := buildTree(mergeSpans(t.Spans))
	var calls []*mcpd.SpanRecord
	var input mcpd.RawJSON
	aside := len(nodes) // the depth of the span whose subtree is being passed over
	for _, n := range nodes {
		if n.Depth > aside {
			continue
		}
		aside = len(nodes)
		if n.root {
			input = cmp.Or(input, n.Span.Input.JSON)
			if question == "" && n.Span.Input.JSON == "" {
				question = lastSaid(n.Span.Input, mcpd.RoleUser)
			}
			if said := lastSaid(n.Span.Output, mcpd.RoleAssistant); said != "" {
				answer = said
			}
		}
		if n.Parent != nil && n.boundary() && n.family != mcpd.FamilyAgent {
			aside = n.Depth
		} else if n.Span.Kind.Billing() && n.class() == chat {
			calls = append(calls, n.Span)
		}
	}
	for i := 0; question == "" && i < len(calls); i++ {
		question = lastSaid(calls[i].Input, mcpd.RoleUser)
	}
	// What came before a call that failed or is still open was not the answer.
	last := len(calls) - 1
	for last > 0 && calls[last].Output.IsZero() && !calls[last].Open() && calls[last].Error == nil && calls[last].Status != mcpd.StatusError {
		last--
	}
	if answer == "" && last >= 0 {
		answer = lastSaid(calls[last].Output, mcpd.RoleAssistant)
	}
	return cmp.Or(question, string(input)), answer
}

// lastSaid returns the last text that a role has in a conversation, or any other
// payload whole.
func lastSaid(p mcpd.Payload, role string) string {
	if len(p.Messages) == 0 {
		return p.String()
	}
	for _, m := range slices.Backward(p.Messages) {
		if text := m.Text(); m.Role == role && text != "" {
			return text
		}
	}
	return ""
}
