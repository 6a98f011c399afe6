package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"

	"go.etcd.io/bbolt"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/internal/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// formatVersion changes only when older code could misread a file. A file of
// every released version must open for ever. docs/file-format.md has the layout.
const formatVersion = 1

const pageSize = 4096

type bucketID int

const (
	metaBucket       bucketID = iota // formatKey, stateKey
	blocksBucket                     // block number → compressed records or texts
	liveBucket                       // trace id → entry of a trace that is still changing
	summariesBucket                  // start, trace id → summary; serves lists, newest first
	detailsBucket                    // start, trace id → facts and addresses
	idsBucket                        // trace id → start
	indexBucket                      // key of an id, start, trace id → nothing
	tombstonesBucket                 // tombstone key → through, expires
	bucketCount
)

var bucketNames = [bucketCount]string{"mcpd", "blocks", "live", "summaries", "details", "ids", "index", "tombstones"}

const (
	formatKey = "format"
	stateKey  = "state"
)

// appendPosition appends a key that sorts as positions do.
func appendPosition(key []byte, at backend.Position) []byte {
	return append(binary.BigEndian.AppendUint64(key, uint64(at.Key)^1<<63), at.TraceID[:]...)
}

const positionSize = 24

func positionKey(at backend.Position) []byte {
	return appendPosition(make([]byte, 0, positionSize), at)
}

func indexKey(id uint64, at backend.Position) []byte {
	return appendPosition(binary.BigEndian.AppendUint64(make([]byte, 0, 8+positionSize), id), at)
}

// keyPosition reads the position at the end of a key.
func keyPosition(key []byte) backend.Position {
	key = key[len(key)-positionSize:]
	return backend.Position{Key: int64(binary.BigEndian.Uint64(key) ^ 1<<63), TraceID: mcpd.TraceID(key[8:])}
}

// state is what writers need to know of one another.
type state struct {
	// epoch changes when addresses may have died, and stamp at every commit.
	epoch, stamp uint64
	lastBlock    uint64
	tails        [2]uint64 // the blocks of records and of texts that still have room
	live         int       // entries in the live bucket
	remnants     bool      // free pages may hold what was deleted
}

func readState(meta bucket) (s state, err error) {
	value, err := meta.need([]byte(stateKey))
	if err != nil {
		return s, err
	}
	r := codec.Reader{Data: value}
	s = state{r.Fixed(), r.Fixed(), r.Uint(), [2]uint64{r.Uint(), r.Uint()}, int(r.Uint()), r.Flags() != 0}
	return s, malformed(r.Err)
}

func (s *state) write(meta bucket) error {
	s.stamp = rand.Uint64()
	var w codec.Writer
	w.Fixed(s.epoch)
	w.Fixed(s.stamp)
	w.Uint(s.lastBlock)
	w.Uint(s.tails[0])
	w.Uint(s.tails[1])
	w.Len(s.live)
	w.Flags(s.remnants)
	return meta.put([]byte(stateKey), w.Buf)
}

func initialize(db *bbolt.DB) error {
	return db.Update(func(tx *bbolt.Tx) error {
		for _, name := range bucketNames {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		meta := openBucket(tx, metaBucket)
		if err := meta.put([]byte(formatKey), binary.BigEndian.AppendUint32(nil, formatVersion)); err != nil {
			return err
		}
		return (&state{epoch: rand.Uint64()}).write(meta)
	})
}

// inspect refuses a database that this code must not read or write.
func inspect(db *bbolt.DB, _ *os.File, size int64, o *Options) error {
	return db.View(func(tx *bbolt.Tx) error {
		if size < tx.Size() && o.OnDamage == nil {
			return damaged("it is cut short: %d bytes of %d", size, tx.Size())
		}
		if tx.Bucket([]byte(bucketNames[metaBucket])) == nil {
			return fmt.Errorf("%w: it is a bbolt file, but not mcpd's", ErrFormat)
		}
		value, err := openBucket(tx, metaBucket).need([]byte(formatKey))
		if err != nil {
			return err
		}
		if version := binary.BigEndian.Uint32([]byte(value)); version != formatVersion {
			return fmt.Errorf("%w: it has version %d, and this mcpd reads version %d; upgrade mcpd", ErrFormat, version, formatVersion)
		}
		return nil
	})
}

// explainOpen tells a fault of the system from one of the file's contents.
func explainOpen(_ string, err error) error {
	if _, system := errors.AsType[*fs.PathError](err); system || errors.Is(err, ErrFormat) {
		return err
	}
	return fmt.Errorf("%w: it is not a store, or its first pages are damaged: %w", ErrFormat, err)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s (mcpd check lists the damage, and mcpd export --salvage rescues the rest)", ErrCorrupt, fmt.Sprintf(format, args...))
}

// malformed turns a decoder's error, if any, into ours.
func malformed(err error) error {
	if err != nil && errors.Is(err, codec.ErrMalformed) {
		return damaged("%v", err)
	}
	return err
}

func isDamage(err error) bool { return errors.Is(err, ErrCorrupt) }
