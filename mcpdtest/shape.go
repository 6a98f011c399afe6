package mcpdtest

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/calls"
	"github.com/mcpd-go/mcpd/internal/term"
	"github.com/mcpd-go/mcpd/store"
)

// Shape returns the tree without what changes from run to run. Each span is a
// line of its kind and name, indented beneath its parent, and followed by [error],
// [cancelled] or [open] if that is so. Chunks are left out, and parallel spans
// are sorted.
func (t *Trace) Shape() string { return shapeOf(t.Trace).String() }

// AssertShape asserts the tree's [Trace.Shape]. Any consistent indentation will
// do, blank lines are ignored, and parallel spans may stand in any order.
func (t *Trace) AssertShape(want string) bool {
	t.h.t.Helper()
	return t.assertShape(want, "want")
}

// AssertGolden is [Trace.AssertShape] with the shape in a file. With MCPD_UPDATE=1,
// or an -update flag that the tests define, it writes the file instead.
func (t *Trace) AssertGolden(path string) bool {
	t.h.t.Helper()
	if f := flag.Lookup("update"); enabled("MCPD_UPDATE") || f != nil && f.Value.String() == "true" {
		err := writeFile(path, []byte(t.Shape()))
		return err == nil || t.fail("%v", err)
	}
	want, err := readFile(path)
	if err != nil {
		return t.fail("%v; MCPD_UPDATE=1 writes it", err)
	}
	return t.assertShape(string(want), path+" (MCPD_UPDATE=1 rewrites it)")
}

func (t *Trace) assertShape(text, source string) bool {
	t.h.t.Helper()
	got, want := shapeOf(t.Trace), parseShape(text)
	return got.matches(want) || t.fail("the tree has another shape\n%s", udiff.Unified(source, "got", want.String(), got.String()))
}

// A shape is a line and those beneath it. The top one has no line.
type shape struct {
	line  string
	waves [][]*shape // parsed text has one shape to a wave
}

func shapeOf(t *store.Trace) *shape {
	tree := t.Tree()
	batches, children := calls.Batches(tree), map[*store.Node][]*store.Node{}
	for _, n := range tree {
		if n.Span.Kind != mcpd.KindModelChunk {
			children[n.Parent] = append(children[n.Parent], n)
		}
	}
	var build func(*store.Node) *shape
	build = func(n *store.Node) *shape {
		s := &shape{line: lineOf(n)}
		for _, nodes := range calls.Waves(children[n], batches) {
			wave := make([]*shape, len(nodes))
			for i, child := range nodes {
				wave[i] = build(child)
			}
			slices.SortFunc(wave, func(a, b *shape) int { return strings.Compare(a.String(), b.String()) })
			s.waves = append(s.waves, wave)
		}
		return s
	}
	return build(nil)
}

func lineOf(n *store.Node) string {
	if n == nil {
		return ""
	}
	line := string(n.Span.Kind) + " " + term.Clean(n.Span.Name)
	if status := n.Span.Status; n.Span.Open() {
		line += " [open]"
	} else if status == mcpd.StatusError || status == mcpd.StatusCancelled {
		line += " [" + string(status) + "]"
	}
	return oneSpaced(line)
}

func oneSpaced(line string) string { return strings.Join(strings.Fields(line), " ") }

func parseShape(text string) *shape {
	stack, indents := []*shape{{}}, []int{-1}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		s := &shape{line: oneSpaced(line)}
		if s.line == "" {
			continue
		}
		line = strings.ReplaceAll(line, "\t", "    ")
		indent := len(line) - len(strings.TrimLeft(line, " "))
		for indents[len(indents)-1] >= indent {
			stack, indents = stack[:len(stack)-1], indents[:len(indents)-1]
		}
		parent := stack[len(stack)-1]
		parent.waves = append(parent.waves, []*shape{s})
		stack, indents = append(stack, s), append(indents, indent)
	}
	return stack[0]
}

func (s *shape) matches(want *shape) bool {
	wanted := slices.Concat(want.waves...)
	if s.line != want.line || len(slices.Concat(s.waves...)) != len(wanted) {
		return false
	}
	for _, wave := range s.waves {
		left := wanted[:len(wave)]
		wanted = wanted[len(wave):]
		for _, child := range wave {
			i := slices.IndexFunc(left, child.matches)
			if i < 0 {
				return false
			}
			left[0], left[i] = left[i], left[0]
			left = left[1:]
		}
	}
	return true
}

func (s *shape) String() string {
	var b strings.Builder
	s.write(&b, "")
	return b.String()
}

func (s *shape) write(b *strings.Builder, indent string) {
	if s.line != "" {
		b.WriteString(indent + s.line + "\n")
		indent += "  "
	}
	for _, child := range slices.Concat(s.waves...) {
		child.write(b, indent)
	}
}

// readFile returns a text file as UTF-8, whichever byte order mark an editor gave it.
func readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}
