package codec

import "strings"

// An Arena copies many short strings in few allocations. The copies last for ever.
type Arena struct{ chunk strings.Builder }

// Copy returns a copy of s. If that needs more memory, it takes room bytes at once.
func (a *Arena) Copy(s string, room int) string {
	if a.chunk.Cap()-a.chunk.Len() < len(s) {
		a.chunk = strings.Builder{}
		a.chunk.Grow(max(len(s), room))
	}
	a.chunk.WriteString(s)
	return a.chunk.String()[a.chunk.Len()-len(s):]
}
