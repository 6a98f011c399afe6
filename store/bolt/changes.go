package bolt

import (
	"bytes"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// changes are what a transaction does to a bucket: new values, and nil for those
// that go. bbolt gets them at the commit and in order of key, since it takes
// quadratic time over keys in any other order, and its cursors stop early, or never,
// once a transaction has emptied a page.
type changes map[string][]byte

// put copies key and body.
func (b *bucket) put(key, body []byte) {
	both := append(make([]byte, 0, len(key)+checksumSize+len(body)), key...)
	both = b.id.appendValue(both, key, body)
	b.changes[codec.View(both[:len(key)])] = both[len(key):]
}

func (b *bucket) delete(key []byte) { b.changes[string(key)] = nil }

// A plan is a bucket's changes, ready for bbolt. It holds no view of the file.
type plan struct {
	id      bucketID
	keys    [][]byte
	changes changes
	fill    float64
}

// plan sorts the changes, and checks the pages that they touch.
func (b *bucket) plan() (plan, error) {
	p := plan{b.id, make([][]byte, 0, len(b.changes)), b.changes, bbolt.DefaultFillPercent}
	if b.err != nil {
		return p, b.err
	}
	for key := range b.changes {
		p.keys = append(p.keys, unview(key))
	}
	slices.SortFunc(p.keys, bytes.Compare)
	deleted := func(i int) bool { return b.changes[string(p.keys[i])] == nil }
	switch b.id {
	case blocksBucket:
		p.fill = 1
	case summariesBucket, detailsBucket:
		// Full pages suit appends, but split into nearly empty ones if traces settle out of order.
		last, err := b.last()
		if err != nil {
			return p, err
		}
		p.fill = 1
		for i := 0; p.fill == 1 && i < len(p.keys) && bytes.Compare(p.keys[i], last) < 0; i++ {
			if !deleted(i) {
				p.fill = 0.6
			}
		}
	}
	return p, b.fault(b.tree.Vet(p.keys, deleted))
}

func (p *plan) apply(tx *bbolt.Tx) (err error) {
	raw := tx.Bucket(unview(bucketNames[p.id]))
	raw.FillPercent = p.fill
	for _, key := range p.keys {
		if value := p.changes[string(key)]; value == nil {
			err = raw.Delete(key)
		} else {
			err = raw.Put(key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
