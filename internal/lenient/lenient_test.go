package lenient_test

import (
	"encoding/json"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpd-go/mcpd/internal/lenient"
)

type (
	failing   struct{ Hidden string }
	panicking struct{}
	account   struct{ Name, PIN string }
	// Ring embeds itself, twice over.
	Ring struct {
		*Left
		*Right
		C func()
	}
	Left  struct{ *Ring }
	Right struct{ *Ring }
)

func (failing) MarshalJSON() ([]byte, error)   { return nil, errors.New("no") }
func (panicking) MarshalText() ([]byte, error) { panic("boom") }

func TestMarshal(t *testing.T) {
	cycle := map[string]any{"good": 1}
	cycle["self"] = cycle
	for want, v := range map[string]any{
		`{"a":"<b>"}`:                              map[string]string{"a": "<b>"},
		`[1,"[unencodable: -Inf]"]`:                []float64{1, math.Inf(-1)},
		`{"good":1,"self":"[unencodable: cycle]"}`: cycle,
		`{"1.5":true}`:                             map[float64]bool{1.5: true},
		`["[unencodable: panic: boom]",2]`:         []any{panicking{}, 2},
		`{"Name":"ann","c":"[unencodable: complex128]"}`: struct {
			account
			PIN     *string    `json:",omitempty"` // hides the account's
			C       complex128 `json:"c"`
			Skipped string     `json:"-"`
			private string
		}{account: account{"ann", "1234"}, Skipped: "x", private: "x"},
	} {
		assert.Equal(t, want, string(lenient.Marshal(v)))
	}
	assert.NotContains(t, string(lenient.Marshal(failing{"private"})), "private")
}

func TestValueThatExpandsExponentially(t *testing.T) {
	ring := new(Ring)
	ring.Left, ring.Right = &Left{ring}, &Right{ring}
	assert.JSONEq(t, `{"C": "[unencodable: func()]"}`, string(lenient.Marshal(ring)))

	var v any = math.NaN()
	for range 60 {
		v = []any{v, v}
	}
	assert.True(t, json.Valid(lenient.Marshal(v)))
}

func TestReadable(t *testing.T) {
	type message struct {
		Z    string
		Body []byte
	}
	for want, v := range map[string]any{
		`{"Body":"a text that is long enough","Z":""}`: message{Body: []byte("a text that is long enough")},
		`{"Z":"","Body":"////////////////"}`:           message{Body: []byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff")},
		`{"Z":"YSB0ZXh0IGluIGJhc2U2NA==","Body":null}`: message{Z: "YSB0ZXh0IGluIGJhc2U2NA=="},
	} {
		assert.Equal(t, want, string(lenient.Readable(v)))
	}
}
