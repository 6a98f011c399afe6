package bolt

import (
	"encoding/binary"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A block is a list of items, each behind its length, compressed as a whole.
// Records and texts have blocks of their own, so that a projection reads no text
// and a search no records. A deleted item is left empty, so addresses never change.
type block struct {
	data  []byte
	items []string // views of data
}

func blockKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func (b *block) parse() error {
	b.items = b.items[:0]
	r := codec.Reader{Data: codec.View(b.data)}
	for r.Data != "" {
		if len(b.items) == maxSlots {
			return damaged("a block has too many items")
		}
		b.items = append(b.items, r.String())
	}
	return malformed(r.Err)
}

// The two kinds of block.
const (
	recordStream = iota
	textStream
)

// blockSizes is the size at which a block of each kind is full. Larger blocks
// compress better, and make it slower to read one trace.
var blockSizes = [...]int{recordStream: 32 << 10, textStream: 48 << 10}

// openTail is the size up to which a block is compressed again to add to it.
const openTail = 16 << 10

// A tail is the block to which one kind of item is being added. It stays open
// across commits, so that a trickle of spans compresses as well as a flood.
type tail struct {
	number  uint64
	slots   int
	data    codec.Writer
	unsaved bool
}

func (t *tail) reset() { *t = tail{data: codec.Writer{Buf: reusable(t.data.Buf)}} }
