// Package filter reads a [store.Query] from text. The viewer's URLs, the command
// line's flags and the MCP tools' arguments all come from its one table.
package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// A Filter is one named field of a query.
type Filter struct {
	// Name is in snake_case, as in a URL. See [Filter.Flag].
	Name string
	// Help is a phrase in lower case, with no full stop.
	Help string
	// Value names the form of the value in one word, such as "time". It is "bool"
	// for a filter that is on or off.
	Value string
	// Choices lists every value, where there are few.
	Choices []string
	// Repeats says that the filter may be given more than once.
	Repeats bool
	// Paging marks what orders or cuts a list, and so selects nothing.
	Paging bool

	set func(*store.Query, string) error
}

// Flag returns the name with hyphens.
func (f Filter) Flag() string { return strings.ReplaceAll(f.Name, "_", "-") }

// Set puts a value into q. Its error wraps [mcpd.ErrInvalid], and names the
// filter and the value. A time such as "2h" counts back from now.
func (f Filter) Set(q *store.Query, value string) (err error) {
	switch {
	case value == "":
		err = errors.New("want a value")
	case f.Choices != nil && !slices.Contains(f.Choices, value):
		err = fmt.Errorf("want one of %s", strings.Join(f.Choices, ", "))
	default:
		err = f.set(q, value)
	}
	if err != nil {
		return fmt.Errorf("%w %s %.80q: %w", mcpd.ErrInvalid, f.Name, value, err)
	}
	return nil
}

type query = store.Query

// All returns a filter for every field of a query.
func All() []Filter {
	return []Filter{
		{Name: "text", Value: "text", Help: "text in a prompt, an answer or a tool's input or output, ignoring case", set: word(func(q *query) *string { return &q.Text })},
		{Name: "since", Value: "time", Help: "started at or after this: an age such as 2h or 7d, a date, or an RFC 3339 time", set: parsed(now, func(q *query) *time.Time { return &q.Since })},
		{Name: "until", Value: "time", Help: "started before this, in the same forms as since", set: parsed(now, func(q *query) *time.Time { return &q.Until })},
		{Name: "status", Value: "status", Help: "how the run ended", Choices: []string{"ok", "error", "cancelled", "unset"}, set: word(func(q *query) *mcpd.Status { return &q.Status })},
		{Name: "state", Value: "state", Help: "how much of the run has arrived", Choices: []string{"complete", "running", "interrupted", "partial"}, set: word(func(q *query) *store.State { return &q.State })},
		{Name: "has_errors", Value: "bool", Help: "some span failed, even if the run recovered", set: parsed(boolean, func(q *query) *bool { return &q.HasErrors })},
		{Name: "name", Value: "name", Help: "the run's name", set: word(func(q *query) *string { return &q.Name })},
		{Name: "kind", Value: "kind", Help: "the kind of the run's root span", Choices: kinds(), set: word(func(q *query) *mcpd.Kind { return &q.Kind })},
		{Name: "model", Value: "name", Help: "called this model", set: word(func(q *query) *string { return &q.Model })},
		{Name: "tool", Value: "name", Help: "called this tool", set: word(func(q *query) *string { return &q.Tool })},
		{Name: "tag", Value: "tag", Help: "has this tag; repeat it to ask for several", Repeats: true, set: func(q *query, s string) error { q.Tags = append(q.Tags, s); return nil }},
		{Name: "project", Value: "name", Help: "the project", set: word(func(q *query) *string { return &q.Project })},
		{Name: "environment", Value: "name", Help: "the environment", set: word(func(q *query) *string { return &q.Environment })},
		{Name: "user", Value: "id", Help: "the user id", set: word(func(q *query) *string { return &q.UserID })},
		{Name: "session", Value: "id", Help: "the session id, or the thread id of a run that has none", set: word(func(q *query) *string { return &q.SessionID })},
		{Name: "thread", Value: "id", Help: "the thread id", set: word(func(q *query) *string { return &q.ThreadID })},
		{Name: "request", Value: "id", Help: "the request id", set: word(func(q *query) *string { return &q.RequestID })},
		{Name: "id", Value: "hex", Help: "the first digits of the trace id", set: parsed(idPrefix, func(q *query) *string { return &q.IDPrefix })},
		{Name: "min_duration", Value: "duration", Help: "took at least this long, such as 500ms or 2m", set: parsed(Duration, func(q *query) *time.Duration { return &q.MinDuration })},
		{Name: "min_cost", Value: "usd", Help: "cost at least this many US dollars", set: parsed(dollars, func(q *query) *float64 { return &q.MinCostUSD })},
		{Name: "scorer", Value: "name", Help: "has a score by this scorer", set: word(func(q *query) *string { return &q.Score.Scorer })},
		{Name: "score", Value: "range", Help: "has a score in this range, such as 0.2..0.5, <0.5, >=4 or 1", set: func(q *query, s string) (err error) { q.Score.Min, q.Score.Max, err = scoreRange(s); return err }},
		{Name: "feedback", Value: "kind", Help: "has feedback of this kind", Choices: []string{"any", "thumbs", "thumbs_up", "thumbs_down", "rating", "correction", "tag", "comment"}, set: word(func(q *query) *store.FeedbackFilter { return &q.Feedback })},
		{Name: "spanless", Value: "bool", Help: "also match traces of which no span has come", set: parsed(boolean, func(q *query) *bool { return &q.Spanless })},
		{Name: "sort", Value: "order", Paging: true, Help: "the order, greatest first (default time)", Choices: []string{"time", "duration", "cost", "tokens"}, set: word(func(q *query) *store.Sort { return &q.Sort })},
		{Name: "limit", Value: "n", Paging: true, Help: "how many to list", set: parsed(Count, func(q *query) *int { return &q.Limit })},
		{Name: "cursor", Value: "cursor", Paging: true, Help: "where the page before left off", set: word(func(q *query) *string { return &q.Cursor })},
	}
}

