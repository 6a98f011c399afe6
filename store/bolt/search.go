package bolt

import (
	"slices"

	"github.com/mcpd-go/mcpd/store/internal/backend"
)

// A search looks for a phrase in the texts of many traces. It reads each block
// once, however many traces share it, and leaves the cache of blocks alone.
type search struct {
	tx      *readTx
	matcher *backend.TextMatcher
	hits    map[uint64][]int // by block: the slots that hold the phrase
	buf     []byte
}

func newSearch(tx *readTx, m *backend.TextMatcher) *search {
	return &search{tx: tx, matcher: m, hits: map[uint64][]int{}}
}

func (s *search) inAny(texts addressSet) (bool, error) {
	for address := range texts.all() {
		number, slot := splitAddress(address)
		hits, known := s.hits[number]
		if !known {
			var err error
			if hits, err = s.searchBlock(number); err != nil {
				return false, err
			}
			s.hits[number] = hits
		}
		if _, found := slices.BinarySearch(hits, slot); found {
			return true, nil
		}
	}
	return false, nil
}

func (s *search) searchBlock(number uint64) (hits []int, err error) {
	blocks, key := s.tx.bucket(blocksBucket), blockKey(number)
	if s.buf, err = s.tx.store.blocks.inflate(blocks, key, blocks.raw.Get(key), s.buf); err != nil || !s.matcher.Match(view(s.buf)) {
		return nil, err
	}
	var b block
	err = b.parse(view(s.buf))
	for slot, text := range b.items {
		if s.matcher.Match(text) {
			hits = append(hits, slot)
		}
	}
	return hits, err
}
