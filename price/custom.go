package price

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"
)

// Model is a price of your own. To give a model rates that change with the date
// or with the length of the input, list it once for each From and Above.
type Model struct {
	// Name also covers the model's dated snapshots, and the name behind a
	// provider's prefix. Case does not matter.
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	// Provider limits the price to one provider. Empty means any.
	Provider string `json:"provider,omitempty"`
	// From is when the price takes effect. Zero means that it always has.
	From time.Time `json:"from,omitzero"`
	// Above limits the price to calls with more input tokens than this. All the
	// tokens of such a call are billed at these rates.
	Above int64 `json:"above,omitempty"`
	Rates
	// Tiers multiplies the token rates by service tier: {"priority": 2, "batch": 0.5}.
	Tiers map[string]float64 `json:"tiers,omitempty"`
}

// New returns the built-in table with the given prices in front of it.
func New(models ...Model) (*Table, error) {
	for i, m := range models {
		if err := m.check(); err != nil {
			return nil, fmt.Errorf("price: model %d (%q): %w", i+1, m.Name, err)
		}
	}
	models = slices.Clone(models)
	slices.SortStableFunc(models, func(a, b Model) int {
		return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Above, b.Above))
	})

	t := &Table{custom: map[modelKey][]row{}}
	for _, m := range models {
		r := m.row()
		names := []string{normal(m.Name)}
		for _, alias := range m.Aliases {
			names = append(names, normal(alias))
		}
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			k := modelKey{providerID(m.Provider), name}
			if prev := t.custom[k]; prev != nil && prev[len(prev)-1].From == r.From && prev[len(prev)-1].Above == m.Above {
				return nil, fmt.Errorf("price: model %q has two prices for the same provider, date and input length", name)
			}
			t.custom[k] = append(t.custom[k], r)
		}
	}
	return t, nil
}

func (r *Rates) optional() []**float64 {
	return []**float64{&r.CacheRead, &r.CacheWrite, &r.CacheWrite1h, &r.InputAudio, &r.OutputAudio, &r.WebSearch}
}

func (m Model) check() error {
	if normal(m.Name) == "" || slices.ContainsFunc(m.Aliases, func(a string) bool { return normal(a) == "" }) {
		return errors.New("a name is empty")
	}
	if strings.Contains(m.Name+strings.Join(m.Aliases, ""), "*") {
		return errors.New("a name cannot have a wildcard; list the names as aliases")
	}
	if m.Above < 0 {
		return fmt.Errorf("above is negative: %d", m.Above)
	}
	rates := []float64{m.Input, m.Output, m.Request}
	for _, p := range m.optional() {
		rates = append(rates, or(*p, 0))
	}
	for _, r := range rates {
		if !(r >= 0) || math.IsInf(r, 0) {
			return fmt.Errorf("a rate must be a finite number, zero or more, not %v", r)
		}
	}
	for tier, factor := range m.Tiers {
		if !(factor > 0) || math.IsInf(factor, 0) {
			return fmt.Errorf("the factor of tier %q must be a finite number above zero, not %v", tier, factor)
		}
	}
	return nil
}

func (m Model) row() row {
	r := row{Rates: m.Rates, Above: m.Above, factors: map[string]float64{}}
	for _, p := range r.optional() {
		if *p != nil {
			*p = new(**p) // the caller keeps the original
		}
	}
	if !m.From.IsZero() {
		r.From = m.From.Unix()
	}
	for _, tier := range slices.Sorted(maps.Keys(m.Tiers)) {
		r.factors[tierName(tier)] = m.Tiers[tier]
	}
	return r
}

// findCustom returns the user's rows for a model, those for its provider last
// so that they win.
func (t *Table) findCustom(provider, model string) []row {
	if len(t.custom) == 0 {
		return nil
	}
	for name := range spellings(model) {
		rows := t.custom[modelKey{"", name}]
		if provider != "" {
			rows = slices.Concat(rows, t.custom[modelKey{provider, name}])
		}
		if len(rows) > 0 {
			return rows
		}
	}
	if prefix, rest, ok := cutPrefix(model); ok {
		return t.findCustom(cmp.Or(provider, prefix), rest)
	}
	return nil
}

// Load is [New] for a JSON file that holds a list of [Model] objects. In the
// file, "input" is required, and "from" may be a plain date, which is in UTC.
func Load(path string) (*Table, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("price: %w", err)
	}
	models, err := decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("price: %s: %w", path, err)
	}
	t, err := New(models...)
	if err != nil {
		return nil, fmt.Errorf("%w, in %s", err, path)
	}
	return t, nil
}

func decode(data []byte) ([]Model, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		return nil, errors.New(`want a JSON list in UTF-8, such as [{"name": "m", "input": 2, "output": 10}]`)
	}
	var entries []struct {
		Model
		From  string   `json:"from"`
		Input *float64 `json:"input"`
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields() // a misspelt rate would otherwise be a wrong cost
	if err := dec.Decode(&entries); err != nil {
		line := func(offset int64) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d: %w", line(syntax.Offset), err)
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("line %d: %q cannot be a JSON %s", line(wrong.Offset), strings.TrimPrefix(cmp.Or(wrong.Field, "model"), "Model.Rates."), wrong.Value)
		}
		return nil, err
	}
	if _, err := dec.Token(); err != io.EOF {
		return nil, errors.New("text follows the list")
	}

	models := make([]Model, len(entries))
	for i, e := range entries {
		if e.Input == nil {
			return nil, fmt.Errorf(`model %d (%q) has no "input" rate`, i+1, e.Name)
		}
		models[i] = e.Model
		models[i].Input = *e.Input
		if e.From == "" {
			continue
		}
		layout := time.RFC3339
		if len(e.From) <= len(time.DateOnly) {
			layout = time.DateOnly
		}
		var err error
		if models[i].From, err = time.Parse(layout, e.From); err != nil {
			return nil, fmt.Errorf(`model %d (%q): "from" is %q, not a date such as 2026-01-31`, i+1, e.Name, e.From)
		}
	}
	return models, nil
}
