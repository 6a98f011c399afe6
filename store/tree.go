package store

import (
	"cmp"
	"slices"
	"sync"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A Node is a span in its place in the tree.
type Node struct {
	Span *mcpd.SpanRecord
	// Parent is nil at the top: for a root, and where the parent is missing.
	Parent *Node
	Depth  int
	// Own is what counts at this span, and Sum adds all beneath it. Usage that a
	// span only repeats is in neither.
	Own, Sum Totals
	// Metered and Priced say whether Own has a usage and a cost, zero or not.
	Metered, Priced bool
	// Model is the best name that the spans of this call give its model.
	Model string

	family         mcpd.Family
	start, end     int64 // in nanoseconds; end is start for an open span
	child, sibling *Node // the first, and the next
	visitedBy      int32 // see breakCycles

	root  bool  // the span has no parent in its own tracer, and none has come from another
	run   bool  // see markRuns
	agent *Node // the nearest at or above this one

	// What holds at the span, with what it inherits, and where the summary lists that.
	correlation                   *mcpd.Correlation
	labels                        map[string]string
	correlationIndex, labelsIndex int

	billingState
}

// A nodeRoom is the memory for the nodes of one tree. They are most of what deriving it
// allocates, so the room for a tree that the caller does not see is used again.
type nodeRoom struct{ nodes []Node }

var nodeRooms = sync.Pool{New: func() any { return new(nodeRoom) }}

// release ends the life of the nodes.
func (r *nodeRoom) release() {
	const maxReused = 1024
	if len(r.nodes) <= maxReused {
		clear(r.nodes)
		r.nodes = r.nodes[:0]
		nodeRooms.Put(r)
	}
}

// deriveTree returns a node for each span, in tree order, with all that is derived for it.
// The nodes lie in room, which it enlarges as needed.
func deriveTree(versions []mcpd.SpanRecord, room *nodeRoom) []*Node {
	nodes := buildTree(mergeSpans(versions), room)
	markRuns(nodes)
	inheritCorrelations(nodes)
	inheritLabels(nodes)
	countUsage(nodes)
	return nodes
}

// buildTree returns the nodes of spans, which are in the order of their ids, in
// tree order: depth first, and siblings by their start.
func buildTree(spans []*mcpd.SpanRecord, room *nodeRoom) []*Node {
	room.nodes = slices.Grow(room.nodes, len(spans))[:len(spans)]
	nodes := room.nodes
	order := make([]*Node, len(spans))
	for i, s := range spans {
		n := &nodes[i]
		n.Span = s
		n.family = s.Kind.Family()
		n.start = codec.Nanos(s.Start)
		n.end = n.start + int64(s.Duration())
		// A span that has both parents hangs from the other tracer's, which is the nearer.
		parent, found := findSpan(spans, s.ExternalParentSpanID)
		if !found {
			parent, found = findSpan(spans, s.ParentSpanID)
		}
		if found {
			n.Parent = &nodes[parent]
		}
		n.root = n.Parent == nil && s.ParentSpanID.IsZero()
		order[i] = n
	}
	breakCycles(nodes)

	// Going from the latest start back, put each node in front of its siblings.
	slices.SortFunc(order, compareStarts)
	var first *Node
	for _, n := range slices.Backward(order) {
		front := &first
		if n.Parent != nil {
			front = &n.Parent.child
		}
		n.sibling = *front
		*front = n
	}

	order = order[:0]
	for n := first; n != nil; n = n.next() {
		if n.Parent != nil {
			n.Depth = n.Parent.Depth + 1
		}
		order = append(order, n)
	}
	return order
}

func findSpan(sorted []*mcpd.SpanRecord, id mcpd.SpanID) (index int, found bool) {
	if id.IsZero() {
		return 0, false
	}
	return slices.BinarySearchFunc(sorted, idNumber(id), func(s *mcpd.SpanRecord, id uint64) int {
		return cmp.Compare(idNumber(s.SpanID), id)
	})
}

// compareStarts breaks ties by id, which is the order of creation for spans that
// a recorder made.
func compareStarts(a, b *Node) int {
	if c := cmp.Compare(a.start, b.start); c != 0 {
		return c
	}
	return cmp.Compare(idNumber(a.Span.SpanID), idNumber(b.Span.SpanID))
}

// next returns the following node in tree order.
func (n *Node) next() *Node {
	if n.child != nil {
		return n.child
	}
	for ; n != nil; n = n.Parent {
		if n.sibling != nil {
			return n.sibling
		}
	}
	return nil
}

// Last reports whether no sibling follows n.
func (n *Node) Last() bool { return n.sibling == nil }

// breakCycles cuts each cycle of parents at its lowest id. It walks up from every
// node, and a walk that meets its own mark has gone round.
func breakCycles(nodes []Node) {
	for i := range nodes {
		walk := int32(i + 1)
		n := &nodes[i]
		for n != nil && n.visitedBy == 0 {
			n.visitedBy = walk
			n = n.Parent
		}
		if n == nil || n.visitedBy != walk {
			continue
		}
		lowest := n
		for m := n.Parent; m != n; m = m.Parent {
			if idNumber(m.Span.SpanID) < idNumber(lowest.Span.SpanID) {
				lowest = m
			}
		}
		lowest.Parent = nil
	}
}

// markRuns finds each node's agent, and marks the runs of the trace: its outermost
// agent, workflow and scorer spans.
//
// Where a parent is missing, a span that looks outermost may not be. Such a one is a
// run only if none hangs from a root.
func markRuns(nodes []*Node) {
	var rooted, orphaned []*Node
	var top, enclosing *Node // the ancestor at depth 0, and the run that is being passed over
	for _, n := range nodes {
		if n.Parent == nil {
			top = n
		} else {
			n.agent = n.Parent.agent
		}
		if n.family == mcpd.FamilyAgent {
			n.agent = n
		}
		if enclosing != nil && n.Depth > enclosing.Depth {
			continue
		}
		enclosing = nil
		if !n.startsRun() {
			continue
		}
		enclosing = n
		if top.root {
			rooted = append(rooted, n)
		} else {
			orphaned = append(orphaned, n)
		}
	}
	if rooted == nil {
		rooted = orphaned
	}
	for _, n := range rooted {
		n.run = true
	}
}

func (n *Node) startsRun() bool {
	switch n.Span.Kind {
	case mcpd.KindAgentRun, mcpd.KindWorkflowRun:
		return true
	case mcpd.KindScorerRun:
		// One that checks the model or tool call above it does not make the trace a judge's.
		return n.Parent == nil || n.Parent.family == mcpd.FamilyOther
	}
	return false
}
