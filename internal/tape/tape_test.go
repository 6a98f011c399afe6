package tape_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/internal/tape"
)

func TestLookUps(t *testing.T) {
	var doc tape.Doc
	v := doc.Parse(` {"a": {"b": [1, "x", {"c": true}]}, "n": "1970", "neg": -1, "big": 1e300, "null": null} `)
	assert.Equal(t, 2, v.Get("a").Get("b").Len())
	assert.Equal(t, 1, v.Get("a").Len())
	assert.EqualValues(t, 1970, v.Get("null").Or(v.Get("n")).Count())
	assert.Zero(t, v.Get("neg").Count()+v.Get("big").Count())
	assert.False(t, v.Get("n").Get("deeper").Get("still").Exists())
}

func TestRefusesBrokenStructure(t *testing.T) {
	var doc tape.Doc
	for _, text := range []string{
		``, `{`, `{"a"}`, `{"a":}`, `{"a":1,}`, `[1 2]`, `"a\"`, `{} {}`, `nope`, `<html>`,
		strings.Repeat("[", 1e6) + strings.Repeat("]", 1e6),
	} {
		assert.Empty(t, doc.Parse(text).Raw())
	}
}

// FuzzAgreesWithEncodingJSON walks any text, and compares those that are valid.
func FuzzAgreesWithEncodingJSON(f *testing.F) {
	f.Add(`{"a":["x\n\"\\",{"b":"\ud83d\ude00 \ud83d\u0041 \u00e9\/\b\f\r\t"},null],"c":-1.5e3,"d":[1,2],"e":true}`)
	f.Add(`["\u12", "\ud83d\u", "\\"]`)
	f.Add(`["{\"key\":\"a longer value\",\"path\":\"c:\\\\\"}\\", "and \"then\" another one"]`)
	f.Fuzz(func(t *testing.T, text string) {
		var doc tape.Doc
		v := doc.Parse(text)
		valid := json.Valid([]byte(text)) && utf8.ValidString(text) && len(text) < 1000
		if valid {
			require.Equal(t, strings.TrimSpace(text), v.Raw())
		}
		var walk func(tape.Value)
		walk = func(v tape.Value) {
			got := v.Text()
			if valid && v.IsString() {
				var want string
				require.NoError(t, json.Unmarshal([]byte(v.Raw()), &want))
				require.Equal(t, want, got)
			}
			require.True(t, !valid || json.Valid([]byte(v.Raw())))
			for _, member := range v.Fields() {
				walk(member)
			}
			if v.IsArray() {
				for item := range v.Items() {
					walk(item)
				}
			}
		}
		walk(v)
	})
}
