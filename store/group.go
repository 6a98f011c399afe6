package store

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
)

// A GroupKey names a group. Only the fields that were grouped by are set, and
// one is empty in the group of all that lacks it, such as runs with no user.
type GroupKey struct {
	// Time is the start of the bucket, in UTC.
	Time        time.Time   `json:"time,omitzero"`
	Name        string      `json:"name,omitempty"`
	Project     string      `json:"project,omitempty"`
	Environment string      `json:"environment,omitempty"`
	User        string      `json:"user,omitempty"`
	Session     string      `json:"session,omitempty"`
	Model       string      `json:"model,omitempty"`
	Provider    string      `json:"provider,omitempty"`
	Tool        string      `json:"tool,omitempty"`
	Family      mcpd.Family `json:"family,omitempty"`
}

// Value returns the key's value for a dimension as text, a time in RFC 3339.
func (k *GroupKey) Value(d Dimension) string {
	if d == ByTime && !k.Time.IsZero() {
		return k.Time.Format(time.RFC3339Nano)
	}
	return orZero(k.field(d))
}

func (k *GroupKey) field(d Dimension) *string {
	switch d {
	case ByName:
		return &k.Name
	case ByProject:
		return &k.Project
	case ByEnvironment:
		return &k.Environment
	case ByUser:
		return &k.User
	case BySession:
		return &k.Session
	case ByModel:
		return &k.Model
	case ByProvider:
		return &k.Provider
	case ByTool:
		return &k.Tool
	case ByFamily:
		return (*string)(&k.Family)
	}
	return nil
}

// A Group is one row of statistics. In JSON its durations are provider_ms,
// tool_ms and own_ms.
type Group struct {
	Key GroupKey `json:"key"`
	// Count is the traffic, in the statistics' [Unit], and Errors is how much of it
	// failed. A run that recovered from an error did not fail.
	Count     int     `json:"count"`
	Errors    int     `json:"errors"`
	ErrorRate float64 `json:"error_rate"`
	// Latency covers those that have ended: a run has once a root has.
	Latency Percentiles `json:"latency"`
	// TimeToFirstToken covers the model calls that streamed.
	TimeToFirstToken Percentiles `json:"time_to_first_token"`
	// Totals has no tool calls in groups of model calls.
	Totals
	// CacheHitRate is the share of the input tokens that was read from a cache.
	CacheHitRate float64 `json:"cache_hit_rate"`

	// The rest belongs to runs, and is zero with any other unit.

	// Approximate counts the runs whose usage or cost is in doubt.
	Approximate  int           `json:"approximate"`
	ProviderTime time.Duration `json:"-"`
	ToolTime     time.Duration `json:"-"`
	OwnTime      time.Duration `json:"-"`
	// Scores has an entry for each scorer and scale, in that order.
	Scores   []ScoreStats  `json:"scores,omitempty"`
	Feedback FeedbackStats `json:"feedback"`
}

// ScoreStats summarises the scores of one scorer on one scale, or the ratings
// on one scale.
type ScoreStats struct {
	Scorer string     `json:"scorer,omitempty"`
	Scale  mcpd.Scale `json:"scale"`
	Count  int        `json:"count"`
	Mean   float64    `json:"mean"`
	Min    float64    `json:"min"`
	Max    float64    `json:"max"`
}

// FeedbackStats counts feedback by its kind.
type FeedbackStats struct {
	ThumbsUp    int          `json:"thumbs_up"`
	ThumbsDown  int          `json:"thumbs_down"`
	Corrections int          `json:"corrections"`
	Tags        int          `json:"tags"`
	Comments    int          `json:"comments"`
	Ratings     []ScoreStats `json:"ratings,omitempty"`
}

func (f *FeedbackStats) count(v *FeedbackValue) {
	switch v.Kind {
	case mcpd.FeedbackThumbs:
		f.ThumbsUp += one(v.Value > 0)
		f.ThumbsDown += one(v.Value <= 0)
	case mcpd.FeedbackRating:
		f.Ratings = addScores(f.Ratings, ScoreStats{"", v.Scale, 1, v.Value, v.Value, v.Value})
	case mcpd.FeedbackCorrection:
		f.Corrections++
	case mcpd.FeedbackTag:
		f.Tags++
	case mcpd.FeedbackComment:
		f.Comments++
	}
}

