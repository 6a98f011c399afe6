package receiver

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mcpd-go/mcpd"
)

// ImportOptions configures [Import]. Each zero field means its default.
type ImportOptions struct {
	// MaxRecordSize bounds one JSON object or protobuf request, in bytes. The
	// default is 256 MiB.
	MaxRecordSize int
	// Labels is as [Options.Labels].
	Labels []string
	// OnBadRecord is told of each part of the input that is not kept.
	OnBadRecord func(*BadRecord)
}

// An ImportResult counts the records that were kept, and the bad ones.
type ImportResult struct {
	Spans    int `json:"spans"`
	Logs     int `json:"logs"`
	Metrics  int `json:"metrics"`
	Scores   int `json:"scores"`
	Feedback int `json:"feedback"`
	Notes    int `json:"notes"`
	// Rejected counts bad records. A line that cannot be read at all is one.
	Rejected int `json:"rejected"`
}

// A BadRecord says where the input holds something that was not kept, and why.
type BadRecord struct {
	// Line is where the JSON object that holds it begins. In protobuf it is zero,
	// and Request counts the requests. Both count from 1.
	Line, Request int
	Err           error
}

func (b *BadRecord) Error() string {
	if b.Line == 0 {
		return fmt.Sprintf("request %d: %v", b.Request, b.Err)
	}
	return fmt.Sprintf("line %d: %v", b.Line, b.Err)
}

// Unwrap returns the cause and [mcpd.ErrInvalid].
func (b *BadRecord) Unwrap() []error { return []error{b.Err, mcpd.ErrInvalid} }

// Import reads records from r into rec as they come, and returns once they are
// kept. It tells these forms apart by itself, gzipped or not:
//
//   - JSON objects, one to a line, pretty-printed or in an array, each an OTLP
//     request, a [mcpd.Batch], a trace as package store marshals it, a download from
//     Jaeger, Tempo or Langfuse, or a record from Python's console exporter;
//   - OTLP requests in protobuf, each after its length in four bytes, as the
//     Collector's file exporter writes them;
//   - one OTLP request in protobuf.
//
// A bad record costs no other. If there were any, the error wraps the first
// [*BadRecord]. Input that is not blank and has no record at all is an error too.
// Importing the same input again adds nothing.
func Import(ctx context.Context, rec *mcpd.Recorder, r io.Reader, o *ImportOptions) (ImportResult, error) {
	im := &importer{ImportOptions: *cmp.Or(o, new(ImportOptions)), ctx: ctx, rec: rec, places: map[mcpd.Signal][]place{}}
	im.consoleCalls = map[consoleCall]mcpd.SpanID{}
	if im.MaxRecordSize <= 0 {
		im.MaxRecordSize = defaultRecordSize
	}
	readErr := im.read(r)
	im.reportHeld()
	if im.ingestErr == nil {
		im.ingest()
	}
	switch {
	case im.ingestErr != nil:
		return im.result, im.ingestErr
	case readErr != nil && !errors.Is(readErr, io.EOF):
		return im.result, fmt.Errorf("reading the input: %w", readErr)
	case im.result.Rejected > 1:
		return im.result, fmt.Errorf("%w (and %d more)", im.firstBad, im.result.Rejected-1)
	case im.firstBad != nil:
		return im.result, im.firstBad
	case im.hasContent && im.result == ImportResult{}:
		return im.result, fmt.Errorf("%w input: it holds no span, log or other record", mcpd.ErrInvalid)
	}
	return im.result, nil
}

const (
	defaultRecordSize = 256 << 20
	readBufferSize    = 1 << 20
	// Records are gathered up to these sizes, to spare the store a commit for every line.
	batchRecords = 4096
	batchBytes   = 8 << 20
)

// A place is where in the input a record is. See [BadRecord].
type place struct{ line, request int }

type importer struct {
	ImportOptions
	ctx context.Context
	rec *mcpd.Recorder
	in  *bufio.Reader

	result     ImportResult
	firstBad   *BadRecord
	hasContent bool  // the input is not blank
	ingestErr  error // ends the import

	// What tells a program's prints from bad records; see prints.go.
	hasRecord, isConsole bool
	held                 []heldText
	// consoleCalls has the first span of each call in console output.
	consoleCalls map[consoleCall]mcpd.SpanID

	// What waits for Ingest, with its size and the place of each record.
	batch  mcpd.Batch
	bytes  int
	places map[mcpd.Signal][]place
}

// read tells the encoding by the first bytes, and reads the input to its end.
func (im *importer) read(r io.Reader) error {
	im.in = bufio.NewReaderSize(r, readBufferSize)
	if magic, _ := im.in.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(im.in)
		if err != nil {
			return err
		}
		im.in = bufio.NewReaderSize(unzipped, readBufferSize)
	}
	first, err := im.in.Peek(1)
	switch {
	case err != nil:
		return err
	case first[0] < '\t': // the high byte of a length
		return im.readFrames()
	case first[0] == '\n' && im.looksLikeProtobuf():
		return im.readRequest()
	}
	text := transform.NewReader(im.in, unicode.BOMOverride(transform.Nop))
	im.in = bufio.NewReaderSize(text, readBufferSize)
	return im.readObjects()
}

