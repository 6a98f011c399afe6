package redact

import (
	"slices"
	"strings"
	"sync"
)

// window is how many bytes of an anchor the filter compares.
const window = 5

// A check looks for a secret around the anchor found at s[i]. It returns an
// offset before which no further anchor is of interest, or 0.
type check func(sc *scanner, s string, i int) (resume int)

// An anchor is the few bytes that every match of a rule must contain.
type anchor struct {
	sets  []string // the bytes allowed at each position; 2 to window of them
	check check
	wide  bool // matches so many pairs that it needs a bucket to itself

	// Set by newFilter.
	bucket uint16
	fits   [256]uint8 // for each byte, a bit for each position that allows it
}

func exact(text string, c check) anchor {
	a := anchor{check: c}
	for i := range min(len(text), window) {
		a.sets = append(a.sets, text[i:i+1])
	}
	return a
}

func anyCase(text string, c check) anchor {
	a := exact(text, c)
	for i, s := range a.sets {
		if is(s, 0, letter) {
			a.sets[i] = strings.ToLower(s) + strings.ToUpper(s)
		}
	}
	return a
}

func oneOfEach(c check, sets ...string) anchor { return anchor{sets: sets, check: c} }

func wide(c check, sets ...string) anchor { return anchor{sets: sets, check: c, wide: true} }

func (a *anchor) matches(s string, i int) bool {
	if i < 0 {
		return false
	}
	for k := range a.sets {
		if a.fits[s[i+k]]>>k&1 == 0 {
			return false
		}
	}
	return true
}

// A filter finds all anchors in one pass, by shift-or over pairs of bytes.
//
// Anchors are spread over 16 buckets. The state is four lanes of one bit per
// bucket. Each byte moves the lanes up and ORs in the entry for the pair that
// it ends, whose bit is clear where an anchor of that bucket has that pair at
// that lane. A clear bit in the top lane is a candidate. The top bit of each
// byte is ignored, which anchor.matches makes up for.
type filter struct {
	// Rows are padded: at a power of two they would share their cache sets.
	pairs  [128][128 + 8]uint64
	start  uint64 // the state before any byte, and the entry of a pair in no anchor
	byLast [128][]*anchor
}

const (
	laneBits = 16
	topLane  = 3 * laneBits
	noMatch  = 0xffff << topLane
)

// next consumes s[i:], for i > 0, up to the last byte of the next candidate,
// and returns that byte's offset, or at least len(s).
func (f *filter) next(s string, i int, state uint64) (int, uint64) {
	if i >= len(s) {
		return i, state
	}
	prev := s[i-1] & 0x7f
	for ; i+4 <= len(s); i += 4 {
		q := s[i : i+4]
		a, b, c, d := q[0]&0x7f, q[1]&0x7f, q[2]&0x7f, q[3]&0x7f
		s0 := state<<laneBits | f.pairs[prev&0x7f][a]
		s1 := s0<<laneBits | f.pairs[a][b]
		s2 := s1<<laneBits | f.pairs[b][c]
		s3 := s2<<laneBits | f.pairs[c][d]
		if s0&s1&s2&s3 < noMatch {
			break
		}
		state, prev = s3, d
	}
	for ; i < len(s); i++ {
		c := s[i] & 0x7f
		if state = state<<laneBits | f.pairs[prev&0x7f][c]; state < noMatch {
			break
		}
		prev = c
	}
	return i, state
}

func newFilter(anchors []anchor) *filter {
	// A bucket holds anchors of one length, so that its lower lanes can be left open.
	buckets := [window + 1][]int{2: {0}, 3: {1, 2}, 4: {3, 4, 5}, 5: {6, 7, 8, 9, 10}}
	var used [window + 1]int
	nextWide := 11

	f := &filter{start: ^uint64(0)}
	for i := range anchors {
		a, n := &anchors[i], len(anchors[i].sets)
		if a.wide {
			a.bucket = 1 << nextWide
			nextWide++
		} else {
			a.bucket = 1 << buckets[n][used[n]%len(buckets[n])]
			used[n]++
		}
		for lane := range window - n {
			f.start &^= uint64(a.bucket) << (lane * laneBits)
		}
	}
	for i := range f.pairs {
		for j := range f.pairs[i] {
			f.pairs[i][j] = f.start
		}
	}
	for i := range anchors {
		a, n := &anchors[i], len(anchors[i].sets)
		for k, set := range a.sets {
			for _, c := range []byte(set) {
				a.fits[c] |= 1 << k
			}
		}
		for k := range n - 1 {
			bit := uint64(a.bucket) << ((window - n + k) * laneBits)
			for _, x := range []byte(a.sets[k]) {
				for _, y := range []byte(a.sets[k+1]) {
					f.pairs[x&0x7f][y&0x7f] &^= bit
				}
			}
		}
		for _, c := range []byte(a.sets[n-1]) {
			f.byLast[c&0x7f] = append(f.byLast[c&0x7f], a)
		}
	}
	return f
}

const (
	digits   = "0123456789"
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// The filters are built on first use and shared.
var (
	defaultFilter = sync.OnceValue(func() *filter { return newFilter(allAnchors()) })
	mediaFilter   = sync.OnceValue(func() *filter { return newFilter(slices.Concat(mediaAnchors(), escapeAnchors())) })
)

func filterWithKeys(keys [][]rune) func() *filter {
	return sync.OnceValue(func() *filter { return newFilter(append(allAnchors(), customKeyAnchors(keys)...)) })
}

func allAnchors() []anchor {
	return slices.Concat(
		shapeAnchors(), credentialAnchors(), urlAnchors(), commandAnchors(), keyAnchors(), tagAnchors(),
		personalAnchors(), mediaAnchors(), escapeAnchors(), markerAnchors(),
	)
}
