package store

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"
)

// Percentiles describes Count durations. They are exact, by nearest rank: P95 is
// the least of them that at least 95% do not exceed. In JSON they are p50_ms and
// so on.
type Percentiles struct {
	Count                   int
	P50, P90, P95, P99, Max time.Duration
}

// samples holds the durations of numbered groups. It grows a chunk at a time,
// since copying a slice as it grows would cost more than the percentiles do.
type samples struct {
	chunks []*sampleChunk
	n      int
}

const chunkSize = 2048

type sampleChunk struct {
	values [chunkSize]time.Duration
	groups [chunkSize]int32
}

func (s *samples) add(group int32, d time.Duration) {
	i := uint(s.n) % chunkSize
	if i == 0 {
		s.chunks = append(s.chunks, new(sampleChunk))
	}
	c := s.chunks[len(s.chunks)-1]
	c.values[i], c.groups[i] = d, group
	s.n++
}

// each yields the values and their groups, a chunk at a time.
func (s *samples) each(yield func([]time.Duration, []int32) bool) {
	for i, c := range s.chunks {
		if n := min(chunkSize, s.n-i*chunkSize); !yield(c.values[:n], c.groups[:n]) {
			return
		}
	}
}

// ofAll returns the percentiles of all the values.
func (s *samples) ofAll() Percentiles {
	all := make([]time.Duration, 0, s.n)
	for values := range s.each {
		all = append(all, values...)
	}
	return percentilesOf(all)
}

// ofGroups fills in the percentiles of each of so many groups.
func (s *samples) ofGroups(n int, of func(group int) *Percentiles) {
	next := make([]int, n+1) // where each group's next value goes
	for _, groups := range s.each {
		for _, group := range groups {
			next[group+1]++
		}
	}
	for group := range n {
		next[group+1] += next[group]
	}
	sorted := make([]time.Duration, s.n)
	for values, groups := range s.each {
		for i, group := range groups {
			sorted[next[group]] = values[i]
			next[group]++
		}
	}
	from := 0
	for group, to := range next[:n] {
		*of(group), from = percentilesOf(sorted[from:to]), to
	}
}

// nearestRank returns the place, from 1, of a percentile among n values.
func nearestRank(percent, n uint64) uint64 { return n/100*percent + (n%100*percent+99)/100 }

// percentilesOf reorders values, none of which is negative.
func percentilesOf(values []time.Duration) Percentiles {
	p := Percentiles{Count: len(values)}
	if p.Count == 0 {
		return p
	}
	done, sorted := 0, len(values) <= 32 // nothing before done is greater than anything after
	if sorted {
		slices.Sort(values)
	}
	at := func(percent uint64) time.Duration {
		k := int(nearestRank(percent, uint64(len(values)))) - 1
		if !sorted {
			selectRank(values[done:], k-done)
		}
		done = k
		return values[k]
	}
	p.P50, p.P90, p.P95, p.P99 = at(50), at(90), at(95), at(99)
	p.Max = slices.Max(values[done:])
	return p
}

// selectRank puts at v[k] what sorting would, with nothing greater before it and
// nothing less after. It takes linear time.
func selectRank(v []time.Duration, k int) {
	for len(v) > 12 {
		pivot := guess(v, k)
		n := partition(v, pivot-1)
		if n == 0 { // the pivot is the least, so split off its equals instead
			if n = partition(v, pivot); k < n {
				return
			}
		}
		if k < n {
			v = v[:n]
		} else {
			v, k = v[n:], k-n
		}
	}
	slices.Sort(v)
}

// guess returns one of the values, which in a long list is near rank k.
func guess(v []time.Duration, k int) time.Duration {
	var few [32]time.Duration
	if len(v) < 16*len(few) {
		return v[rand.IntN(len(v))]
	}
	for i := range few {
		few[i] = v[rand.IntN(len(v))]
	}
	slices.Sort(few[:])
	// Erring towards the middle leaves k in the shorter part.
	return few[3+int64(k)*int64(len(few)-6)/int64(len(v))]
}

// partition moves the n values that are at most limit to the front. It swaps
// every value, which is faster than a branch that cannot be predicted.
func partition(v []time.Duration, limit time.Duration) (n int) {
	for i, x := range v {
		v[i], v[n] = v[n], x
		n += one(x <= limit)
	}
	return n
}

func one(set bool) int {
	if set {
		return 1
	}
	return 0
}

// asMillis is a duration that is a number of milliseconds in JSON.
type asMillis time.Duration

func (d asMillis) MarshalJSON() ([]byte, error) { return json.Marshal(millis(time.Duration(d))) }

func (d *asMillis) UnmarshalJSON(data []byte) error {
	var ms float64
	err := json.Unmarshal(data, &ms)
	*d = asMillis(fromMillis(ms))
	return err
}

func (p *Percentiles) wire() any {
	return &struct {
		Count *int      `json:"count"`
		P50   *asMillis `json:"p50_ms"`
		P90   *asMillis `json:"p90_ms"`
		P95   *asMillis `json:"p95_ms"`
		P99   *asMillis `json:"p99_ms"`
		Max   *asMillis `json:"max_ms"`
	}{&p.Count, (*asMillis)(&p.P50), (*asMillis)(&p.P90), (*asMillis)(&p.P95), (*asMillis)(&p.P99), (*asMillis)(&p.Max)}
}

// MarshalJSON implements [json.Marshaler].
func (p Percentiles) MarshalJSON() ([]byte, error) { return json.Marshal(p.wire()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (p *Percentiles) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, p.wire()) }
