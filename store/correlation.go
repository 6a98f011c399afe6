package store

import (
	"cmp"
	"slices"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// Correlation returns the ids that are named at or above the span, the nearest of each.
// A user or a session that was inferred yields to one that the program gave.
func (n *Node) Correlation() mcpd.Correlation { return *n.correlation }

func (n *Node) flagged(attribute string) bool { return n.Span.Attributes.Get(attribute) == true }

// inheritCorrelations sets what [Node.Correlation] returns.
func inheritCorrelations(nodes []*Node) {
	anyInferred := false
	for _, n := range nodes {
		given := n.Span.Correlation
		if n.flagged(inferred.AttrUser) {
			given.UserID = ""
			anyInferred = true
		}
		if n.flagged(inferred.AttrSession) {
			given.SessionID = ""
			anyInferred = true
		}
		if n.Parent != nil && addsNothing(&given, n.Parent.correlation) {
			n.correlation = n.Parent.correlation // so that later passes need only compare pointers
			continue
		}
		if n.Parent != nil {
			given = given.Or(*n.Parent.correlation)
		}
		n.correlation = new(given)
	}
	if anyInferred {
		addInferred(nodes)
	}
}

// addsNothing reports whether each id of c is empty, or is the one that outer has.
func addsNothing(c, outer *mcpd.Correlation) bool { return *c == *outer || c.Or(*outer) == *outer }

// addInferred fills the gaps that the given ids have left. Where a span has inferred
// an id, one that the trace as a whole was given still comes first.
func addInferred(nodes []*Node) {
	ranked := byRank(nodes)
	user := givenToAll(ranked, func(c mcpd.Correlation) string { return c.UserID }).UserID
	session := givenToAll(ranked, mcpd.Correlation.Session)
	for _, n := range nodes {
		var gaps mcpd.Correlation
		if n.Parent != nil {
			gaps = *n.Parent.correlation
		}
		if n.flagged(inferred.AttrUser) {
			gaps.UserID = cmp.Or(user, n.Span.Correlation.UserID)
		}
		switch {
		case n.correlation.Session() != "":
			gaps.SessionID = "" // it would hide a thread that was given
		case n.flagged(inferred.AttrSession) && session.Session() != "":
			gaps.SessionID, gaps.ThreadID = session.SessionID, session.ThreadID
		case n.flagged(inferred.AttrSession):
			gaps.SessionID = n.Span.Correlation.SessionID
		}
		n.correlation = new(n.correlation.Or(gaps))
	}
}

// givenToAll returns a correlation with the id that holds for a whole trace: its
// run's, or else the one on which all spans that have one agree. It may be zero.
func givenToAll(ranked []*Node, id func(mcpd.Correlation) string) (found mcpd.Correlation) {
	if id(*ranked[0].correlation) != "" {
		return *ranked[0].correlation
	}
	for _, n := range ranked {
		switch own := id(*n.correlation); {
		case own == "":
		case id(found) == "":
			found = *n.correlation
		case own != id(found):
			return mcpd.Correlation{}
		}
	}
	return found
}

// chooseCorrelation takes each id from the first span that has it, and names no other user.
func (s *Summary) chooseCorrelation(ranked []*Node, notes []mcpd.Note) {
	for i, n := range ranked {
		if i > 0 && n.correlation == ranked[i-1].correlation {
			continue
		}
		if !differ(n.correlation.UserID, s.Correlation.UserID) {
			s.Correlation = s.Correlation.Or(*n.correlation)
		}
	}
	if i := slices.IndexFunc(notes, namesSession); i >= 0 && s.Correlation.Session() == "" {
		s.Correlation.SessionID = notes[i].Correlation.SessionID
	}
}

func namesSession(n mcpd.Note) bool {
	return n.Aspect == inferred.AspectSession && n.Correlation.SessionID != ""
}

// listCorrelations lists the correlations that differ from the trace's, so that the
// trace is found by any of them, and tells each node which is its own.
func (s *Summary) listCorrelations(nodes []*Node, signals *mcpd.Batch) {
	indexes := map[mcpd.Correlation]int{}
	indexOf := func(c mcpd.Correlation) int {
		if c == s.Correlation {
			return 0
		}
		if indexes[c] == 0 {
			s.OtherCorrelations = append(s.OtherCorrelations, c)
			indexes[c] = len(s.OtherCorrelations)
		}
		return indexes[c]
	}

	// A span that lacks an id takes the trace's. But where a trace serves several users,
	// the ids of the first are not the others', nor those of the work between them.
	c := &s.Correlation
	impersonal := mcpd.Correlation{Project: c.Project, Environment: c.Environment, ServiceName: c.ServiceName, ServiceVersion: c.ServiceVersion}
	severalUsers := slices.ContainsFunc(nodes, func(n *Node) bool { return differ(n.correlation.UserID, c.UserID) })
	var usual *mcpd.Correlation // one that equals the trace's
	for _, n := range nodes {
		if n.correlation == usual || *n.correlation == s.Correlation {
			usual = n.correlation
			continue
		}
		own := n.correlation.Or(s.Correlation)
		if severalUsers && n.correlation.UserID != c.UserID {
			own = n.correlation.Or(impersonal)
		}
		n.correlationIndex = indexOf(own)

		// A framework may name a session of its own inside the application's. The trace is
		// found by it, but the cost counts where the turn does.
		if p := n.Parent; p != nil && p.correlation.Session() != "" {
			if outer := s.CorrelationAt(p.correlationIndex); outer.UserID == own.UserID && outer.Session() != own.Session() {
				own.SessionID, own.ThreadID = outer.SessionID, outer.ThreadID
				n.correlationIndex = indexOf(own)
			}
		}
	}

	// The session of a note has been taken if the spans gave none, and else it yields.
	others := *signals
	if slices.ContainsFunc(others.Notes, namesSession) {
		others.Notes = slices.DeleteFunc(slices.Clone(others.Notes), namesSession)
	}
	for h := range others.Headers() {
		// A score or feedback that was sent by id carries its sender's project, which is
		// not the trace's. So only another user or session is worth listing.
		c := h.Correlation.Or(s.Correlation)
		if c.UserID != s.Correlation.UserID || c.Session() != s.Correlation.Session() {
			indexOf(c)
		}
	}
}
