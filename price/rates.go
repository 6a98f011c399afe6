package price

import "cmp"

// Rates are prices in US dollars. Those for tokens are per million. An optional
// rate is set like this: CacheRead: new(0.20).
type Rates struct {
	Input  float64 `json:"input"`
	Output float64 `json:"output"`

	CacheRead    *float64 `json:"cache_read,omitempty"`     // nil means Input
	CacheWrite   *float64 `json:"cache_write,omitempty"`    // nil means Input
	CacheWrite1h *float64 `json:"cache_write_1h,omitempty"` // nil means CacheWrite
	InputAudio   *float64 `json:"input_audio,omitempty"`    // nil means Input
	OutputAudio  *float64 `json:"output_audio,omitempty"`   // nil means Output

	WebSearch *float64 `json:"web_search,omitempty"` // per thousand searches
	Request   float64  `json:"request,omitempty"`    // per thousand calls
}

// row is a set of rates and when they apply. Of a model's rows, the last that
// applies wins.
type row struct {
	Rates
	Tier    string   `json:"tier"`
	From    int64    `json:"from"`    // Unix time
	Daily   [2]int64 `json:"daily"`   // seconds of the UTC day; zero means all day
	Above   int64    `json:"above"`   // input tokens
	Partial bool     `json:"partial"` // some output, such as images, has a rate that is not here

	factors map[string]float64 // on the token rates, by tier; only in a user's rows
}

func (r *row) applies(tier string, c *Call) bool {
	const day = 24 * 60 * 60
	now := c.Time.Unix()
	return r.Tier == tier &&
		(r.From == 0 || now >= r.From) &&
		(r.Above == 0 || c.InputTokens > r.Above) &&
		(r.Daily[1] == 0 || r.Daily[0] <= now%day && now%day < r.Daily[1])
}

func pick(rows []row, tier string, c *Call) *row {
	for i := len(rows) - 1; i >= 0; i-- {
		if rows[i].applies(tier, c) {
			return &rows[i]
		}
	}
	return nil
}

// tierName is empty for each provider's word for its standard tier.
func tierName(s string) string {
	switch s = normal(s); s {
	case "default", "standard", "standard_only", "auto", "on_demand":
		return ""
	}
	return s
}

func quote(rows []row, c *Call) (Quote, bool) {
	tier := tierName(c.ServiceTier)
	r := pick(rows, tier, c)
	if r == nil {
		r = pick(rows, "", c)
	}
	if r == nil {
		return Quote{}, false
	}
	factor, listed := r.factors[tier]
	q := r.quote(c, cmp.Or(factor, 1))
	q.Approximate = q.Approximate || r.Tier != tier && !listed
	return q, true
}

func (r *row) quote(c *Call, factor float64) Quote {
	doubt := r.Partial
	count := func(n int64) float64 {
		doubt = doubt || n < 0
		return float64(max(n, 0))
	}
	// rest is what a total leaves once its parts are taken out.
	rest := func(total, parts float64) float64 {
		doubt = doubt || parts > total
		return max(total-parts, 0)
	}

	read, write1h := count(c.CacheReadTokens), count(c.CacheWrite1hTokens)
	write := rest(count(c.CacheWriteTokens), write1h)
	fresh := rest(count(c.InputTokens), read+write+write1h)
	// Providers do not all say how much of the audio was cached.
	audioIn := min(count(c.InputAudioTokens), fresh)
	audioOut, searches := count(c.OutputAudioTokens), count(c.WebSearches)
	textOut := rest(count(c.OutputTokens), audioOut)
	doubt = doubt ||
		c.InputAudioTokens > 0 && read > 0 && r.InputAudio != nil ||
		write1h > 0 && r.CacheWrite1h == nil ||
		searches > 0 && r.WebSearch == nil

	writeRate := or(r.CacheWrite, r.Input)
	tokens := (fresh-audioIn)*r.Input +
		audioIn*or(r.InputAudio, r.Input) +
		read*or(r.CacheRead, r.Input) +
		write*writeRate +
		write1h*or(r.CacheWrite1h, writeRate) +
		textOut*r.Output +
		audioOut*or(r.OutputAudio, r.Output)
	fees := searches*or(r.WebSearch, 0) + r.Request
	return Quote{USD: (tokens*factor + fees*1e3) / 1e6, Approximate: doubt}
}

func or(rate *float64, otherwise float64) float64 {
	if rate == nil {
		return otherwise
	}
	return *rate
}
