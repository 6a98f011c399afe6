package redact_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpd-go/mcpd/redact"
)

var jsonCases = map[string]string{
	`{"password":"a b", "n": 1}`:                          `{"password":"■", "n": 1}`,
	`{"Password" : 1234, "token":null, "secret":true}`:    `{"Password" : "■", "token":null, "secret":true}`,
	`{"credentials":{"u":"a","p":["]"]},"api_keys":[1]}`:  `{"credentials":"■","api_keys":"■"}`,
	`{"password":"","max_tokens":5,"session_id":"s1"}`:    `{"password":"","max_tokens":5,"session_id":"s1"}`,
	`{"pass\u0077ord":"x"}`:                               `{"pass\u0077ord":"■"}`,
	"\ufeff{\r\n \"token\":\r\n  1\r\n}\r\n":              "\ufeff{\r\n \"token\":\r\n  \"■\"\r\n}\r\n",
	"{\"token\":1}\n{\"token\":[2]}\n":                    "{\"token\":\"■\"}\n{\"token\":\"■\"}\n",
	`[4111111111111111,0.4111111111111111]`:               `["■",0.4111111111111111]`,
	`{"4111111111111111":"\ud83d\ude00 é password=x1y"}`:  `{"■":"\ud83d\ude00 é password=■"}`,
	`{"arguments":"{\"token\":12,\"q\":\"a\"}"}`:          `{"arguments":"{\"token\":\"■\",\"q\":\"a\"}"}`,
	`["password=\"open","next"]`:                          `["password=\"■","next"]`,
	`["Your password:","next"]`:                           `["Your password:","next"]`,
	`[{"name":"DB_PASSWORD","value":"x"},{"value":"y"}]`:  `[{"name":"DB_PASSWORD","value":"■"},{"value":"y"}]`,
	`{"key":"token","value":{"stringValue":"x"}}`:         `{"key":"token","value":"■"}`,
	`["--token","abc","--password","-v","token","x"]`:     `["--token","■","--password","-v","token","x"]`,
	`[["x-api-key","a1b2c3d4e5f6"],["password","line1"]]`: `[["x-api-key","■"],["password","line1"]]`,
	`[{"pass":"hunter2"},{"pass":"yes","auth":"none"}]`:   `[{"pass":"■"},{"pass":"yes","auth":"none"}]`,

	// Schemas keep their properties, but not a value for one.
	`{"properties":{"password":{"type":"string","description":"Yours"}},"required":["password"]}`: `{"properties":{"password":{"type":"string","description":"Yours"}},"required":["password"]}`,
	`{"properties":{"token":{"anyOf":[{"type":"string","const":"x"}],"default":"y"}}}`:            `{"properties":{"token":{"anyOf":[{"type":"string","const":"■"}],"default":"■"}}}`,
	`{"properties":{"credentials":{"properties":{"user":{"type":"string"}}}}}`:                    `{"properties":{"credentials":{"properties":{"user":{"type":"string"}}}}}`,
	`{"properties":{"password":"x"},"args":{"credentials":{"user":"a"}}}`:                         `{"properties":{"password":"■"},"args":{"credentials":{"user":"■"}}}`,
}

func TestJSON(t *testing.T) {
	r := mustNew(t, nil)
	for in, want := range jsonCases {
		assert.Equal(t, want, anyMarker.ReplaceAllString(r.JSON(in), "■"))
		assert.Equal(t, r.JSON(in), r.Text(in))
	}
	assert.Equal(t, `"[REDACTED:card]"`, r.JSON("4111111111111111"))
	assert.Equal(t, `[REDACTED:card]`, r.Text("4111111111111111"))
	assert.Equal(t, `{"token": "[REDACTED:token]", oops`, r.JSON(`{"token": 123456, oops`))
}

