package bolt

import (
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A deflater compresses blocks, in memory that it uses again. Full ones are done on
// other goroutines, while the writer goes on to the next trace.
type deflater struct {
	zstd    *zstd.Encoder
	running sync.WaitGroup
	started int
	jobs    [16]deflation
	scratch []byte
}

type deflation struct {
	number           uint64
	data, compressed []byte
}

func newDeflater() (*deflater, error) {
	enc, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
	if err != nil {
		return nil, err
	}
	return &deflater{zstd: enc}, nil
}

// reusable empties a buffer, or drops it if an unusual item has made it large.
func reusable(buf []byte) []byte {
	if cap(buf) > 256<<10 {
		return nil
	}
	return buf[:0]
}

// putBlock compresses a block and puts it.
func (tx *writeTx) putBlock(number uint64, data []byte) {
	d := tx.deflater
	d.scratch = d.zstd.EncodeAll(data, d.scratch)
	tx.bucket(blocksBucket).put(blockKey(number), d.scratch)
	d.scratch = reusable(d.scratch)
}

// putBlockLater is putBlock by the next awaitBlocks. It takes data, and returns an
// empty buffer in its place.
func (tx *writeTx) putBlockLater(number uint64, data []byte) (spare []byte) {
	d := tx.deflater
	if d.started == len(d.jobs) {
		tx.awaitBlocks()
	}
	j := &d.jobs[d.started]
	d.started++
	spare, j.number, j.data = j.data, number, data
	d.running.Go(func() { j.compressed = d.zstd.EncodeAll(j.data, j.compressed) })
	return spare
}

func (tx *writeTx) awaitBlocks() {
	d := tx.deflater
	d.running.Wait()
	for i := range d.jobs[:d.started] {
		j := &d.jobs[i]
		tx.bucket(blocksBucket).put(blockKey(j.number), j.compressed)
		j.data, j.compressed = reusable(j.data), reusable(j.compressed)
	}
	d.started = 0
}
