package mcpd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd/price"
)

// A CostBasis is what a call's cost depends on besides its usage and service tier.
type CostBasis struct {
	price.Counts
	// Region and UnknownHost are those of [price.Call].
	Region      string `json:"region,omitempty"`
	UnknownHost bool   `json:"unknown_host,omitzero"`
	// Unbilled says that the provider reports the usage but does not charge for it,
	// as with some refusals.
	Unbilled bool `json:"unbilled,omitzero"`
	// OtherModels is work that is billed on top of the usage, each at its own model's
	// rates: an attempt before a fallback, or an image that a tool drew.
	OtherModels []ModelUsage `json:"other_models,omitempty"`
}

// A ModelUsage is what one model consumed.
type ModelUsage struct {
	Model string `json:"model"`
	Usage Usage  `json:"usage"`
	price.Counts
}

// IsZero reports whether b says nothing.
func (b *CostBasis) IsZero() bool {
	return b.Counts == price.Counts{} && b.Region == "" && !b.UnknownHost && !b.Unbilled && len(b.OtherModels) == 0
}

func (b *CostBasis) clone() *CostBasis {
	if b == nil {
		return nil
	}
	clone := *b
	clone.OtherModels = slices.Clone(b.OtherModels)
	return &clone
}

// maxCount and maxCost keep any sum of usage or cost from overflowing.
const (
	maxCount = 1 << 40
	maxCost  = 1e12
)

// bill checks a span's usage and cost, and prices it if it has no cost yet.
func (c *pass) bill(s *SpanRecord) {
	c.boundCostDetails(s)
	if s.Usage != nil {
		if n, bad := s.Usage.badCount(); bad {
			c.warn(s, "usage count %d; recorded as unmetered", n)
			s.Usage = nil
		}
	}
	if cost := s.CostUSD; cost != nil && !validCost(*cost) {
		c.warn(s, "cost %v; ignored", *cost)
		s.CostUSD = nil
	}
	switch {
	case s.CostUSD == nil:
		setPrice(s, c.opts.Prices)
	case s.CostSource.rank() < 0:
		s.CostSource = CostReported
	}
}

// rank orders the sources of prices: the higher is the nearer to what the user pays.
// It is negative for a cost that no price gave.
func (c CostSource) rank() int {
	return slices.Index([]CostSource{CostTable, CostLoaded, CostCustom}, c)
}

// boundCostDetails cuts the lists that explain a cost.
func (c *pass) boundCostDetails(s *SpanRecord) {
	s.CostCaveats = bounded(c, s, "cost caveats", s.CostCaveats)
	s.CostApproximate = s.CostApproximate || len(s.CostCaveats) > 0
	if basis := s.CostBasis; basis != nil {
		basis.OtherModels = bounded(c, s, "other models", basis.OtherModels)
	}
}

// redactCostDetails redacts the texts that explain a cost.
func (c *pass) redactCostDetails(s *SpanRecord) {
	for i := range s.CostCaveats {
		c.cleanNames(&s.CostCaveats[i])
	}
	if basis := s.CostBasis; basis != nil {
		c.cleanNames(&basis.Region)
		for i := range basis.OtherModels {
			c.cleanNames(&basis.OtherModels[i].Model)
		}
	}
}

// badCount returns a count that is negative or too large, if there is one.
func (u *Usage) badCount() (n int64, bad bool) {
	for _, n := range [...]int64{
		u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens, u.ReasoningTokens,
		u.CacheWrite1hTokens, u.InputAudioTokens, u.OutputAudioTokens, u.WebSearches,
	} {
		if n < 0 || n > maxCount {
			return n, true
		}
	}
	return 0, false
}

func validCost(usd float64) bool { return usd >= 0 && usd <= maxCost }

