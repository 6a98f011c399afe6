package receiver

import (
	"bufio"
	"bytes"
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
//   - JSON objects, one to a line or pretty-printed, each an OTLP request, a
//     [mcpd.Batch] or a trace as package store marshals it;
//   - OTLP requests in protobuf, each after its length in four bytes, as the
//     Collector's file exporter writes them;
//   - one OTLP request in protobuf.
//
// A bad record costs no other. If there were any, the error wraps the first
// [*BadRecord]. Importing the same input again adds nothing.
func Import(ctx context.Context, rec *mcpd.Recorder, r io.Reader, o *ImportOptions) (ImportResult, error) {
	im := &importer{ctx: ctx, rec: rec}
	if o != nil {
		im.ImportOptions = *o
	}
	if im.MaxRecordSize <= 0 {
		im.MaxRecordSize = 256 << 20
	}
	err := im.read(r)
	if im.err == nil {
		im.ingest()
	}
	if err = errors.Join(im.err, err); err == nil && im.firstBad != nil {
		if err = im.firstBad; im.result.Rejected > 1 {
			err = fmt.Errorf("%w (and %d more)", err, im.result.Rejected-1)
		}
	}
	return im.result, err
}

// A place is a BadRecord that has no cause yet.
type place struct{ line, request int }

type importer struct {
	ImportOptions
	ctx      context.Context
	rec      *mcpd.Recorder
	in       *bufio.Reader
	result   ImportResult
	firstBad *BadRecord
	err      error // ends the import

	// What waits for Ingest, with its size and the place of each record.
	batch  mcpd.Batch
	bytes  int
	places map[mcpd.Signal][]place
}

func (im *importer) read(r io.Reader) error {
	const bufferSize = 1 << 20
	im.in = bufio.NewReaderSize(r, bufferSize)
	if magic, _ := im.in.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(im.in)
		if err != nil {
			return fmt.Errorf("reading the input: %w", err)
		}
		im.in = bufio.NewReaderSize(unzipped, bufferSize)
	}
	var err error
	switch first, peekErr := im.in.Peek(1); {
	case peekErr != nil:
		err = peekErr
	case first[0] < '\t':
		err = im.readFrames()
	case first[0] == '\n' && im.holdsFieldTwo():
		err = im.readRequest()
	default:
		im.in = bufio.NewReaderSize(transform.NewReader(im.in, unicode.BOMOverride(transform.Nop)), bufferSize)
		err = im.readObjects()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading the input: %w", err)
	}
	return nil
}

// holdsFieldTwo tells a request in protobuf from text that starts with a blank
// line. The tag of an attribute's value, and of a scope, is no character of text.
func (im *importer) holdsFieldTwo() bool {
	head, _ := im.in.Peek(512) // a shorter input is all there
	return bytes.IndexByte(head, 2<<3|byte(protowire.BytesType)) >= 0
}

func (im *importer) errTooLarge() error { return fmt.Errorf("larger than %d bytes", im.MaxRecordSize) }

func (im *importer) readRequest() error {
	body, err := io.ReadAll(io.LimitReader(im.in, int64(im.MaxRecordSize)+1))
	if at := (place{request: 1}); len(body) > im.MaxRecordSize {
		im.bad(at, 1, im.errTooLarge())
	} else if err == nil {
		im.addRequest(at, protoSignal(body), body, false)
	}
	return err
}

func (im *importer) readFrames() error {
	var body bytes.Buffer
	for at := (place{request: 1}); im.err == nil; at.request++ {
		var size uint32
		err := binary.Read(im.in, binary.BigEndian, &size)
		if errors.Is(err, io.EOF) {
			return nil
		}
		var dst io.Writer = &body
		tooLarge := int64(size) > int64(im.MaxRecordSize)
		if body.Reset(); tooLarge {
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
			im.addRequest(at, protoSignal(body.Bytes()), body.Bytes(), false)
		}
	}
	return nil
}

