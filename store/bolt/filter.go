package bolt

// Each block of texts has a filter, which tells a search that most phrases are not in
// it. The filter is a bitmap with one bit set for each gram of the folded texts (see
// filter_forms.go). One gram ends at each byte: 8 bytes if the third or fourth from the
// end is a space, else 5 if they are letters, else 4. A text that holds a phrase holds all
// its grams, so if one of their bits is clear the block need not be read. The grams of 5
// tell a word from others with the same syllables, and those of 8 a phrase from the same
// words in another order.
//
// A stored filter is the rules' version, which decides how text is folded, and then
// the bitmap. It is put and deleted with its block, and holds nothing of erased texts.

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A gram is the hash of some bytes of folded text. It is part of the file format.
type gram uint32

// A window is the end of some text.
type window struct {
	bytes   uint64 // the last 8, the latest in the lowest bits
	classes uint   // two bits for each, likewise
}

// The classes of a byte. Letters are told from digits and spaces by one bit.
const isLetter, isSpace = 1, 2

var classOf = func() (table [256]uint8) {
	for c := range table {
		table[c] = uint8(c>>6&1) * isLetter
	}
	table[' '] = isSpace
	return table
}()

// fiveLetters is the classes of a window that ends in five letters.
const fiveLetters = 0b01_01_01_01_01

// gramMasks selects the bytes of the gram that ends a window, by its last five classes.
var gramMasks = func() (table [1 << 10]uint64) {
	for classes := range table {
		switch {
		case (classes>>4|classes>>6)&isSpace != 0:
			table[classes] = 1<<64 - 1
		case classes == fiveLetters:
			table[classes] = 1<<40 - 1
		default:
			table[classes] = 1<<32 - 1
		}
	}
	return table
}()

func (w window) push(c byte) window {
	return window{w.bytes<<8 | uint64(c), w.classes<<2 | uint(classOf[c])}
}

func (w window) gramMask() uint64 { return gramMasks[w.classes%uint(len(gramMasks))] }

func (w window) gram() gram { return gram((w.bytes & w.gramMask()) * 0x9e3779b97f4a7c15 >> 32) }

// bit returns the gram's place in a bitmap of so many bits.
func (g gram) bit(bits uint64) uint64 { return uint64(g) * bits >> 32 }

// phraseGrams returns the grams that a folded phrase has in any text, which are those
// that do not depend on what comes before it.
func phraseGrams(phrase string) (grams []gram) {
	w := window{classes: fiveLetters} // the unknown bytes may be letters, which make the longest grams
	var known uint64                  // a mask of the bytes that are the phrase's
	for _, c := range new(formBuffers).plain(phrase) {
		w = w.push(c)
		known = known<<8 | 0xff
		if w.gramMask() <= known {
			grams = append(grams, w.gram())
		}
	}
	return grams
}

// bitmapSize returns the size of a block's bitmap: a little under a fifth of the compressed
// block, which is a good measure of how many different grams that has.
func bitmapSize(compressedSize int) int {
	const least, halfPage, entryOverhead = 16, pageSize / 2, 40
	size := compressedSize * 2 / 11
	if size < halfPage {
		return max(size, least)
	}
	// bbolt puts them in pairs, and a third of the room would be lost if those did
	// not fill whole pages.
	return (size+halfPage/2)/halfPage*halfPage - entryOverhead
}

// A filterBuilder makes filters, in memory that it uses again.
type filterBuilder struct {
	encoded []byte // the last filter, as it is stored
	// marks has a byte for each bit of the bitmap. To set one takes no read.
	marks []byte
	forms formBuffers
}

// build makes the filter for the data of a block.
func (b *filterBuilder) build(data []byte, compressedSize, rules int) {
	b.marks = append(reusable(b.marks), make([]byte, 8*bitmapSize(compressedSize))...)
	r := codec.Reader{Data: codec.View(data)}
	for r.Data != "" {
		markGrams(b.marks, b.forms.ofText(r.String()))
	}
	b.forms.reset()

	b.encoded = binary.AppendUvarint(reusable(b.encoded), uint64(rules))
	for eight := range slices.Chunk(b.marks, 8) {
		// Multiplying by this moves the lowest bit of each of eight bytes into the top byte.
		const gatherLowBits = 0x0102040810204080
		b.encoded = append(b.encoded, byte(binary.LittleEndian.Uint64(eight)*gatherLowBits>>56))
	}
}

// markGrams sets the mark of each gram of a text.
func markGrams(marks, text []byte) {
	var w window
	for _, c := range text {
		w = w.push(c)
		marks[w.gram().bit(uint64(len(marks)))] = 1
	}
}

// readFilter returns the bitmap of a stored filter, or "" if other rules made it.
func readFilter(stored string, rules int) (bitmap string) {
	r := codec.Reader{Data: stored}
	if r.Uint() != uint64(rules) {
		return ""
	}
	return r.Data
}

// A probe has the grams of each spelling of a phrase.
type probe [][]gram

func newProbe(phrases []string) probe {
	p := make(probe, len(phrases))
	for i, phrase := range phrases {
		p[i] = phraseGrams(phrase)
	}
	return p
}

// passes reports whether a block with this bitmap may hold the phrase. An empty one
// lets everything pass.
func (p probe) passes(bitmap string) bool {
	if bitmap == "" {
		return true
	}
	isClear := func(g gram) bool {
		bit := g.bit(8 * uint64(len(bitmap)))
		return bitmap[bit/8]&(1<<(bit%8)) == 0
	}
	return slices.ContainsFunc(p, func(grams []gram) bool { return !slices.ContainsFunc(grams, isClear) })
}

// makeFilter returns the filter that a block should have, or nil if the block is gone.
func (tx *readTx) makeFilter(number uint64) ([]byte, error) {
	compressed, found, err := tx.bucket(blocksBucket).get(blockKey(number))
	if !found {
		return nil, err
	}
	var builder filterBuilder
	err = tx.eachBlock([]uint64{number}, func(_ int, b *block) error {
		builder.build(b.data, len(compressed), tx.store.rules)
		return nil
	})
	return builder.encoded, err
}

// ensureFilter gives a block of texts a filter by this store's rules, unless it has one.
func (tx *writeTx) ensureFilter(number uint64) error {
	stored, _, err := tx.bucket(filtersBucket).get(blockKey(number))
	if err == nil && readFilter(stored, tx.store.rules) != "" {
		return nil
	}
	return tx.remakeFilter(number)
}

func (tx *writeTx) remakeFilter(number uint64) error {
	filter, err := tx.makeFilter(number)
	if isDamage(err) {
		filter = []byte{0} // of no rules, so that a search reads the block and reports it
	} else if err != nil || filter == nil {
		return err
	}
	tx.bucket(filtersBucket).put(blockKey(number), filter)
	tx.changed = true
	return nil
}

// staleFilters returns the blocks whose filters claim this store's rules, and yet
// differ from what these give.
func (s *Store) staleFilters(ctx context.Context) (stale []uint64, err error) {
	check := func(tx *readTx, key []byte, stored string) error {
		fresh, err := tx.makeFilter(blockNumber(key))
		switch {
		case err != nil:
			return err
		case fresh == nil:
			return damaged("block %d is missing, though it has a filter", blockNumber(key))
		case readFilter(stored, s.rules) != "" && stored != string(fresh):
			return errStale
		}
		return nil
	}
	err = s.eachInParallel(ctx, filtersBucket, check, func(key []byte, result error) error {
		if errors.Is(result, errStale) {
			stale = append(stale, blockNumber(key))
			return nil
		}
		return result
	})
	return stale, err
}