// Parse reads a query from named values, such as a URL's, and validates it.
// Empty values are skipped, as a form sends them. A name that is neither a
// filter nor one of others is an error, which wraps [mcpd.ErrInvalid].
func Parse(values map[string][]string, others ...string) (q store.Query, err error) {
	all := All()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if slices.Contains(others, name) {
			continue
		}
		i := slices.IndexFunc(all, func(f Filter) bool { return f.Name == name })
		if i < 0 {
			known := slices.Clone(others)
			for _, f := range all {
				known = append(known, f.Name)
			}
			slices.Sort(known)
			return q, fmt.Errorf("%w filter %.80q: want one of %s", mcpd.ErrInvalid, name, strings.Join(slices.Compact(known), ", "))
		}
		given := slices.DeleteFunc(slices.Clone(values[name]), func(v string) bool { return v == "" })
		if len(given) > 1 && !all[i].Repeats {
			return q, fmt.Errorf("%w %s: it is given %d times, and takes one value", mcpd.ErrInvalid, name, len(given))
		}
		for _, value := range given {
			if err := all[i].Set(&q, value); err != nil {
				return q, err
			}
		}
	}
	return q, q.Validate()
}

func word[T ~string](field func(*query) *T) func(*query, string) error {
	return parsed(func(s string) (T, error) { return T(s), nil }, field)
}

func parsed[T any](parse func(string) (T, error), field func(*query) *T) func(*query, string) error {
	return func(q *query, s string) (err error) {
		*field(q), err = parse(s)
		return err
	}
}

func kinds() (names []string) {
	for _, k := range mcpd.Kinds() {
		names = append(names, string(k))
	}
	return names
}

func now(s string) (time.Time, error) { return Time(s, time.Now()) }

func boolean(s string) (bool, error) {
	b, err := strconv.ParseBool(s)
	if err != nil {
		return false, errors.New("want true or false")
	}
	return b, nil
}

func idPrefix(s string) (string, error) {
	q := query{IDPrefix: strings.TrimSpace(s)}
	if q.IDPrefix == "" || q.Validate() != nil {
		return "", errors.New("want at most 32 hex digits")
	}
	return q.IDPrefix, nil
}
