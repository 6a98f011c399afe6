package redact_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/redact"
)

// fewestAllocations returns the least that f allocates in many tries. An average
// would count the race detector's emptying of pools, which is random.
func fewestAllocations(f func()) float64 {
	fewest := testing.AllocsPerRun(1, f)
	for try := 0; try < 100 && fewest > 0; try++ {
		fewest = min(fewest, testing.AllocsPerRun(1, f))
	}
	return fewest
}

func TestCleanInputAllocatesNothing(t *testing.T) {
	r := mustNew(t, nil)
	for _, c := range cleanCases {
		doc := marshal(map[string]any{"text": c, "properties": map[string]any{"token": map[string]string{"type": "string"}}})
		assert.Zero(t, fewestAllocations(func() { r.Text(c) }), c)
		assert.Zero(t, fewestAllocations(func() { r.Value("name", c) }), c)
		assert.Zero(t, fewestAllocations(func() { r.ID(c) }), c)
		assert.Zero(t, fewestAllocations(func() { r.SensitiveKey(c) }), c)
		if !race {
			assert.Zero(t, fewestAllocations(func() { r.JSON(doc) }), doc)
		}
	}
}

func pieces(s string, n int) (all []string) {
	for ; len(s) >= n; s = s[n:] {
		all = append(all, strings.ToValidUTF8(s[:n], ""))
	}
	return all
}

// shift writes the letters of s in another script, as a stand-in for text in it.
func shift(s string, first rune, step int) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' {
			return first + (r-'a')*rune(step)
		}
		return r
	}, s)
}

// BenchmarkText reads real prose and code in pieces of 4 KB, the size of a message.
func BenchmarkText(b *testing.B) {
	read := func(pattern string) string {
		paths, _ := filepath.Glob(filepath.Join(goroot(b), pattern))
		require.NotEmpty(b, paths)
		var all strings.Builder
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(b, err)
			all.Write(data)
		}
		return all.String()
	}
	prose, code := read("src/testdata/Isaac.Newton-Opticks.txt"), read("src/net/http/*.go")
	rng := rand.New(rand.NewPCG(1, 1))
	var messages, codeMessages, records, dirty []string
	for _, p := range pieces(prose, 4096) {
		messages = append(messages, marshal([]any{map[string]any{"role": "user", "parts": []any{map[string]string{"type": "text", "content": p}}}}))
		dirty = append(dirty, marshal(map[string]string{"text": p, "to": "jane@example.com", "password": "hunter2"}))
		var rows []map[string]any
		for _, title := range pieces(p[:960], 40) {
			id, _ := generate(rng, "<h8>-<h4>-<h4>-<h4>-<h12>")
			rows = append(rows, map[string]any{
				"id": id, "title": title, "score": rng.Float64(), "created": "2025-03-14T09:26:53Z",
				"url": fmt.Sprint("https://example.com/docs/", rng.IntN(1e5)),
			})
		}
		records = append(records, marshal(rows))
	}
	for _, p := range pieces(code, 4096) {
		codeMessages = append(codeMessages, marshal(map[string]string{"content": p}))
	}

	r := mustNew(b, nil)
	for _, c := range []struct {
		name   string
		inputs []string
	}{
		{"prose", pieces(prose, 4096)},
		{"code", pieces(code, 4096)},
		{"Cyrillic", pieces(shift(prose, 'а', 1), 4096)},
		{"CJK", pieces(shift(prose, '一', 701), 4096)},
		{"JSON messages", messages},
		{"JSON code", codeMessages},
		{"JSON records", records},
		{"JSON with secrets", dirty},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(len(strings.Join(c.inputs, ""))))
			b.ReportAllocs()
			for b.Loop() {
				for _, in := range c.inputs {
					r.Text(in)
				}
			}
		})
	}
}

func BenchmarkShort(b *testing.B) {
	r := mustNew(b, nil)
	for name, f := range map[string]func(){
		"Text":         func() { r.Text("search_docs") },
		"TextNearMiss": func() { r.Text("gen_ai.usage.input_tokens") },
		"SensitiveKey": func() { r.SensitiveKey("gen_ai.request.model") },
		"Value":        func() { r.Value("http.method", "POST") },
		"ID":           func() { r.ID("3f2b8c1e-9d4a-4b7e-8c21-5a6f0e9d7b13") },
		"New":          func() { _, _ = redact.New(nil) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f()
			}
		})
	}
}

// BenchmarkHostile repeats the start of each kind of secret. Time is linear if
// both sizes give the same rate.
func BenchmarkHostile(b *testing.B) {
	r := mustNew(b, nil)
	for _, unit := range []string{
		"sk-", "token", "token=", "token=a(", `token="`, `token=")`, "token:[", "<token>", "cookie: a=b; ", "Bearer ", "Basic ",
		"-eyJ", "a://a:", "a@", "a:a@a:11", "a@a.", "4111 ", "4", "DE89", "?key=", "amz-code=", "curl -u ", "mysql -p'", "token: |\n ", "token:\n- ", `token="""`, "<token><![CDATA[", "cookie={'", "auth=(",
		"<input ", `<input a="`, "<input a=", "\nPASSWORD=a b", `"PASSWORD=a `, "token_a_", "token.", "password to ", "a1 is my password.", "JQQJ99",
		"-----BEGIN PRIVATE" + " KEY-----",
		"\x1b[1m", "\x1b]8;", "1\ttoken\n", "+token:\n", "a,password\n", "password,", "A  PASSWORD\n", "insert (password)values(", "<th>token</th>",
		`"token" `, "name: token ", "setToken(", "login(", "echo a", "<<< ", "${TOKEN:", "aB+cDeF", "-----END PRIVATE KEY-----", "UFJJVkFURSBLRVk ", `[["token"],`,
		"login <<A\n", "htpasswd -", "CREATE TABLE a(password)", "INSERT INTO a VALUES('", "[('token'),", "a password\n", "abcdef12 token",
		strings.Repeat("a", 40) + " 1 1 committer-tz \n", strings.Repeat("a", 40) + " 1 1\n\ttoken\n",
		"a,password$\n", "strcpy(password,", ":*:", "a:5432:a:a:", "db:5432:a:a:a ", "TRUE\t/\t", "TRUE\t/\tTRUE\t0\ta\tb ",
		"%25", `\`, `\/`, `\u005c`, "[", `{"a":`, `"data":"`, "data:;base64,", ",/9j/", "[REDACTED:", "[MEDIA:", "hooks.slack.com/",
	} {
		for _, size := range []int{100_000, 1_000_000} {
			in := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%s/%d", strings.ReplaceAll(unit, "/", "∕"), size), func(b *testing.B) {
				b.SetBytes(int64(len(in)))
				for b.Loop() {
					r.Text(in)
				}
			})
		}
	}
}
