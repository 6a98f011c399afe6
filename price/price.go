// Package price turns a model, its token counts and a date into a cost.
package price

import "time"

// Call is one model call to be priced.
type Call struct {
	Provider, Model, ServiceTier string
	Time                         time.Time

	InputTokens, OutputTokens, CacheReadTokens, CacheWriteTokens, CacheWrite1hTokens, InputAudioTokens, OutputAudioTokens, WebSearches int64
}

// Quote is the cost of a call.
type Quote struct {
	USD         float64
	Custom      bool
	Approximate bool
}

// Table holds prices.
type Table struct{}

// Cost prices a call.
func (t *Table) Cost(c Call) (q Quote, ok bool) { return Quote{}, false }