// addScores adds s to a sorted list, and keeps none of its memory.
func addScores(list []ScoreStats, s ScoreStats) []ScoreStats {
	i, found := slices.BinarySearchFunc(list, s, func(a, b ScoreStats) int {
		return cmp.Or(strings.Compare(a.Scorer, b.Scorer),
			cmp.Compare(a.Scale.Min, b.Scale.Min), cmp.Compare(a.Scale.Max, b.Scale.Max), cmp.Compare(a.Scale.Better, b.Scale.Better))
	})
	if !found {
		s.Scorer, s.Scale.Better = strings.Clone(s.Scorer), mcpd.Direction(strings.Clone(string(s.Scale.Better)))
		return slices.Insert(list, i, s)
	}
	t := &list[i]
	t.Count, t.Min, t.Max = t.Count+s.Count, min(t.Min, s.Min), max(t.Max, s.Max)
	share := ratio(s.Count, t.Count) // a sum of the values could overflow
	t.Mean = min(max(t.Mean*(1-share)+s.Mean*share, t.Min), t.Max)
	return list
}

// addRun adds what belongs to a run as a whole.
func (g *Group) addRun(s *Summary) {
	g.Count++
	g.Errors += one(s.Status == mcpd.StatusError)
	g.Approximate += one(s.Approximate)
	g.addTimes(s.ProviderTime, s.ToolTime, s.OwnTime)
	for i := range s.Scores {
		v := &s.Scores[i]
		g.Scores = addScores(g.Scores, ScoreStats{v.Scorer, v.Scale, 1, v.Value, v.Value, v.Value})
	}
	for i := range s.Feedback {
		g.Feedback.count(&s.Feedback[i])
	}
}

// add adds all of h that can be added.
func (g *Group) add(h *Group) {
	g.Count += h.Count
	g.Errors += h.Errors
	g.Approximate += h.Approximate
	g.Add(&h.Totals)
	g.addTimes(h.ProviderTime, h.ToolTime, h.OwnTime)
	for _, s := range h.Scores {
		g.Scores = addScores(g.Scores, s)
	}
	f, e := &g.Feedback, &h.Feedback
	*f = FeedbackStats{f.ThumbsUp + e.ThumbsUp, f.ThumbsDown + e.ThumbsDown, f.Corrections + e.Corrections, f.Tags + e.Tags, f.Comments + e.Comments, f.Ratings}
	for _, s := range e.Ratings {
		f.Ratings = addScores(f.Ratings, s)
	}
}

func (g *Group) addTimes(provider, tool, own time.Duration) {
	g.ProviderTime, g.ToolTime, g.OwnTime = addTime(g.ProviderTime, provider), addTime(g.ToolTime, tool), addTime(g.OwnTime, own)
}

// addTime stops at the greatest duration, which a few runs that a broken clock
// started in 1970 would pass.
func addTime(a, b time.Duration) time.Duration { return a + min(b, math.MaxInt64-a) }

func (g *Group) finish() {
	g.ErrorRate, g.CacheHitRate = ratio(g.Errors, g.Count), ratio(g.Usage.CacheReadTokens, g.Usage.InputTokens)
}

// ratio is zero where there is nothing to divide by.
func ratio[T int | int64](part, whole T) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

type plainGroup Group

func (g *Group) wire() any {
	return &struct {
		*plainGroup
		Provider *asMillis `json:"provider_ms"`
		Tool     *asMillis `json:"tool_ms"`
		Own      *asMillis `json:"own_ms"`
	}{(*plainGroup)(g), (*asMillis)(&g.ProviderTime), (*asMillis)(&g.ToolTime), (*asMillis)(&g.OwnTime)}
}

// MarshalJSON implements [json.Marshaler].
func (g Group) MarshalJSON() ([]byte, error) { return json.Marshal(g.wire()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (g *Group) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, g.wire()) }
