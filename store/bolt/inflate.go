package bolt

import (
	"errors"
	"runtime"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

// An inflater decompresses blocks, and keeps the latest in memory that it uses again.
// Traces that are neighbours in time share their blocks.
type inflater struct {
	zstd  *zstd.Decoder
	slots [128]struct { // by the block's number
		sync.Mutex
		id blockID
		block
	}
}

// A blockID tells a block from others, and from its own earlier versions.
type blockID struct {
	number   uint64
	size     int
	checksum [checksumSize]byte
}

// use calls fn with the contents of a stored block, which are valid during the call.
func (in *inflater) use(number uint64, value []byte, fn func(*block) error) error {
	body, err := blocksBucket.verify(blockKey(number), value)
	if err != nil {
		return err
	}
	slot := &in.slots[number%uint64(len(in.slots))]
	slot.Lock()
	defer slot.Unlock()
	if id := (blockID{number, len(body), [checksumSize]byte(value[len(body):])}); slot.id != id {
		slot.id = blockID{}
		if slot.data, err = in.zstd.DecodeAll(unview(body), slot.data[:0]); err != nil {
			return damaged("block %d: %v", number, err)
		}
		if err := slot.parse(); err != nil {
			return err
		}
		slot.id = id
	}
	if err = fn(&slot.block); cap(slot.data) > 128<<10 {
		slot.id, slot.block = blockID{}, block{}
	}
	return err
}

func newInflater() (*inflater, error) {
	const maxBlock = 1 << 30
	dec, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxBlock), zstd.WithDecoderLowmem(false))
	return &inflater{zstd: dec}, err
}

// eachBlock calls fn with the place in numbers and the contents of each block, which
// are valid during the call. Decompressing is most of any read, so the calls may
// come from several goroutines at once.
func (tx *readTx) eachBlock(numbers []uint64, fn func(i int, b *block) error) error {
	blocks, in := tx.bucket(blocksBucket), tx.store.inflater
	values := make([][]byte, len(numbers))
	for i, number := range numbers {
		var err error
		if values[i], err = blocks.stored(blockKey(number)); err != nil {
			return err
		} else if values[i] == nil {
			return damaged("block %d is missing", number)
		}
	}
	var next atomic.Int64
	work := func() error {
		for i := int(next.Add(1)) - 1; i < len(numbers); i = int(next.Add(1)) - 1 {
			if err := in.use(numbers[i], values[i], func(b *block) error { return fn(i, b) }); err != nil {
				return err
			}
		}
		return nil
	}
	const maxWorkers = 4
	errs := make([]error, max(1, min(len(numbers)/2, runtime.GOMAXPROCS(0), maxWorkers)))
	var helpers sync.WaitGroup
	for i := range errs[1:] {
		helpers.Go(func() { errs[i+1] = guard(work) })
	}
	errs[0] = guard(work)
	helpers.Wait()
	return errors.Join(errs...)
}

// items is a set of items that have been copied out of their blocks.
type items struct {
	addresses []uint64 // sorted
	values    []string
}

// fetch reads the items at the given addresses, and each block once.
func (tx *readTx) fetch(sets ...addressSet) (it items, err error) {
	all := slices.Concat(sets...)
	all.normalize()
	it.addresses = slices.AppendSeq(make([]uint64, 0, all.len()), all.all())
	it.values = make([]string, len(it.addresses))
	numbers := all.blocks()
	return it, tx.eachBlock(numbers, func(i int, b *block) error {
		from, to := it.place(numbers[i]<<slotBits), it.place((numbers[i]+1)<<slotBits)
		values, size := it.values[from:to], 0
		for j, address := range it.addresses[from:to] {
			_, slot := splitAddress(address)
			if slot >= len(b.items) || b.items[slot] == "" {
				return damaged("item %d is missing from block %d", slot, numbers[i])
			}
			values[j], size = b.items[slot], size+len(b.items[slot])
		}
		var copies strings.Builder
		copies.Grow(size)
		for j, value := range values {
			copies.WriteString(value)
			values[j] = copies.String()[copies.Len()-len(value):]
		}
		return nil
	})
}

func (it *items) place(address uint64) int {
	return sort.Search(len(it.addresses), func(i int) bool { return it.addresses[i] >= address })
}

func (it *items) get(address uint64) (string, error) {
	if i := it.place(address); i < len(it.addresses) && it.addresses[i] == address {
		return it.values[i], nil
	}
	return "", damaged("a record refers to item %d, which its trace does not list", address)
}

// each calls fn with the items of a set that was fetched.
func (it *items) each(set addressSet, fn func(item string) error) error {
	for address := range set.all() {
		item, err := it.get(address)
		if err == nil {
			err = fn(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
