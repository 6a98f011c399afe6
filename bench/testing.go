package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/mcpdtest"
)

// A briefTest is a test whose cleanups run when we say, to be timed with it.
type briefTest struct {
	testing.TB
	cleanups []func()
}

func (t *briefTest) Cleanup(fn func()) { t.cleanups = append(t.cleanups, fn) }

func benchTesting(dir string) {
	testing.Init()
	result := testing.Benchmark(func(b *testing.B) {
		for b.Loop() {
			t := &briefTest{TB: b}
			h := mcpdtest.New(t, nil)
			ctx, run := h.Recorder.StartAgent(ctx, "agent", mcpd.Correlation{})
			_, tool := mcpd.Start(ctx, mcpd.KindToolCall, "search")
			tool.End(nil)
			run.End(nil)
			expect("the assertion", h.Trace().AssertTools("search"), true)
			for i := len(t.cleanups) - 1; i >= 0; i-- {
				t.cleanups[i]()
			}
		}
	})

	binary := filepath.Join(dir, "startup")
	build := exec.Command("go", "build", "-o", binary, "./startup")
	build.Env = append(build.Environ(), "GOWORK=off")
	check(build.Run())
	inits := regexp.MustCompile(`(?m)^init \S+ @\S+ ms, (\S+) ms clock`)
	times := make([]time.Duration, 21)
	for i := range times {
		cmd := exec.Command(binary)
		cmd.Env = []string{"GODEBUG=inittrace=1"}
		for _, match := range inits.FindAllSubmatch(must(cmd.CombinedOutput()), -1) {
			times[i] += must(time.ParseDuration(string(match[1]) + "ms"))
		}
	}
	table("Tests and start-up", "Measure", "Time", "Target")
	row("`mcpdtest.New`, one run and one assertion", short(time.Duration(result.NsPerOp())), "under 200 µs")
	row("Initialising mcpd, provider, store/bolt and all that they import", short(median(times)), "under 1 ms")
}
