package wire_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/mcpd-go/mcpd/mcpdtest/internal/wire"
)

func FuzzRewrite(f *testing.F) {
	for _, seed := range []string{
		"", " [ ] ", `"x"`, "\uFEFF" + ` [{"a":"x", "b" : [ "y" , 1e3 ]}, "\u0078"] `, "{\n\"a\":\"x\"}\n{\"a\":\"y\"} tail",
		"event: a\rdata:{\"index\":1,\"a\":\"x\"}\r\rdata: x\n\ndata: [DONE]", "data: {\ndata: }\n", "data: {\ndata: {\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		same := func(s string) string { return s }
		got, _ := wire.Rewriter{Text: same, JSON: func(doc string) string {
			require.True(t, json.Valid([]byte(doc)), doc)
			return wire.Edit(doc, func(v wire.Value) string {
				if v.Type == gjson.JSON {
					return ""
				}
				return v.Raw
			})
		}}.Rewrite(body)
		if strings.Count(body, "data:") < 2 { // data over several lines is joined
			require.Equal(t, body, got)
		}

		got, _ = wire.Rewriter{Text: func(s string) string { return strings.ReplaceAll(s, "xy", `"`) }, JSON: same}.Rewrite(body)
		if json.Valid([]byte(body)) {
			require.True(t, json.Valid([]byte(got)), got)
		}
	})
}
