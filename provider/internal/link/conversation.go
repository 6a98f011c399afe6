package link

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// A caller is who makes a call. Zero is not known.
type caller struct {
	project, user, session digest
	credential             credential
}

// A credential is an API key and the host that it is for.
type credential struct{ host, key digest }

func callerOf(given mcpd.Correlation, r *Request) caller {
	return caller{
		project:    digestOf(given.Project),
		user:       digestOf(cmp.Or(given.UserID, r.User)),
		session:    digestOf(given.Session()),
		credential: credential{digestOf(r.Host), digestOf(r.APIKey)},
	}
}

// A conversation is the calls that are linked to each other.
type conversation struct {
	// Each id comes from whichever of its calls had one.
	project, user, session digest
	credentials            []credential

	// firstTrace is where it began, and sessionID is empty until a second trace joins.
	firstTrace mcpd.TraceID
	sessionID  string
}

// admits reports whether nothing that is known tells the caller from this
// conversation's. No project is the recorder's own, and so is known too.
func (v *conversation) admits(c *caller) bool {
	differ := func(a, b digest) bool { return a != 0 && b != 0 && a != b }
	for _, used := range v.credentials {
		if used.host == c.credential.host && differ(used.key, c.credential.key) {
			return false
		}
	}
	return v.project == c.project && !differ(v.user, c.user) && !differ(v.session, c.session)
}

// add notes a caller that the conversation admits.
func (v *conversation) add(c *caller) {
	const maxHosts = 8
	v.project = c.project
	v.user = cmp.Or(v.user, c.user)
	v.session = cmp.Or(v.session, c.session)
	if c.credential.key != 0 && len(v.credentials) < maxHosts && !slices.Contains(v.credentials, c.credential) {
		v.credentials = append(v.credentials, c.credential)
	}
}

func (v *conversation) begunBy(id mcpd.TraceID) { v.firstTrace = cmp.Or(v.firstTrace, id) }

// joinConversation makes the call part of the conversation of the answer that it
// follows, or of a new one, and gives it that session.
func (c *Call) joinConversation(previous answer) {
	if previous.exists() {
		c.conversation = previous.conversation
	} else {
		c.conversation = new(conversation)
	}
	v := c.conversation
	v.add(&c.caller)
	if c.setting.inRun() {
		return // the program says what its sessions are
	}

	id := strings.Clone(cmp.Or(c.setting.correlation.Session(), c.request.Conversation))
	isNewTurn := previous.exists() && c.run == nil && previous.traceID != c.setting.above.TraceID
	if isNewTurn && v.sessionID == "" {
		id = cmp.Or(id, v.firstTrace.String())
		note := mcpd.NewNote(inferred.AspectSession, "A later call carried on this conversation.")
		note.TraceID = v.firstTrace
		note.Correlation = mcpd.Correlation{Project: c.setting.correlation.Project, SessionID: id}
		c.linker.pending.notes = append(c.linker.pending.notes, note)
	}
	v.sessionID = cmp.Or(id, v.sessionID)
	c.placement.SessionID = v.sessionID
	c.setting.session = v.sessionID
}
