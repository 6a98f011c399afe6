package bolt

import (
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A block is a list of items, each behind its length, compressed as a whole.
// Records and texts have blocks of their own, so that a projection reads no text
// and a search no records. A deleted item is left empty, so addresses never change.
type block struct {
	data  string
	items []string // parts of data
	sum   uint32   // the checksum of the stored value, which tells its versions apart
}

func blockKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func (b *block) parse(data string) error {
	b.data, b.items = data, b.items[:0]
	r := codec.Reader{Data: data}
	for r.Data != "" {
		b.items = append(b.items, r.String())
	}
	return malformed(r.Err)
}

// A blockReader decompresses blocks, and keeps the latest few.
type blockReader struct {
	zstd *zstd.Decoder

	mu    sync.Mutex
	cache generations[uint64, *block]
}

func newBlockReader() (*blockReader, error) {
	const maxBlock, cacheBytes = 1 << 30, 4 << 20
	dec, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxBlock), zstd.WithDecoderLowmem(false))
	return &blockReader{zstd: dec, cache: generations[uint64, *block]{limit: cacheBytes}}, err
}

// read returns a block that outlives the transaction.
func (r *blockReader) read(blocks bucket, number uint64) (*block, error) {
	key := blockKey(number)
	value := blocks.raw.Get(key)
	if len(value) < checksumSize {
		return nil, damaged("block %d is missing", number)
	}
	sum := binary.LittleEndian.Uint32(value)
	r.mu.Lock()
	b, _ := r.cache.get(number)
	r.mu.Unlock()
	if b != nil && b.sum == sum {
		return b, nil
	}
	data, err := r.inflate(blocks, key, value, nil)
	if err != nil {
		return nil, err
	}
	b = &block{sum: sum, items: make([]string, 0, 64)}
	if err := b.parse(view(data)); err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.cache.put(number, b, len(data))
	r.mu.Unlock()
	return b, nil
}

// inflate checks a stored block, and decompresses it into buf's memory.
func (r *blockReader) inflate(blocks bucket, key, value, buf []byte) ([]byte, error) {
	body, err := blocks.verify(key, value)
	if err != nil {
		return nil, err
	}
	data, err := r.zstd.DecodeAll(unview(body), buf[:0])
	if err != nil {
		return nil, damaged("block %x: %v", key, err)
	}
	return data, nil
}

func (r *blockReader) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cache.clear()
}

// An itemReader reads items by address, and remembers the blocks that it has seen.
type itemReader struct {
	tx   *readTx
	seen map[uint64]*block
}

func (r *itemReader) item(address uint64) (string, error) {
	number, slot := splitAddress(address)
	b := r.seen[number]
	if b == nil {
		var err error
		if b, err = r.tx.block(number); err != nil {
			return "", err
		}
		if r.seen == nil {
			r.seen = map[uint64]*block{}
		}
		r.seen[number] = b
	}
	if slot >= len(b.items) || b.items[slot] == "" {
		return "", damaged("item %d is missing from block %d", slot, number)
	}
	return b.items[slot], nil
}

// The two kinds of block.
const (
	recordStream = iota
	textStream
)

// blockSizes is the size at which a block of each kind is full. Larger blocks
// compress better, and make it slower to read one trace.
var blockSizes = [...]int{recordStream: 16 << 10, textStream: 32 << 10}

// A tail is the block to which one kind of item is being added. It stays open
// across commits, so that a trickle of spans compresses as well as a flood.
type tail struct {
	number  uint64
	slots   int
	data    codec.Writer
	unsaved bool
}

func (t *tail) reset() {
	if cap(t.data.Buf) > 1<<20 {
		t.data.Buf = nil
	}
	*t = tail{data: codec.Writer{Buf: t.data.Buf[:0]}}
}

// generations is a cache that forgets what has not been used for a while: between
// once and twice its limit, in whatever unit put is given.
type generations[K comparable, V any] struct {
	limit, size   int
	recent, older map[K]sized[V]
}

type sized[V any] struct {
	value V
	size  int
}

func (g *generations[K, V]) get(key K) (V, bool) {
	v, ok := g.recent[key]
	if !ok {
		if v, ok = g.older[key]; ok {
			g.put(key, v.value, v.size)
		}
	}
	return v.value, ok
}

func (g *generations[K, V]) put(key K, value V, size int) {
	if g.size >= g.limit {
		clear(g.older)
		g.recent, g.older, g.size = g.older, g.recent, 0
	}
	if g.recent == nil {
		g.recent = map[K]sized[V]{}
	}
	g.recent[key] = sized[V]{value, size}
	g.size += size
}

func (g *generations[K, V]) clear() { g.recent, g.older, g.size = nil, nil, 0 }
