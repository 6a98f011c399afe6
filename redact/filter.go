package redact

import (
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// window is how many bytes of an anchor the filter compares: four pairs, less
// the byte by which the anchor may be out of step.
const window = 7

// A check looks for a secret around the anchor found at s[i]. It returns an
// offset before which no further anchor is of interest, or 0.
type check func(sc *scanner, s string, i int) (resume int)

// An anchor is the few bytes that every match of a rule must contain.
type anchor struct {
	sets  []string // the bytes allowed at each position; 2 to window of them
	check check
	wide  bool // matches so many pairs that it needs a bucket to itself

	fits [256]uint8 // for each byte, a bit for each position that allows it; set by filter.add
}

// exact is the anchor for the first bytes of text.
func exact(text string, c check) anchor {
	a := anchor{check: c}
	for i := range min(len(text), window) {
		a.sets = append(a.sets, text[i:i+1])
	}
	return a
}

// anyCase is exact, ignoring case.
func anyCase(text string, c check) anchor {
	a := exact(text, c)
	for i, s := range a.sets {
		if is(s, 0, letter) {
			a.sets[i] = strings.ToLower(s) + strings.ToUpper(s)
		}
	}
	return a
}

// oneOfEach is the anchor for one byte of each set in turn.
func oneOfEach(c check, sets ...string) anchor { return anchor{sets: sets, check: c} }

// anyOf matches each of several texts of one length, and their mixtures.
func anyOf(c check, texts []string) anchor {
	a := anchor{check: c, sets: make([]string, len(texts[0]))}
	for _, text := range texts {
		for i := range a.sets {
			a.sets[i] += text[i : i+1]
		}
	}
	return a
}

// wide is oneOfEach for large sets.
func wide(c check, sets ...string) anchor { return anchor{sets: sets, check: c, wide: true} }

func (a *anchor) matches(s string, i int) bool {
	for k := range a.sets {
		if a.fits[at(s, i+k)]>>k&1 == 0 {
			return false
		}
	}
	return true
}

// A filter finds all anchors in one pass that takes two bytes at a step.
//
// A step looks at four pairs of bytes, which hold the whole of an anchor that
// starts at either of the first two bytes. Anchors are spread over buckets, and
// a table says which buckets allow a pair in each of the four places. A bucket
// that allows all four is a candidate, for anchor.matches to confirm. Only the
// last pair is new to a step, so that is all it has to look up.
type filter struct {
	pairs   [1 << 15]places
	buckets [buckets][]*anchor
}

// places holds a set of buckets for each place of a pair: in the low half for
// anchors that start at the step's first byte, and in the high half at its second.
type places [4]uint64

const buckets = 32

// pair returns the entry for two bytes, ignoring their top bits.
func (f *filter) pair(a, b byte) *places { return &f.pairs[(uint16(a)|uint16(b)<<8)&0x7f7f] }

// pairAt returns the entry for the pair at s[i], which may reach past the end.
func (f *filter) pairAt(s string, i int) *places {
	if i+1 < len(s) {
		return f.pair(s[i], s[i+1])
	}
	return f.pair(at(s, i), 0)
}

// next returns the first offset from i at which an anchor may start, with the
// buckets that it may be in, or at least len(s).
func (f *filter) next(s string, i int) (int, uint32) {
	a, b, c := f.pairAt(s, i), f.pairAt(s, i+2), f.pairAt(s, i+4)
	for ; i+14 <= len(s); i += 8 { // the loop below, unrolled for speed
		q := s[i+6 : i+14]
		d := f.pair(q[0], q[1])
		if set := a[0] & b[1] & c[2] & d[3]; set != 0 {
			return first(i, set)
		}
		a = f.pair(q[2], q[3])
		if set := b[0] & c[1] & d[2] & a[3]; set != 0 {
			return first(i+2, set)
		}
		b = f.pair(q[4], q[5])
		if set := c[0] & d[1] & a[2] & b[3]; set != 0 {
			return first(i+4, set)
		}
		c = f.pair(q[6], q[7])
		if set := d[0] & a[1] & b[2] & c[3]; set != 0 {
			return first(i+6, set)
		}
	}
	for ; i < len(s); i += 2 {
		d := f.pairAt(s, i+6)
		if set := a[0] & b[1] & c[2] & d[3]; set != 0 {
			return first(i, set)
		}
		a, b, c = b, c, d
	}
	return i, 0
}

// firstAnchor returns the offset of the first anchor in s, or len(s).
func (f *filter) firstAnchor(s string) int {
	for i, candidates := f.next(s, 0); i < len(s); i, candidates = f.next(s, i+1) {
		for ; candidates != 0; candidates &= candidates - 1 { // each bucket in the set
			for _, a := range f.buckets[bits.TrailingZeros32(candidates)] {
				if a.matches(s, i) {
					return i
				}
			}
		}
	}
	return len(s)
}

// first returns the earlier candidate of the step at i.
func first(i int, set uint64) (int, uint32) {
	if uint32(set) != 0 {
		return i, uint32(set)
	}
	return i + 1, uint32(set >> buckets)
}

// shares says how many buckets go to the wide anchors, and to the others by length.
// A bucket is as lax as its shortest anchor, so lengths are kept apart.
var shares = [window + 1]int{0: 7, 2: 1, 3: 7, 4: 6, 5: 5, 6: 3, 7: 3}

func newFilter(anchors []anchor) *filter {
	// Neighbours share a bucket, and anchors that start alike let fewer strangers through.
	slices.SortStableFunc(anchors, func(a, b anchor) int { return slices.Compare(a.sets, b.sets) })
	var groups [len(shares)][]*anchor
	for i := range anchors {
		n := len(anchors[i].sets)
		if anchors[i].wide {
			n = 0
		}
		groups[n] = append(groups[n], &anchors[i])
	}

	f := new(filter)
	base := 0       // the first bucket of the group
	var open places // where a bucket allows any pair
	for n, group := range groups {
		for i, a := range group {
			f.add(a, base+i*shares[n]/len(group), &open)
		}
		base += shares[n]
	}
	for _, y := range allASCII {
		for _, x := range allASCII {
			p := f.pair(x, y)
			*p = places{p[0] | open[0], p[1] | open[1], p[2] | open[2], p[3] | open[3]}
		}
	}
	return f
}

// add puts a in a bucket. The places that lie past its end are noted in open.
func (f *filter) add(a *anchor, bucket int, open *places) {
	f.buckets[bucket] = append(f.buckets[bucket], a)
	for k, set := range a.sets {
		for _, c := range []byte(set) {
			a.fits[c] |= 1 << k
		}
	}
	allowed := func(k int) []byte {
		if k < 0 || k == len(a.sets) {
			return allASCII[:]
		}
		return []byte(a.sets[k])
	}
	for start := range 2 {
		bit := uint64(1) << (start*buckets + bucket)
		for place := range open {
			k := 2*place - start
			if k >= len(a.sets) {
				open[place] |= bit
				continue
			}
			firsts := allowed(k)
			for _, y := range allowed(k + 1) {
				for _, x := range firsts {
					f.pair(x, y)[place] |= bit
				}
			}
		}
	}
}

var allASCII = func() (all [128]byte) {
	for c := range all {
		all[c] = byte(c)
	}
	return all
}()

const (
	digits       = "0123456789"
	smallLetters = "abcdefghijklmnopqrstuvwxyz"
	capitals     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// mediaFilter serves the redactors that mask nothing.
var mediaFilter = sync.OnceValue(func() *filter { return newFilter(slices.Concat(mediaAnchors(), escapeAnchors())) })

// lastFilter is the latest result of filterFor. A filter takes a megabyte and
// some milliseconds to build, and a program's redactors mostly need the same one.
var lastFilter struct {
	sync.Mutex
	keys    [][]rune
	secrets []string
	get     func() *filter
}

// filterFor returns the filter for the built-in rules, the user's keys and the
// environment's secrets. It is built on first use.
func filterFor(keys [][]rune, secrets []string) func() *filter {
	last := &lastFilter
	last.Lock()
	defer last.Unlock()
	if last.get != nil && slices.EqualFunc(last.keys, keys, slices.Equal) && slices.Equal(last.secrets, secrets) {
		return last.get
	}
	last.keys = keys
	last.secrets = secrets
	last.get = sync.OnceValue(func() *filter {
		anchors := append(allAnchors(), customKeyAnchors(keys)...)
		for _, secret := range secrets {
			for _, spelling := range spellingsOf(secret) {
				anchors = append(anchors, valueAnchor(spelling))
			}
		}
		return newFilter(anchors)
	})
	return last.get
}

func allAnchors() []anchor {
	return slices.Concat(
		shapeAnchors(), credentialAnchors(), urlAnchors(), commandAnchors(), keyAnchors(), tagAnchors(),
		privateKeyAnchors(), loginAnchors(), tableAnchors(), pipeAnchors(), credentialFileAnchors(),
		personalAnchors(), mediaAnchors(), escapeAnchors(), stylingAnchors(), blameAnchors(), markerAnchors(),
	)
}