func TestDeepNesting(t *testing.T) {
	r := mustNew(t, nil)
	nest := func(n int, s string) string { return strings.Repeat("[", n) + s + strings.Repeat("]", n) }

	assert.Equal(t, nest(9000, `{"token":"[REDACTED:token]"}`), r.JSON(nest(9000, `{"token":1}`)))
	assert.Equal(t, nest(10_000, `"[REDACTED:too_deep]"`), r.JSON(nest(2_000_000, `{"token":1}`)))
	assert.NotContains(t, r.JSON(strings.Repeat(`{"a":`, 1_000_000)+`{"token":"hunter2"`), "hunter2")

	doc := `{"password":"hunter2"}`
	for range 18 {
		doc = marshal([]string{doc})
		out := r.JSON(doc)
		assert.False(t, strings.Contains(out, "hunter2"))
		assert.True(t, json.Valid([]byte(out)))
	}
}

// Reading either member again for each of the others would take hours.
func TestRepeatedNamesAndValues(t *testing.T) {
	const n = 100_000
	r, long := mustNew(t, nil), `"`+strings.Repeat(`a\"`, 5*n)+`"`
	for _, members := range []string{
		`"name":` + long + strings.Repeat(`,"value":1`, n),
		`"value":` + long + strings.Repeat(`,"name":"a"`, n),
	} {
		rest, masked := strings.CutPrefix(r.JSON(`{"token":1,`+members+`}`), `{"token":"[REDACTED:token]",`)
		assert.True(t, masked && rest == members+`}`)
	}
}

func reference(mediaType string, data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("[MEDIA:%s:%dB:sha256:%x]", mediaType, len(data), sum[:8])
}

func TestMedia(t *testing.T) {
	raw := []byte(fake("<b200>") + "\xff\xff\xff\xff\xff\xff")
	png := append([]byte("\x89PNG\r\n\x1a\n"), raw...)
	cases := []struct {
		doc, mediaType string
		data           []byte
	}{
		{`see ![a](«data:image/gif;base64,@») here`, "image/gif", raw},
		{`{"image_url":{"url":"«data:image/jpeg;name=a;base64,@»"}}`, "image/jpeg", raw},
		{`{"source":{"data":"«@»","media_type":"image/webp","type":"base64"}}`, "image/webp", raw},
		{`{"inlineData": {"mimeType": "audio/L16;rate=24000", "data": "«@»"}}`, "audio/l16", raw},
		{`{"input_audio":{"data":"«@»","format":"mp3"}}`, "audio/mp3", raw},
		{`{"data":[{"b64_json":"«@»"}]}`, "image/png", png},
		{`{"type":"blob","modality":"image","mime_type":"image/png","content":"«@»"}`, "image/png", []byte("hello")},
		{`{"image":{"format":"png","source":{"bytes":"«@»"}}}`, "application/octet-stream", raw},
		{`{"images":["«@»"]}`, "image/png", png},
		{`{'data': '«@»'}`, "image/png", png},
	}
	for _, o := range []*redact.Options{nil, {Off: true}, {Mode: redact.Drop}} {
		r := mustNew(t, o)
		for _, c := range cases {
			in := strings.NewReplacer("«", "", "»", "", "@", base64.StdEncoding.EncodeToString(c.data)).Replace(c.doc)
			want := marked.ReplaceAllString(c.doc, reference(c.mediaType, c.data))
			assert.Equal(t, want, r.JSON(in))
			assert.Equal(t, want, r.JSON(want))
			assert.Equal(t, marshal([]string{want}), r.JSON(marshal([]string{in})))
			assert.Equal(t, want, strings.ReplaceAll(r.JSON(strings.ReplaceAll(in, "/", `\/`)), `\/`, "/"))
		}
		for _, doc := range []string{
			`{"type":"text","content":"Four"}`,
			`{"source":{"type":"text","media_type":"text/plain","data":"Four"}}`,
			`{"type":"redacted_thinking","data":"` + fake("<a80>") + `"}`,
		} {
			assert.Equal(t, doc, r.JSON(doc))
		}
	}
}

func TestLargeImageLeavesTheQuestion(t *testing.T) {
	data := []byte(strings.Repeat(fake("<b1000>"), 6000))
	const doc = `[{"text":"What is this?"},{"url":"%s"}]`
	out := mustNew(t, nil).JSON(fmt.Sprintf(doc, "data:image/png;base64,"+base64.StdEncoding.EncodeToString(data)))
	assert.Equal(t, fmt.Sprintf(doc, reference("image/png", data)), out)
}
