package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	options := orZero(o)
	if options.SkipTurns < 0 || options.MaxTurns < 0 {
		return nil, invalid("number of turns; it cannot be negative")
	}
	r, err := newSessionRequest(Query{Project: project, SessionID: id}, o)
	if err != nil {
		return nil, err
	}
	// The query also matches a run in which only some span is of the session.
	is := func(stored, want string) bool { return want == "" || stored == want || stored == mcpd.DigestID(want) }
	var sum sessionSum
	var otherProject *string
	err = scanSummaries(ctx, st, r.Query, func(s *Summary) {
		switch {
		case !s.IsRun() || !is(s.Correlation.Session(), id) || !is(s.Correlation.Project, project):
		case sum.Turns == 0:
			sum.Project = strings.Clone(s.Correlation.Project)
			sum.ID = strings.Clone(s.Correlation.Session())
			sum.add(s)
		case s.Correlation.Project == sum.Project:
			sum.add(s)
		default:
			otherProject = new(strings.Clone(s.Correlation.Project))
		}
	})
	if err != nil {
		return nil, err
	}
	if otherProject != nil {
		return nil, invalid("session: projects %q and %q each have one of this id; name the project", sum.Project, *otherProject)
	}
	if sum.Turns == 0 || !slices.Contains(r.Classes, sum.finish(&r)) {
		return nil, noSession(id)
	}

	wanted := sum.turns[min(options.SkipTurns, len(sum.turns)):] // finish has sorted them
	if options.MaxTurns > 0 {
		wanted = wanted[:min(options.MaxTurns, len(wanted))]
	}
	c := &Conversation{Session: sum.Session, Turns: []Turn{}}
	for _, turn := range wanted {
		t, err := SharedTrace(ctx, st, turn.id)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		question, answer := t.Exchange()
		c.Turns = append(c.Turns, Turn{t.Summary, question, answer})
	}
	return c, nil
}

// noSession is [ErrNotFound] in words that speak of no trace.
type noSession string

func (id noSession) Error() string { return fmt.Sprintf("store: no such session: %.80q", string(id)) }
func (noSession) Unwrap() error    { return ErrNotFound }

// Exchange returns what a run was asked and what it answered: the input and output of
// the run or its root, or else the last user message of its first model call and the
// answer of its last. Calls made by tools, retrievers, guardrails and scorers do not
// speak for the run. An input that is JSON, often a framework's envelope, is the last
// resort, and is returned as it is. A message that is only an image reads "[image]".
func (t *Trace) Exchange() (question, answer string) {
	nodes := buildTree(mergeSpans(t.Spans), new(nodeRoom))
	markRuns(nodes)

	var envelope mcpd.RawJSON
	for _, n := range nodes {
		if !n.root && !n.run {
			continue
		}
		envelope = cmp.Or(envelope, n.Span.Input.JSON)
		if question == "" && n.Span.Input.JSON == "" {
			question = lastSaid(n.Span.Input, mcpd.RoleUser)
		}
		answer = cmp.Or(lastSaid(n.Span.Output, mcpd.RoleAssistant), answer)
	}

	calls := ownChatCalls(nodes)
	for i := 0; question == "" && i < len(calls); i++ {
		question = lastSaid(calls[i].Input, mcpd.RoleUser)
	}
	for _, call := range slices.Backward(calls) {
		if answer != "" {
			break
		}
		answer = lastSaid(call.Output, mcpd.RoleAssistant)
		// What came before a call that failed or is still open was not the answer.
		if !call.Output.IsZero() || call.Open() || call.Error != nil || call.Status == mcpd.StatusError {
			break
		}
	}
	return cmp.Or(question, string(envelope)), answer
}

// ownChatCalls returns the chat spans that are not inside a tool, a retrieval or an
// evaluation, in tree order.
func ownChatCalls(nodes []*Node) (calls []*mcpd.SpanRecord) {
	var skipping *Node
	for _, n := range nodes {
		if skipping != nil && n.Depth > skipping.Depth {
			continue
		}
		skipping = nil
		if n.Parent != nil && !n.run && n.boundary() && n.family != mcpd.FamilyAgent {
			skipping = n
		} else if n.Span.Kind.Billing() && n.class() == chat {
			calls = append(calls, n.Span)
		}
	}
	return calls
}

// lastSaid returns the last thing that a role says in a conversation, or any other
// payload whole.
func lastSaid(p mcpd.Payload, role string) string {
	if len(p.Messages) == 0 {
		return p.String()
	}
	for _, m := range slices.Backward(p.Messages) {
		if m.Role != role {
			continue
		}
		if said := cmp.Or(m.Text(), describeMedia(m.Parts)); said != "" {
			return said
		}
	}
	return ""
}

// describeMedia returns a word in brackets for each part that is a file or points to one.
func describeMedia(parts []mcpd.Part) string {
	var words []string
	for _, part := range parts {
		if part.Type != mcpd.PartBlob && part.Type != mcpd.PartURI {
			continue
		}
		medium, _, _ := strings.Cut(part.MIMEType, "/")
		switch medium {
		case "image", "audio", "video":
		case "": // a URL need not say what it leads to
			medium = "image or file"
		default:
			medium = "file"
		}
		words = append(words, "["+medium+"]")
	}
	return strings.Join(words, " ")
}
