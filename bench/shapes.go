package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// A shape is an unusual load, recorded through the builders into a file.
type shape struct {
	name string
	n    int
	// record returns how many spans it made.
	record func(rec *mcpd.Recorder, n int) int
}

// inRun runs work inside a run, whose span it adds to the count.
func inRun(rec *mcpd.Recorder, session string, work func(context.Context) int) int {
	ctx, run := rec.StartAgent(ctx, "agent", mcpd.Correlation{SessionID: session})
	defer run.End(nil)
	return 1 + work(ctx)
}

func tinySpans(n int, after func()) func(context.Context) int {
	return func(ctx context.Context) int {
		for range n {
			_, s := mcpd.Start(ctx, mcpd.KindToolCall, "tool")
			s.End(nil)
			after()
		}
		return n
	}
}

func ask(messages ...mcpd.Message) func(context.Context) int {
	return func(ctx context.Context) int {
		_, call := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "gpt-4o", Messages: messages})
		call.End(nil)
		return 1
	}
}

func prompts(size int, translate func(rune) rune) func(*mcpd.Recorder, int) int {
	text := strings.Map(translate, prose()[:4<<20])
	return func(rec *mcpd.Recorder, n int) (spans int) {
		for i := range n {
			from := i * 4099 % (len(text) - size)
			spans += inRun(rec, "", ask(mcpd.TextMessage(mcpd.RoleUser, strings.ToValidUTF8(text[from:from+size], ""))))
		}
		return spans
	}
}

func shapes() []shape {
	return []shape{
		{"Runs of 10 tiny spans", 5000, func(rec *mcpd.Recorder, n int) (spans int) {
			for range n {
				spans += inRun(rec, "", tinySpans(9, func() {}))
			}
			return spans
		}},
		{"Spans in one trace", 33_000, func(rec *mcpd.Recorder, n int) int { return inRun(rec, "", tinySpans(n, func() {})) }},
		{"Commits of one span", 200, func(rec *mcpd.Recorder, n int) int {
			return inRun(rec, "", tinySpans(n, func() { check(rec.Flush(ctx)) }))
		}},
		{"Prompts of 200 KB", 50, prompts(200_000, func(r rune) rune { return r })},
		{"Prompts of 4 KB in Cyrillic letters", 1000, prompts(4000, func(r rune) rune {
			if 'a' <= r && r <= 'z' {
				return r - 'a' + 'а'
			}
			return r
		})},
		{"Chunks in one answer", 5000, func(rec *mcpd.Recorder, n int) int {
			return inRun(rec, "", func(ctx context.Context) int {
				_, call := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "gpt-4o"})
				defer call.End(nil)
				for i := range n {
					call.Chunk(mcpd.PartText, prose()[5*i:5*i+5])
				}
				return 2 // with the first chunk's event
			})
		}},
		{"Sessions of 100 turns that resend their history", 5, func(rec *mcpd.Recorder, n int) (spans int) {
			for session := range n {
				var history []mcpd.Message
				for turn := range 100 {
					from := (session*100 + turn) * 1000 % (len(prose()) - 2000)
					history = append(history, mcpd.TextMessage(mcpd.RoleUser, prose()[from:from+2000]))
					spans += inRun(rec, fmt.Sprint(session), ask(history...))
				}
			}
			return spans
		}},
	}
}

func benchShapes(dir string) {
	table("Other shapes, from the builders into a file", "Shape", "n", "Time", "Time for 10n", "Growth", "Bytes for each", "Reading the last trace back")
	for i, s := range shapes() {
		var took [2]time.Duration
		var read time.Duration
		var size int64
		for j, n := range []int{s.n, 10 * s.n} {
			st := openBolt(filepath.Join(dir, fmt.Sprint(i, j)))
			var spans int
			took[j] = measure(func() {
				spans = s.record(st.rec, n)
				check(st.rec.Flush(ctx))
			}).wall
			expect(s.name, countSpans(st), spans)
			read = measure(func() { must(st.Trace(ctx, st.list(store.Query{})[0].TraceID)) }).wall
			st.close()
			size = diskSize(st.path) / int64(n)
		}
		row(s.name, fmt.Sprint(s.n), short(took[0]), short(took[1]), ratio(float64(took[1]), float64(took[0])), fmt.Sprint(size), short(read))
	}
}
