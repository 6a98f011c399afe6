package store

import (
	"cmp"
	"slices"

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

	family           mcpd.Family
	start, end       int64 // end is start for an open span
	child, sibling   *Node // the first, and the next
	root             bool
	walk             int32 // marks the walk that came by, in search of cycles
	correlation      int   // see Fact.Correlation
	beneath          [2]tally
	reportsBeneath   bool
	tokensBeneath    int64
	coveredBy, twins *Node
}

// buildTree returns the nodes of spans, which are in the order of their ids, in
// tree order: depth first, and siblings by their start.
func buildTree(spans []*mcpd.SpanRecord) []*Node {
	nodes, order := make([]Node, len(spans)), make([]*Node, len(spans))
	for i, s := range spans {
		n := &nodes[i]
		n.Span, n.family, n.start = s, s.Kind.Family(), codec.Nanos(s.Start)
		n.end = n.start + int64(s.Duration())
		if parent := cmp.Or(s.ParentSpanID, s.ExternalParentSpanID); !parent.IsZero() {
			if at, found := slices.BinarySearchFunc(spans, idNumber(parent), func(s *mcpd.SpanRecord, id uint64) int {
				return cmp.Compare(idNumber(s.SpanID), id)
			}); found {
				n.Parent = &nodes[at]
			}
		}
		n.root = n.Parent == nil && s.ParentSpanID.IsZero()
		order[i] = n
	}
	breakCycles(nodes)

	slices.SortFunc(order, compareStarts)
	var top *Node
	for _, n := range slices.Backward(order) {
		if n.Parent == nil {
			n.sibling, top = top, n
		} else {
			n.sibling, n.Parent.child = n.Parent.child, n
		}
	}
	order = order[:0]
	for n := top; n != nil; n = n.next() {
		if n.Parent != nil {
			n.Depth = n.Parent.Depth + 1
		}
		order = append(order, n)
	}
	return order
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

// breakCycles cuts each cycle at its lowest id.
func breakCycles(nodes []Node) {
	for i := range nodes {
		walk, n := int32(i+1), &nodes[i]
		for n != nil && n.walk == 0 {
			n.walk, n = walk, n.Parent
		}
		if n == nil || n.walk != walk {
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
