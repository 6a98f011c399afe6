package bolt

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"unsafe"

	"go.etcd.io/bbolt"
)

// A bucket checks what it reads, which bbolt does only for its meta pages. Each
// value starts with a CRC-32C of its key and the rest.
//
// The strings that it returns are views of the file, which die with the transaction.
type bucket struct {
	raw *bbolt.Bucket
	id  bucketID
}

const checksumSize = 4

func openBucket(tx *bbolt.Tx, id bucketID) bucket {
	raw := tx.Bucket([]byte(bucketNames[id]))
	if raw == nil {
		panic("the bucket " + bucketNames[id] + " is missing") // for guard
	}
	switch id {
	case blocksBucket, summariesBucket, detailsBucket: // these are appended to
		raw.FillPercent = 1
	}
	return bucket{raw, id}
}

func checksum(key, body []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Update(0, table, key), table, body)
}

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func unview(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// put copies body.
func (b bucket) put(key, body []byte) error {
	value := binary.LittleEndian.AppendUint32(make([]byte, 0, checksumSize+len(body)), checksum(key, body))
	return b.raw.Put(key, append(value, body...))
}

func (b bucket) verify(key, value []byte) (body string, err error) {
	if len(value) < checksumSize || binary.LittleEndian.Uint32(value) != checksum(key, value[checksumSize:]) {
		return "", damaged("entry %x in %s fails its checksum", key[:min(len(key), 32)], bucketNames[b.id])
	}
	return view(value[checksumSize:]), nil
}

// get returns a value if there is one.
func (b bucket) get(key []byte) (body string, found bool, err error) {
	value := b.raw.Get(key)
	if value == nil {
		return "", false, nil
	}
	body, err = b.verify(key, value)
	return body, err == nil, err
}

// need returns a value that must be there.
func (b bucket) need(key []byte) (string, error) {
	body, found, err := b.get(key)
	if err == nil && !found {
		err = damaged("entry %x is missing from %s", key, bucketNames[b.id])
	}
	return body, err
}

// confirmAbsent makes sure that damage does not hide a key which get did not find.
func (b bucket) confirmAbsent(key []byte) error {
	return b.descend(key, nil, func([]byte, string) (bool, error) { return false, nil })
}

// descend calls fn for the entries from the given key down, or from the last if
// that is nil, while fn returns true. A damaged entry is an error, or goes to
// onDamage if that is set.
//
// A damaged key leads a search astray only to its own neighbourhood, so checking
// the entries on both sides of the start shows that none was passed over.
func (b bucket) descend(from []byte, onDamage func(error), fn func(key []byte, body string) (bool, error)) error {
	c := b.raw.Cursor()
	var key, value []byte
	if from != nil {
		key, value = c.Seek(from)
	}
	if key == nil {
		key, value = c.Last()
	} else if bytes.Compare(key, from) < 0 && onDamage == nil {
		return damaged("%s is out of order at %x", bucketNames[b.id], from)
	}
	for first := true; key != nil; key, value = c.Prev() {
		body, err := b.verify(key, value)
		above := from != nil && bytes.Compare(key, from) > 0
		if err == nil && above && !first {
			err = damaged("%s is out of order at %x", bucketNames[b.id], from)
		}
		more := true
		if first = false; err == nil && !above {
			from = key
			more, err = fn(key, body)
		}
		switch {
		case err != nil && onDamage != nil && isDamage(err):
			onDamage(err)
		case err != nil || !more:
			return err
		}
	}
	return nil
}
