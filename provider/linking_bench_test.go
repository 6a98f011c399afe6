package provider_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/provider"
)

// toolLoops returns the calls of 200 loops, each of five calls and results of 1 KB,
// which follow the same earlier messages.
func toolLoops(earlier string) (calls []exchange) {
	for n := range 200 {
		messages := []string{earlier, user(fmt.Sprint("Order ", n))}
		for step := range 4 {
			id := fmt.Sprintf("call_%020d%d", n, step)
			messages = append(messages, asks(id, "lookup_order"))
			calls = append(calls, chat(messages...))
			messages = append(messages, strings.Replace(result(id), "shipped", strings.Repeat(`{\"status\":\"shipped\"},`, 40), 1))
		}
		calls = append(calls, chat(append(messages, says("It has shipped."))...))
	}
	return calls
}

// BenchmarkLinking times the same calls with and without inference.
func BenchmarkLinking(b *testing.B) {
	prompt := func(size int) string {
		return fmt.Sprintf(`{"role":"system","content":%q}`, strings.Repeat("Be brief and kind. ", size/19))
	}
	_, history, _ := strings.Cut(strings.TrimSuffix(dialects[0].conversation(50e3), "]}"), "[")

	b.Run("prompt=2KB", func(b *testing.B) { withAndWithoutLinking(b, toolLoops(prompt(2e3))) })
	b.Run("prompt=50KB", func(b *testing.B) { withAndWithoutLinking(b, toolLoops(prompt(50e3))) })
	b.Run("history=50KB", func(b *testing.B) { withAndWithoutLinking(b, toolLoops(history)) })
	b.Run("tau-bench", func(b *testing.B) {
		var calls []exchange
		for _, call := range shuffled(tauBench(b), 1) {
			calls = append(calls, call)
		}
		withAndWithoutLinking(b, calls)
	})
}

// withAndWithoutLinking lets the two sides take turns, so that a busy machine slows both.
func withAndWithoutLinking(b *testing.B, calls []exchange) {
	timeCalls := func(a *agent) time.Duration {
		start := time.Now()
		for _, call := range calls {
			a.send(b.Context(), call)
		}
		require.NoError(b, a.rec.Flush(b.Context()))
		return time.Since(start)
	}
	plain := quietAgent(b, mcpd.Options{}, provider.Options{NoInference: true})
	linked := quietAgent(b, mcpd.Options{}, provider.Options{})
	var without, with time.Duration
	for b.Loop() {
		without += timeCalls(plain)
		with += timeCalls(linked)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(without)/float64(b.N*len(calls)), "ns/call")
	b.ReportMetric(100*float64(with-without)/float64(without), "%added")
}
