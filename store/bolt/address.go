package bolt

import (
	"cmp"
	"iter"
	"slices"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// An address is a block's number and, in the low slotBits, an item's place in it.
const (
	slotBits = 12
	maxSlots = 1 << slotBits
)

func splitAddress(address uint64) (block uint64, slot int) {
	return address >> slotBits, int(address & (maxSlots - 1))
}

// A run is n consecutive addresses in one block.
type run struct{ from, n uint64 }

// reaches reports whether the run can take in an address.
func (r *run) reaches(address uint64) bool {
	return address-r.from <= r.n && address>>slotBits == r.from>>slotBits
}

// An addressSet is a list of runs. What a trace writes at once is one run.
type addressSet []run

// add leaves the set out of order until normalize is called.
func (s *addressSet) add(address uint64) {
	if last := len(*s) - 1; last >= 0 {
		if r := &(*s)[last]; r.reaches(address) {
			r.n = max(r.n, address-r.from+1)
			return
		}
	}
	*s = append(*s, run{address, 1})
}

func (s *addressSet) normalize() {
	slices.SortFunc(*s, func(a, b run) int { return cmp.Compare(a.from, b.from) })
	merged := (*s)[:0]
	for _, r := range *s {
		if last := len(merged) - 1; last >= 0 && merged[last].reaches(r.from) {
			merged[last].n = max(merged[last].n, r.from+r.n-merged[last].from)
		} else {
			merged = append(merged, r)
		}
	}
	*s = merged
}

func (s addressSet) len() (n int) {
	for _, r := range s {
		n += int(r.n)
	}
	return n
}

func (s addressSet) all() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for _, r := range s {
			for i := range r.n {
				if !yield(r.from + i) {
					return
				}
			}
		}
	}
}

// blocks returns the numbers of the blocks that a normalized set touches.
func (s addressSet) blocks() (numbers []uint64) {
	for _, r := range s {
		if number := r.from >> slotBits; len(numbers) == 0 || numbers[len(numbers)-1] != number {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// write needs a normalized set.
func (s addressSet) write(w *codec.Writer) {
	w.Len(len(s))
	var end uint64
	for _, r := range s {
		w.Uint(r.from - end)
		w.Uint(r.n)
		end = r.from + r.n
	}
}

func (s *addressSet) read(r *codec.Reader) {
	n := r.Len()
	*s = slices.Grow((*s)[:0], n+4)[:n] // a writer is about to add some
	var end uint64
	for i := range *s {
		from, n := end+r.Uint(), r.Uint()
		if from < end || from >= 1<<63 || n == 0 || n > maxSlots-from%maxSlots {
			*s = (*s)[:0]
			r.Fail()
			return
		}
		(*s)[i], end = run{from, n}, from+n
	}
}
