package viewer

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/term"
	"github.com/mcpd-go/mcpd/store"
)

func formatters() template.FuncMap {
	return template.FuncMap{
		"brief":     brief,
		"bytes":     byteSize,
		"condition": conditionOf,
		"cost":      costOf,
		"count":     func(n any) string { return grouped(fmt.Sprint(n)) },
		"duration":  term.Duration,
		"elapsed":   elapsed,
		"gauge":     gaugeOf,
		"icon":      icon,
		"number":    number,
		"percent":   percent,
		"plural":    plural,
		"split":     splitOf,
		"time":      timeTag,
		"tokens":    tokensOf,
		"value":     func(v any) string { return brief(fmt.Sprint(v), 1000) },
	}
}

// brief cuts a text to so many characters.
func brief(text string, length int) string {
	for i := range text {
		if length--; length < 0 {
			return text[:i] + "…"
		}
	}
	return text
}

// grouped puts commas in a whole number.
func grouped(digits string) string {
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(strconv.Itoa(n)) + " " + noun
}

// compact gives a count in about three digits: 950, 1.2k, 48k, 3.1M.
func compact(n int64) string {
	v, units := float64(n), []string{"", "k", "M", "B", "T"}
	for v >= 999.5 && len(units) > 1 {
		v, units = v/1000, units[1:]
	}
	if v < 99.95 && units[0] != "" {
		return fmt.Sprintf("%.1f%s", v, units[0])
	}
	return fmt.Sprintf("%.0f%s", v, units[0])
}

func byteSize(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	} else if n < 1<<20 {
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}

// number keeps whole numbers whole, and gives others four digits.
func number(v float64) string {
	if a := math.Abs(v); a >= 1000 && a < 1e15 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}

func percent(share float64) string {
	if share > 0 && share < 0.001 {
		return "<0.1%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*share), ".0") + "%"
}

// timeTag gives a time in UTC. A script puts it in the reader's time zone.
func timeTag(t time.Time) template.HTML {
	t = t.UTC()
	return template.HTML(`<time datetime="` + t.Format(time.RFC3339Nano) + `">` + t.Format(time.DateTime) + `Z</time>`)
}

func icon(name any) template.HTML {
	return template.HTML(`<svg class="icon" aria-hidden="true"><use href="#i-` + template.HTMLEscapeString(fmt.Sprint(name)) + `"/></svg>`)
}

// elapsed is a run's duration, which grows while it runs.
func elapsed(s *store.Summary) time.Duration {
	if s.State == store.StateRunning && !s.RootEnded {
		return max(s.Duration, time.Since(s.Start))
	}
	return s.Duration
}

// conditionOf sums up a run's state and status in one word.
func conditionOf(s *store.Summary) string {
	switch {
	case s.State != store.StateComplete:
		return string(s.State)
	case s.Status == mcpd.StatusError:
		return "failed"
	case s.Status == mcpd.StatusCancelled:
		return "cancelled"
	case s.ErrorCount > 0:
		return "recovered"
	case s.Status == mcpd.StatusOK:
		return "ok"
	}
	return "ended"
}

// A figure is a count of tokens or a cost, which may be unknown in whole or in part.
type figure struct {
	Text, Title string
	// Short says that the figure leaves out some calls, and Unknown that it is all of them.
	Short, Unknown bool
}

// HTML is written by hand, since a page has two figures in each of hundreds of rows.
func (f figure) HTML() template.HTML {
	class, mark := "figure", ""
	if f.Unknown {
		class = "unknown"
	} else if f.Short {
		mark = `<b class="unknown">+?</b>`
	}
	esc := template.HTMLEscapeString
	return template.HTML(`<span class="` + class + `" title="` + esc(f.Title) + `">` + esc(f.Text) + mark + `</span>`)
}

func tokensOf(t store.Totals) figure {
	u := t.Usage
	switch {
	case u.Total() == 0 && t.ModelCalls == 0:
		return figure{}
	case u.Total() == 0 && t.UnmeteredCalls >= t.ModelCalls:
		return figure{Text: "unmetered", Title: "No usage was reported, which is not the same as none", Unknown: true}
	}
	return figure{
		Text:  compact(u.InputTokens) + " → " + compact(u.OutputTokens),
		Title: fmt.Sprintf("%d in (%d from cache), %d out", u.InputTokens, u.CacheReadTokens, u.OutputTokens) + leftOut(t.UnmeteredCalls, "unmetered"),
		Short: t.UnmeteredCalls > 0,
	}
}

func costOf(t store.Totals) figure {
	missing := t.UnpricedCalls + t.UnmeteredCalls
	switch {
	case t.CostUSD == 0 && t.ModelCalls == 0 && missing == 0:
		return figure{}
	case t.CostUSD == 0 && missing >= t.ModelCalls && t.UnpricedCalls > 0:
		return figure{Text: "unpriced", Title: "No price is known for the model", Unknown: true}
	case t.CostUSD == 0 && missing >= t.ModelCalls:
		return figure{Text: "unknown", Title: "No usage was reported, so the cost is not known", Unknown: true}
	}
	text := term.USD(t.CostUSD)
	if t.CostUSD > 0 && t.CostUSD < 0.0001 {
		text = "<$0.0001" // fits a column
	}
	return figure{
		Text:  text,
		Title: "$" + strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(t.CostUSD, 'f', 10, 64), "0"), ".") + leftOut(t.UnpricedCalls, "unpriced") + leftOut(t.UnmeteredCalls, "unmetered"),
		Short: missing > 0,
	}
}

func leftOut(calls int, why string) string {
	if calls == 0 {
		return ""
	}
	return "; leaves out " + plural(calls, why+" call")
}

// A bar is a stretch of a drawing. The policy allows no style attribute, so bars
// are SVG rectangles, placed in percent.
type bar struct{ X, Width string }

func barOf(from, to float64) bar {
	from, to = min(max(from, 0), 1), min(max(to, 0), 1)
	place := func(v float64) string { return strconv.FormatFloat(100*v, 'f', 2, 64) + "%" }
	return bar{place(from), place(max(to-from, 0))}
}

// A timeShare is the provider's, the tools' or the program's own part of some time.
type timeShare struct {
	bar
	Name string
	Time time.Duration
}

// splitOf draws the three shares end to end, on a scale of at least whole.
func splitOf(provider, tool, own, whole time.Duration) []timeShare {
	shares := []timeShare{{Name: "provider", Time: provider}, {Name: "tools", Time: tool}, {Name: "own", Time: own}}
	scale, at := cmp.Or(max(float64(provider)+float64(tool)+float64(own), float64(whole)), 1), 0.0
	for i := range shares {
		next := at + float64(shares[i].Time)/scale
		shares[i].bar, at = barOf(at, next), next
	}
	return shares
}

// A gauge shows a value on its scale.
type gauge struct {
	bar
	mcpd.Scale
	Value   float64
	Verdict string
}

func gaugeOf(v float64, s mcpd.Scale) gauge {
	g := gauge{barOf(0, mcpd.Between(s.Min, s.Max).Normalize(v)), s, v, "good"}
	if merit := s.Normalize(v); merit < 0.4 {
		g.Verdict = "bad"
	} else if merit < 0.7 {
		g.Verdict = "fair"
	}
	return g
}
