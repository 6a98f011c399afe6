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

func TestExactLookUps(t *testing.T) {
	var doc tape.Doc
	v := doc.ParseExact(`{"caf\u00e9": [1, null, "x"], "a\"b": 2}`)
	assert.Equal(t, 3, v.Get("café").Len())
	assert.Equal(t, "1", v.Get("café").Head().Raw())
	assert.EqualValues(t, 2, v.Get(`a"b`).Count())
	assert.Equal(t, 1, doc.Parse(`[01, "\q"]`).Len(), "a Doc that is used again is not exact")

	text := tape.String(`a\n"`)
	assert.Equal(t, `a\n"`, text.Head().Text())
	assert.Empty(t, text.Raw()+text.Str("a"))
}

func TestExactNesting(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + "0" + strings.Repeat("]", n) }
	assert.True(t, new(tape.Doc).ParseExact(nested(10_000)).Exists())
	assert.False(t, new(tape.Doc).ParseExact(nested(10_001)).Exists())
}

func TestExactFoldsWhatIsTooMany(t *testing.T) {
	many := "[" + strings.Repeat("0,", 1<<22) + "0]"
	v := new(tape.Doc).ParseExact(`{"before": [ ], "many": ` + many + `, "after": {"n": 7}}`)
	assert.True(t, v.Get("many").IsFolded())
	assert.Len(t, v.Get("many").Raw(), len(many))
	assert.Zero(t, v.Get("many").Len())
	assert.False(t, v.IsFolded() || v.Get("before").IsFolded())
	assert.EqualValues(t, 7, v.Get("after").Get("n").Count())
}

func FuzzExactTakesWhatEncodingJSONTakes(f *testing.F) {
	for _, text := range []string{
		`[0,-0,10,1.5,-1e5,2E+3,0.1e-2]`, `01`, `-`, `1.`, `.5`, `1e`, `1e+`, `1-2`, `[1.e3]`, "\v1", "[1,\x002]", " null\r\n",
		`{"\u00e9\n":{"k":"é"}}`, `{"\x":1}`, `"\`,
	} {
		f.Add(text)
	}
	// Each kind of byte at each place of a word.
	for n := range 9 {
		for _, s := range []string{`\"`, `\\`, `\u00E9`, `\u00g9`, `\u+123`, `\a`, `"`, "\n", "\x1f", " !#[]\x7f", "\xa2\xdc\x80"} {
			f.Add(`"` + strings.Repeat("a", n) + s + `and some more"`)
			f.Add(`"\"` + strings.Repeat("a", n) + s + `and\"then\"more"`)
			f.Add(`"\"key\":\"` + strings.Repeat("a", n) + s + `"`)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		v := new(tape.Doc).ParseExact(text)
		if len(text) < 10_000 {
			require.Equal(t, json.Valid([]byte(text)), v.Raw() != "")
		}
		var members map[string]json.RawMessage
		if v.IsObject() && utf8.ValidString(text) && json.Unmarshal([]byte(text), &members) == nil {
			for key := range v.Fields() {
				require.Contains(t, members, key)
			}
		}
	})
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