// setPrice replaces a span's cost with what the table gives, which may be none. It
// writes to nothing that s points to.
func setPrice(s *SpanRecord, prices *price.Table) {
	s.CostUSD = nil
	s.CostSource = ""
	var basis CostBasis
	if s.CostBasis != nil {
		basis = *s.CostBasis
	}
	own := ModelUsage{Model: s.Model, Counts: basis.Counts}
	if s.Usage != nil {
		own.Usage = *s.Usage
	} else if basis.Characters == 0 && basis.AudioMilliseconds == 0 {
		return // unmetered
	}

	var total float64
	var caveats []string
	source := CostTable
	// add prices one model's work, and reports whether it has a price.
	add := func(work *ModelUsage) bool {
		call := work.priceCall(s, &basis)
		quote, ok := prices.Cost(call)
		total += quote.USD
		if quote.Custom && prices.HasNewerList() {
			source = CostLoaded
		} else if quote.Custom {
			source = CostCustom
		}
		if quote.Approximate {
			caveats = append(caveats, prices.Caveats(call)...)
		}
		return ok
	}
	if !basis.Unbilled && !add(&own) {
		return
	}
	for i := range basis.OtherModels {
		if work := &basis.OtherModels[i]; !add(work) {
			caveats = append(caveats, price.CaveatPrefix+"no rates for the model "+work.Model)
		}
	}
	if validCost(total) {
		s.CostUSD = new(total)
		s.CostSource = source
		setPriceCaveats(s, caveats)
	}
}

// priceCall describes work that was done for the span s.
func (m *ModelUsage) priceCall(s *SpanRecord, basis *CostBasis) price.Call {
	u := &m.Usage
	return price.Call{
		Provider: s.Provider, Model: m.Model, ServiceTier: s.ServiceTier, Time: s.Start,
		Region: basis.Region, UnknownHost: basis.UnknownHost,
		InputTokens: u.InputTokens, OutputTokens: u.OutputTokens,
		CacheReadTokens: u.CacheReadTokens, CacheWriteTokens: u.CacheWriteTokens, CacheWrite1hTokens: u.CacheWrite1hTokens,
		InputAudioTokens: u.InputAudioTokens, OutputAudioTokens: u.OutputAudioTokens, WebSearches: u.WebSearches,
		Counts: m.Counts,
	}
}

// setPriceCaveats replaces the caveats that an earlier pricing left on s. Those
// about the response itself stay.
func setPriceCaveats(s *SpanRecord, fromPricing []string) {
	if len(s.CostCaveats) == 0 && len(fromPricing) == 0 {
		return
	}
	var caveats []string
	if s.CostApproximate && len(s.CostCaveats) == 0 {
		caveats = []string{"recorded as approximate, with no cause given"}
	}
	for _, caveat := range s.CostCaveats {
		if !strings.HasPrefix(caveat, price.CaveatPrefix) {
			caveats = append(caveats, caveat)
		}
	}
	for _, caveat := range fromPricing {
		if !slices.Contains(caveats, caveat) {
			caveats = append(caveats, caveat)
		}
	}
	s.CostCaveats = caveats
	s.CostApproximate = len(caveats) > 0
}

// Reprice prices s with the recorder's table. If that changes its cost, Reprice
// makes s the next revision, ready for Ingest, and reports true. It leaves alone
// open spans, reported costs and models that the table does not know. No list price
// replaces a custom one, and no built-in price a loaded one. A cost becomes exact if
// it lacked only rates that the table has.
//
// It fails if the span has a payload, which this recorder would drop.
func (r *Recorder) Reprice(s *SpanRecord) (changed bool, err error) {
	if r == nil || s.Open() || s.CostSource == CostReported {
		return false, nil
	}
	next := *s
	setPrice(&next, r.opts.Prices)
	if next.CostUSD == nil || next.CostSource.rank() < s.CostSource.rank() {
		return false, nil
	}
	if s.CostUSD != nil && *s.CostUSD == *next.CostUSD && s.CostApproximate == next.CostApproximate {
		return false, nil
	}
	if r.opts.NoPayloads && s.HasPayload() {
		return false, fmt.Errorf("mcpd: %w recorder: with NoPayloads, repricing would drop stored payloads", ErrInvalid)
	}
	*s = next
	s.Revision++
	return true, nil
}
