package bolt

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"unsafe"

	"github.com/mcpd-go/mcpd/store/bolt/internal/pages"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A bucket checks what it reads. Each value ends with a CRC-32C of its bucket, its
// key and the rest.
//
// The strings that it returns are views of the file, which die with the transaction.
type bucket struct {
	id   bucketID
	file *pages.File
	tree pages.Tree
	err  error // of finding the tree

	changes changes  // in a write transaction
	rescued *rescued // stands in for the tree of a damaged file
}

const checksumSize = 4

func openBucket(f *pages.File, id bucketID) bucket {
	b := bucket{id: id, file: f}
	b.tree, b.err = f.Bucket(unview(bucketNames[id]))
	b.err = b.fault(b.err)
	return b
}

// fault turns an error of package pages, if any, into ours.
func (b *bucket) fault(err error) error {
	if err == nil {
		return nil
	}
	return damaged("%s: %v", bucketNames[b.id], err)
}

// checksum continues that of the bucket over some pieces.
func (id bucketID) checksum(pieces ...[]byte) uint32 {
	crc, table := uint32(id)*0x01010101, crc32.MakeTable(crc32.Castagnoli)
	for _, piece := range pieces {
		crc = crc32.Update(crc, table, piece)
	}
	return crc
}

// appendValue appends body as it is stored.
func (id bucketID) appendValue(dst, key, body []byte) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, body...), id.checksum(key, body))
}

// holds reports whether an entry is sound, and of this bucket.
func (id bucketID) holds(key, value []byte) bool {
	n := len(value) - checksumSize
	if n < 0 || len(key) != keySizes[id] && id != metaBucket {
		return false
	}
	want := binary.LittleEndian.Uint32(value[n:])
	if end := len(key); cap(key) > end+n && &key[:end+1][end] == &value[0] { // as in a page, which saves a call
		return id.checksum(key[:end+n]) == want
	}
	return id.checksum(key, value[:n]) == want
}

// bodyOf returns a value without its checksum.
func bodyOf(value []byte) string { return codec.View(value[:len(value)-checksumSize]) }

func (id bucketID) verify(key, value []byte) (body string, err error) {
	if !id.holds(key, value) {
		return "", damaged("entry %x in %s fails its checksum", key[:min(len(key), maxKeySize)], bucketNames[id])
	}
	return bodyOf(value), nil
}

func unview(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// seek is [pages.Cursor.Seek], and makes sure that no damage hides the key.
func (b *bucket) seek(c *pages.Cursor, key []byte) (found bool, err error) {
	if c.Tree = b.tree; b.err != nil {
		return false, b.err
	}
	if c.Seek(key) {
		return true, nil
	}
	if c.Valid() {
		_, err = b.id.verify(c.Entry())
	}
	if next := *c; err == nil && next.Next() {
		_, err = b.id.verify(next.Entry())
	} else if err == nil {
		err = b.fault(next.Err)
	}
	return false, err
}

// stored returns a value that has yet to be verified, or nil.
func (b *bucket) stored(key []byte) ([]byte, error) {
	if value, changed := b.changes[string(key)]; changed {
		return value, nil
	}
	if b.rescued != nil {
		return b.rescued.get(b.file, key), nil
	}
	var c pages.Cursor
	if found, err := b.seek(&c, key); !found {
		return nil, err
	}
	_, value := c.Entry()
	if value == nil {
		return nil, damaged("entry %x in %s is out of place", key, bucketNames[b.id])
	}
	return value, nil
}

// get returns a value if there is one.
func (b *bucket) get(key []byte) (body string, found bool, err error) {
	value, err := b.stored(key)
	if value == nil {
		return "", false, err
	}
	body, err = b.id.verify(key, value)
	return body, err == nil, err
}

// need returns a value that must be there.
func (b *bucket) need(key []byte) (string, error) {
	body, found, err := b.get(key)
	if err == nil && !found {
		err = damaged("entry %x is missing from %s", key, bucketNames[b.id])
	}
	return body, err
}

// descend calls fn for the entries from the given key down, or from the last if
// that is nil, while fn returns true. It does not see the transaction's own changes.
func (b *bucket) descend(from []byte, fn func(key []byte, body string) (bool, error)) error {
	if b.rescued != nil {
		return b.rescued.descend(b.file, from, fn)
	}
	var c pages.Cursor
	if _, err := b.seek(&c, from); err != nil {
		return err
	}
	for more := c.Valid(); more; more = c.Prev() {
		key, value := c.Entry()
		body, err := b.id.verify(key, value)
		if err == nil {
			more, err = fn(key, body)
		}
		if err != nil || !more {
			return err
		}
	}
	return b.fault(c.Err)
}

// each calls fn for all entries, as the transaction has left them, in no order. fn
// must not change the bucket.
func (b *bucket) each(fn func(key []byte, body string) error) error {
	for key, value := range b.changes {
		if value != nil {
			if err := fn(unview(key), bodyOf(value)); err != nil {
				return err
			}
		}
	}
	return b.descend(nil, func(key []byte, body string) (bool, error) {
		if _, changed := b.changes[string(key)]; changed {
			return true, nil
		}
		return true, fn(key, body)
	})
}

// last returns the greatest key before the transaction, or nil.
func (b *bucket) last() (last []byte, err error) {
	err = b.descend(nil, func(key []byte, _ string) (bool, error) {
		last = bytes.Clone(key)
		return false, nil
	})
	return last, err
}