// protoSignal tells a request's signal by its first record, since nothing else does.
func protoSignal(message []byte) *signal {
	for resource := range fields(message) {
		for scope := range fields(resource.content) {
			for record := range fields(scope.content) {
				if scope.number == childFields[1] && record.number == childFields[2] {
					return signals()[recordSignal(record.content)]
				}
			}
		}
	}
	return signals()[traces]
}

func recordSignal(record []byte) int {
	named := false
	for f := range fields(record) {
		switch {
		case f.typ == protowire.Fixed64Type && (f.number == 7 || f.number == 8):
			return traces // start or end
		case f.number == 1:
			named = f.typ == protowire.BytesType // where a log record has its time
		}
	}
	if named {
		return metrics
	}
	return logs
}

func (im *importer) addRequest(at place, s *signal, body []byte, isJSON bool) {
	o, err := s.decode(body, isJSON, limitsFor(im.MaxRecordSize))
	if err != nil {
		im.bad(at, 1, err)
		return
	}
	im.add(at, len(body), &o)
}

// addObject reads one JSON object.
func (im *importer) addObject(at place, text []byte) {
	if s := signalOf(text); s != nil {
		im.addRequest(at, s, text, true)
	} else if o, err := decodeRecords(text, limitsFor(im.MaxRecordSize).records); err != nil {
		im.bad(at, 1, err)
	} else {
		im.add(at, len(text), &o)
	}
}

func (im *importer) bad(at place, n int, cause error) {
	bad := &BadRecord{Line: at.line, Request: at.request, Err: cause}
	if im.result.Rejected += n; im.firstBad == nil {
		im.firstBad = bad
	}
	if im.OnBadRecord != nil {
		im.OnBadRecord(bad)
	}
}

// A tally is the count of one signal, in a batch and in the result.
type tally struct {
	signal mcpd.Signal
	n      int
	kept   *int
}

func (im *importer) tallies(b *mcpd.Batch) []tally {
	r := &im.result
	return []tally{
		{mcpd.SignalSpan, len(b.Spans), &r.Spans}, {mcpd.SignalLog, len(b.Logs), &r.Logs},
		{mcpd.SignalMetric, len(b.Metrics), &r.Metrics}, {mcpd.SignalScore, len(b.Scores), &r.Scores},
		{mcpd.SignalFeedback, len(b.Feedback), &r.Feedback}, {mcpd.SignalNote, len(b.Notes), &r.Notes},
	}
}

// add gathers records, to spare the store a commit for every line. It does not
// sit on them while a pipe is silent.
func (im *importer) add(at place, size int, o *outcome) {
	const batchRecords, batchBytes = 4096, 8 << 20
	if o.rejected > 0 {
		im.bad(at, o.rejected, o.cause)
	}
	if im.places == nil {
		im.places = map[mcpd.Signal][]place{}
	}
	for _, t := range im.tallies(&o.batch) {
		im.places[t.signal] = append(im.places[t.signal], slices.Repeat([]place{at}, t.n)...)
	}
	im.batch.Append(o.batch)
	if im.bytes += size; im.batch.Len() >= batchRecords || im.bytes >= batchBytes || im.in.Buffered() <= len("\r\n") {
		im.ingest()
	}
}

func (im *importer) ingest() {
	err := im.rec.Ingest(im.ctx, permitted(im.rec, im.batch))
	refused, isRefusal := errors.AsType[*mcpd.RefusedError](err)
	if err != nil && !isRefusal {
		im.err = err
		return
	}
	for _, t := range im.tallies(&im.batch) {
		*t.kept += t.n
		for i := 0; isRefusal && i < len(refused.Refusals); i++ {
			if r := refused.Refusals[i]; r.Signal == t.signal {
				*t.kept--
				im.bad(im.places[r.Signal][r.Index], 1, fmt.Errorf("invalid %s: %w", r.Signal, r.Err))
			}
		}
	}
	im.batch, im.bytes, im.places = mcpd.Batch{}, 0, nil
}
