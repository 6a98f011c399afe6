// Package dedup holds texts that have much in common, such as the requests of one
// conversation, in the space of what is new in each.
//
// [AppendChunks] cuts a text where its content says so, and not at fixed offsets. A
// passage that two texts share thus gives the same chunks in both, wherever it
// stands. A [Pool] holds each chunk once.
package dedup

import (
	"math/rand/v2"
	"strings"
)

const (
	minChunk = 1 << 10
	maxChunk = 8 << 10
	// A chunk ends where this many top bits of the hash are zero, which is on
	// average 512 bytes past minChunk.
	boundaryBits = 9
	// window is how many of the last bytes the hash depends on.
	window = 64
)

// gear gives each byte a random number, for the rolling hash of that name.
var gear = func() (table [256]uint64) {
	random := rand.NewPCG(1, 2)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
}()

// AppendChunks cuts text into chunks of 1 to 8 KiB, the last of which may be shorter.
// A text that fits in one chunk stays whole.
func AppendChunks(chunks []string, text string) []string {
	if len(text) <= maxChunk {
		return append(chunks, text)
	}
	for text != "" {
		n := chunkLen(text)
		chunks = append(chunks, text[:n])
		text = text[n:]
	}
	return chunks
}

func chunkLen(text string) int {
	text = text[:min(len(text), maxChunk)]
	var hash uint64
	for i := minChunk - window; i < len(text); i++ {
		hash = hash<<1 + gear[text[i]]
		if hash>>(64-boundaryBits) == 0 && i >= minChunk {
			return i
		}
	}
	return len(text)
}

// A Pool holds chunks for as long as some [Text] needs them. The zero Pool is
// empty. It is not safe for concurrent use.
type Pool struct {
	chunks map[string]*chunk
	size   int
}

type chunk struct {
	text string
	uses int
}

// What the bookkeeping takes, in bytes: for a chunk, and for each use of one.
const (
	chunkOverhead = 80
	useOverhead   = 8
)

// A Text is a text that a [Pool] holds.
type Text []*chunk

// Add returns the text that the chunks make up. It copies those that are new, so
// the pool does not keep the string that they were cut from alive.
func (p *Pool) Add(chunks []string) Text {
	if p.chunks == nil {
		p.chunks = map[string]*chunk{}
	}
	text := make(Text, len(chunks))
	for i, s := range chunks {
		c := p.chunks[s]
		if c == nil {
			c = &chunk{text: strings.Clone(s)}
			p.chunks[c.text] = c
			p.size += chunkOverhead + len(s)
		}
		c.uses++
		text[i] = c
	}
	p.size += useOverhead * len(text)
	return text
}

// Remove lets go of a text that Add returned, and of the chunks that only it needed.
func (p *Pool) Remove(text Text) {
	p.size -= useOverhead * len(text)
	for _, c := range text {
		c.uses--
		if c.uses == 0 {
			delete(p.chunks, c.text)
			p.size -= chunkOverhead + len(c.text)
		}
	}
	if len(p.chunks) == 0 {
		p.chunks = nil // a map does not shrink
	}
}

// Size estimates the bytes that the pool and its texts take.
func (p *Pool) Size() int { return p.size }

// Cut returns the first n bytes of t, which must end where a chunk does, and the rest.
// It may be called while the pool is in use.
func (t Text) Cut(n int) (string, Text) {
	if len(t[0].text) == n {
		return t[0].text, t[1:]
	}
	var joined strings.Builder
	joined.Grow(n)
	for ; joined.Len() < n; t = t[1:] {
		joined.WriteString(t[0].text)
	}
	return joined.String(), t
}
