package frame_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/provider/internal/frame"
)

// split feeds a body in pieces and returns its whole messages.
func split(body []byte, size int) (events []string, err error) {
	s := frame.Splitter{Handle: func(e frame.Event) bool {
		if json.Valid(e.Data) {
			events = append(events, e.Name+string(e.Data))
		}
		return json.Valid(e.Data)
	}}
	for piece := range slices.Chunk(body, size) {
		if err := s.Write(piece); err != nil {
			return events, err
		}
	}
	s.Flush()
	return events, nil
}

const awsFrame = "\x00\x00\x00\x26\x00\x00\x00\x14crc!" + "\x01b\x02\x09" + "\x0b:event-type\x07\x00\x01e" + "{}" + "crc!"

var bodies = map[string][]string{
	"\xef\xbb\xbf: ping\r\n\r\nevent: a\r\ndata:{}\r\n\r\ndata: 1": {"a{}", "1"},
	"data: {\ndata: \"a\": 1}\n\ndata: 2\ndata: 3\n":               {"{\n\"a\": 1}\n", "2", "3"},
	"data: 1\n\n{\n \"error\": {}\n}\n":                            {"1", "{\n \"error\": {}\n}"},
	` [{"a":"}\"\\"},` + "\r\n" + `{"b":{}}]`:                      {`{"a":"}\"\\"}`, `{"b":{}}`},
	"{}\n{\"a\":1}\n{\"cut":                                        {"{}", `{"a":1}`},
	awsFrame + awsFrame:                                            {"e{}", "e{}"},
	"event: a\rdata: {\rdata: }\r\rdata: 1\r\n\rdata: 2\n\r":       {"a{\n}\n", "1", "2"},
	"event: a\r\ndata: {\r\ndata: }\r\n\r\n":                       {"a{\n}\n"},
	"<html>Bad Gateway</html>":                                     nil,
}

func TestFormats(t *testing.T) {
	for body, want := range bodies {
		for size := 1; size <= len(body); size++ {
			got, err := split([]byte(body), size)
			require.NoError(t, err)
			require.Equal(t, want, got, "%q in pieces of %d", body, size)
		}
	}
}

func TestCorruptFrame(t *testing.T) {
	got, err := split([]byte(awsFrame+"\x00\x00\x00\x01\x00\x00\x00\x00crc!"), 5)
	assert.ErrorIs(t, err, frame.ErrCorrupt)
	assert.Len(t, got, 1)
}

func FuzzPiecesDoNotMatter(f *testing.F) {
	for body := range bodies {
		f.Add([]byte(body), uint8(2))
	}
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		want, wantErr := split(body, len(body)+1)
		got, err := split(body, int(size)+1)
		require.Equal(t, want, got)
		require.Equal(t, wantErr, err)
	})
}