// looksLikeProtobuf tells a request, whose first tag is a line feed, from text that
// starts with a blank line. A request soon has a tag for field 2, which no text has.
func (im *importer) looksLikeProtobuf() bool {
	head, _ := im.in.Peek(512) // a shorter input is all there
	return bytes.IndexByte(head, byte(protowire.EncodeTag(2, protowire.BytesType))) >= 0
}

func (im *importer) errTooLarge() error { return fmt.Errorf("larger than %d bytes", im.MaxRecordSize) }

// readRequest reads input that is one request in protobuf.
func (im *importer) readRequest() error {
	at := place{request: 1}
	body, err := io.ReadAll(io.LimitReader(im.in, int64(im.MaxRecordSize)+1))
	switch {
	case len(body) > im.MaxRecordSize:
		im.bad(at, 1, im.errTooLarge())
	case err == nil:
		im.addRequest(at, body)
	}
	return err
}

// readFrames reads requests in protobuf, each after its length.
func (im *importer) readFrames() error {
	var body bytes.Buffer
	for at := (place{request: 1}); im.ingestErr == nil; at.request++ {
		var size uint32
		err := binary.Read(im.in, binary.BigEndian, &size)
		if errors.Is(err, io.EOF) {
			return nil
		}
		body.Reset()
		var dst io.Writer = &body
		tooLarge := int64(size) > int64(im.MaxRecordSize)
		if tooLarge {
			dst = io.Discard
		}
		if err == nil {
			_, err = io.CopyN(dst, im.in, int64(size))
		}
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			im.bad(at, 1, errors.New("the input ends in the middle of it"))
			return nil
		case err != nil:
			return err
		case tooLarge:
			im.bad(at, 1, im.errTooLarge())
		default:
			im.addRequest(at, body.Bytes())
		}
	}
	return nil
}

func (im *importer) addRequest(at place, body []byte) {
	d := newDecoder(im.Labels, im.MaxRecordSize)
	err := d.protoRequest(protoSignal(body), body)
	im.add(at, len(body), d, err)
}

func (im *importer) addObject(at place, text []byte) {
	d := newDecoder(im.Labels, im.MaxRecordSize)
	err := d.fileObject(text)
	switch {
	case err != nil:
		im.unreadable(at, text, 1, err)
		return
	case d.fromConsole:
		im.isConsole = true
		im.held = nil
		im.separateTwins(d.batch.Spans)
	case d.batch.Len() > 0:
		im.hasRecord = true
		im.reportHeld()
	case d.rejected > 0:
		im.unreadable(at, text, d.rejected, d.cause)
		return
	}
	im.add(at, len(text), d, nil)
}

// add queues what d has decoded of size bytes, unless err says that all are bad.
func (im *importer) add(at place, size int, d *decoder, err error) {
	im.hasContent = true
	if err != nil {
		im.bad(at, 1, err)
		return
	}
	if d.rejected > 0 {
		im.bad(at, d.rejected, d.cause)
	}
	for _, t := range im.tallies(&d.batch) {
		im.places[t.signal] = append(im.places[t.signal], slices.Repeat([]place{at}, t.inBatch)...)
	}
	im.batch.Append(d.batch)
	im.bytes += size
	// The next read may wait for a silent pipe, and records must not wait with it.
	mayBlock := im.in.Buffered() <= len("\r\n")
	if im.batch.Len() >= batchRecords || im.bytes >= batchBytes || mayBlock {
		im.ingest()
	}
}

// bad counts n records as rejected for one cause.
func (im *importer) bad(at place, n int, cause error) {
	im.reportHeld() // it came earlier
	bad := &BadRecord{Line: at.line, Request: at.request, Err: cause}
	im.result.Rejected += n
	if im.firstBad == nil {
		im.firstBad = bad
	}
	if im.OnBadRecord != nil {
		im.OnBadRecord(bad)
	}
}

// A tally ties the count of one signal in a batch to its count in the result.
type tally struct {
	signal  mcpd.Signal
	inBatch int
	kept    *int
}

func (im *importer) tallies(b *mcpd.Batch) []tally {
	r := &im.result
	return []tally{
		{mcpd.SignalSpan, len(b.Spans), &r.Spans},
		{mcpd.SignalLog, len(b.Logs), &r.Logs},
		{mcpd.SignalMetric, len(b.Metrics), &r.Metrics},
		{mcpd.SignalScore, len(b.Scores), &r.Scores},
		{mcpd.SignalFeedback, len(b.Feedback), &r.Feedback},
		{mcpd.SignalNote, len(b.Notes), &r.Notes},
	}
}

// ingest gives the recorder what is queued, and traces each refusal back to its place.
func (im *importer) ingest() {
	var refusals []mcpd.Refusal
	err := ingest(im.ctx, im.rec, im.batch)
	if refused, ok := errors.AsType[*mcpd.RefusedError](err); ok {
		refusals = refused.Refusals
	} else if err != nil {
		im.ingestErr = err
		return
	}
	for _, t := range im.tallies(&im.batch) {
		*t.kept += t.inBatch
		for _, r := range refusals {
			if r.Signal == t.signal {
				*t.kept--
				im.bad(im.places[r.Signal][r.Index], 1, fmt.Errorf("invalid %s: %w", r.Signal, r.Err))
			}
		}
	}
	im.batch = mcpd.Batch{}
	im.bytes = 0
	clear(im.places)
}
