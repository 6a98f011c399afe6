package bolt

import (
	"cmp"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A compressor compresses blocks and makes their filters on other goroutines, while
// the writer goes on to the next trace. It uses its memory again.
type compressor struct {
	zstd    *zstd.Encoder
	running sync.WaitGroup
	jobs    [16]compression
	started int   // how many of jobs are in use
	err     error // of a job that panicked
}

// A compression is the work on one block.
type compression struct {
	number     uint64
	kind       blockKind
	data       []byte
	compressed []byte
	filter     filterBuilder
	err        error
}

func newCompressor() (*compressor, error) {
	enc, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
	if err != nil {
		return nil, err
	}
	return &compressor{zstd: enc}, nil
}

// reusable empties a buffer, or drops it if an unusual item has made it large.
func reusable(buf []byte) []byte {
	if cap(buf) > 256<<10 {
		return nil
	}
	return buf[:0]
}

// putBlock starts to compress a copy of data. The block, and its filter if it holds
// texts, are in their buckets after the next awaitBlocks.
func (tx *writeTx) putBlock(number uint64, kind blockKind, data []byte) {
	c := tx.compressor
	if c.started == len(c.jobs) {
		tx.awaitBlocks()
	}
	job := &c.jobs[c.started]
	c.started++
	job.number = number
	job.kind = kind
	job.data = append(job.data, data...)
	rules := tx.store.rules
	work := func() {
		job.err = guard(func() error {
			job.compressed = c.zstd.EncodeAll(job.data, job.compressed)
			if kind == textBlock {
				job.filter.build(job.data, len(job.compressed), rules)
			}
			return nil
		})
	}
	if len(data) < maxOpenTail {
		work() // it would take longer to wake another core
	} else {
		c.running.Go(work)
	}
}

// awaitBlocks waits for the blocks that are being compressed, and puts them.
func (tx *writeTx) awaitBlocks() {
	c := tx.compressor
	c.running.Wait()
	for i := range c.started {
		job := &c.jobs[i]
		c.err = cmp.Or(c.err, job.err)
		key := blockKey(job.number)
		tx.bucket(blocksBucket).put(key, job.compressed)
		if job.kind == textBlock {
			tx.bucket(filtersBucket).put(key, job.filter.encoded)
		}
		job.data = reusable(job.data)
		job.compressed = reusable(job.compressed)
	}
	c.started = 0
}
