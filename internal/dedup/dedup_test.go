package dedup_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/internal/dedup"
)

func messages(n int) (list []string) {
	random := rand.New(rand.NewPCG(1, 1))
	for range n {
		var m strings.Builder
		for range 20 + random.IntN(200) {
			fmt.Fprintf(&m, "word%d ", random.IntN(5000))
		}
		list = append(list, m.String())
	}
	return list
}

func TestPoolHoldsWhatTextsShareOnce(t *testing.T) {
	all := messages(600)
	for name, version := range map[string]func(step int) []string{
		"growing": func(step int) []string { return all[:500+step] },
		"sliding": func(step int) []string { return all[step : 500+step] },
	} {
		var pool dedup.Pool
		var texts []dedup.Text
		total := 0
		for step := range 100 {
			whole := fmt.Sprintf(`{"step":%d,"messages":%q}`, step*step, version(step))
			text := pool.Add(dedup.AppendChunks(nil, whole))
			joined, rest := text.Cut(len(whole))
			require.Equal(t, whole, joined)
			require.Empty(t, rest)
			texts = append(texts, text)
			total += len(whole)
		}
		assert.Less(t, pool.Size(), total/20, name)

		for _, text := range texts {
			pool.Remove(text)
		}
		assert.Zero(t, pool.Size(), name)
	}
}

func TestCuttingLosesNothing(t *testing.T) {
	for _, n := range []int{1, 1023, 1024, 1025, 8192, 8193, 100_000} {
		text := strings.Repeat("a", n)
		chunks := dedup.AppendChunks(nil, text)
		assert.Equal(t, text, strings.Join(chunks, ""))
		assert.NotContains(t, chunks, "")
	}
}
