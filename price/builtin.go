package price

import (
	_ "embed"
	"encoding/json"
	"strings"
	"sync"
)

//go:embed prices.tsv
var pricesTSV string

// index finds a model's line in prices.tsv. Its rows are decoded only when the
// model is first used.
type index struct {
	providers map[string]string // providerKey to id
	rows      map[modelKey]string
}

var builtin = sync.OnceValue(func() *index {
	x := &index{providers: map[string]string{}, rows: make(map[modelKey]string, 3000)}
	last := ""
	for line := range strings.Lines(pricesTSV) {
		provider, line, _ := strings.Cut(line, "\t")
		names, rows, _ := strings.Cut(line, "\t")
		if provider != last {
			x.providers[providerKey(provider)], last = provider, provider
		}
		for name := range strings.SplitSeq(names, ",") {
			if k := (modelKey{provider, name}); x.rows[k] == "" {
				x.rows[k] = rows
			}
		}
	}
	return x
})

func (x *index) lists(provider string) bool {
	return provider != "" && x.providers[providerKey(provider)] == provider
}

// own looks in one provider's own list.
func (x *index) own(provider, model string) []row {
	for name := range spellings(model) {
		var rows []row
		if text, ok := x.rows[modelKey{provider, name}]; ok && json.Unmarshal([]byte(text), &rows) == nil {
			return rows
		}
	}
	// Bedrock's names start with a region and a maker. "global." is not among
	// them, because it has rates of its own.
	if head, rest, ok := strings.Cut(model, "."); ok && provider == "aws" {
		switch head {
		case "us", "us-gov", "eu", "apac", "au", "ca", "in", "jp", "anthropic", "amazon":
			return x.own(provider, rest)
		}
	}
	return nil
}

// sold also looks among the models that a provider resells.
func (x *index) sold(provider, model string) []row {
	if rows := x.own(provider, model); rows != nil {
		return rows
	}
	for _, maker := range resells(provider) {
		var standard []row // a maker's service tiers are not the reseller's
		for _, r := range x.own(maker, model) {
			if r.Tier == "" {
				standard = append(standard, r)
			}
		}
		if standard != nil {
			return standard
		}
	}
	return nil
}

// findBuiltin returns a model's list prices. They are assumed if they are not
// those of the provider that was named.
func findBuiltin(provider, model string) (rows []row, assumed bool) {
	if selfHosted(provider) {
		return nil, false
	}
	x := builtin()
	if rows := x.sold(provider, model); rows != nil {
		// OpenAI's list has its open-weight models, which only others serve.
		// AWS's list has the commercial regions, and GovCloud's prices differ.
		return rows, provider == "openai" && strings.HasPrefix(model, "gpt-oss") || strings.HasPrefix(model, "us-gov.")
	}
	// "openai" is also what any host that speaks OpenAI's API gets called.
	vague := provider == "openai" || !x.lists(provider)

	if prefix, rest, ok := cutPrefix(model); ok {
		if !vague || prefix == "" {
			return findBuiltin(provider, rest)
		}
		rows, assumed = findBuiltin(prefix, rest)
		return rows, assumed || provider != "" && provider != prefix
	}
	if vague {
		for _, maker := range []string{
			"openai", "anthropic", "google", "x-ai", "deepseek", "mistral", "cohere", "moonshotai", "minimax",
			"zhipuai", "voyageai", "perplexity", "meta", "aws", "fireworks", "cloudflare", "databricks",
		} {
			if rows := x.own(maker, model); rows != nil {
				return rows, provider != ""
			}
		}
	}
	return nil, false
}
