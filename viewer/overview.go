package viewer

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/eval"
	"github.com/mcpd-go/mcpd/store"
)

// maxGroups is how many rows a table of the overview has.
const maxGroups = 20

type overviewPage struct {
	*filterForm
	Total  store.Group
	Period period
	// By is the dimension by which Charts are split, and Groupings are the choices.
	By          store.Dimension
	Groupings   []option
	Percentiles []option
	Runs        *chart
	Series      []chartGroup
	Charts      []*chart
	Tables      []groupTable
	Recorder    *mcpd.Stats
}

type groupTable struct {
	By         store.Dimension
	Name, Unit string
	Rows       []groupRow
	Omitted    int
}

type groupRow struct {
	*store.Group
	Label string
	// Colour is that of the group in the charts, if it is there.
	Colour string
	// Href leads to the runs behind the row, and FailedHref to those behind its failures.
	Href, FailedHref string
}

// ToRuns returns the address of the runs that the page covers, filtered further.
func (p *overviewPage) ToRuns(pairs ...string) string { return link(p.Root, p.covered(), pairs...) }

// ToFailedRuns returns the address of the failed ones among them.
func (p *overviewPage) ToFailedRuns() string {
	if p.query.Status != "" { // a filter that must be kept
		return p.toGroup(group{by: store.ByName}.onlyFailed(true))
	}
	return p.ToRuns("status", "error")
}

// ToStats returns the address at which the API has all groups of a dimension.
func (p *overviewPage) ToStats(by store.Dimension) string {
	return link(p.Root+"api/stats", p.covered(), "by", string(by))
}

func (p *overviewPage) toGroup(g group, pairs ...string) string {
	return link(p.Root, g.addTo(p.covered()), pairs...)
}

// covered returns the page's filters with its period, so that a list that is opened later
// has the same runs as the figure that led to it.
func (p *overviewPage) covered() map[string][]string {
	filters := maps.Clone(p.Carried)
	filters.Set("since", timestamp(p.Period.Since))
	filters.Set("until", timestamp(p.Period.Until))
	return filters
}

func (h *handler) overviewPage(r *request) error {
	form, badFilters := h.readFilters(r, "Overview", "overview", "percentile", "by")
	form.AnyTime = "Latest day"
	form.UsesZone = true
	percentile, badPercentile := r.choice("percentile", "p50", "p95", "p99")
	by, badBy := parseGrouping(cmp.Or(r.query.Get("by"), string(store.ByModel)))
	if err := cmp.Or(badFilters, badPercentile, badBy); err != nil {
		return err
	}
	redirected, err := h.redirectToMatches(r, form)
	if redirected || err != nil {
		return err
	}

	p := &overviewPage{filterForm: form, By: by}
	p.Percentiles = []option{p.Option("p50", "percentile", ""), p.Option("p95", "percentile", "p95"), p.Option("p99", "percentile", "p99")}
	if err := h.choosePeriod(r.Context(), p); err != nil {
		return err
	}
	if err := h.addFigures(r.Context(), p, cmp.Or(percentile, "p50")); err != nil {
		return err
	}
	if h.opts.Recorder != nil {
		p.Recorder = new(h.opts.Recorder.Stats())
	}
	return r.render(http.StatusOK, "overview", p)
}

// choosePeriod looks at the newest runs, for the period and for labels to group by.
func (h *handler) choosePeriod(ctx context.Context, p *overviewPage) error {
	q := p.query
	q.Sort = ""
	q.Cursor = ""
	q.Spanless = false
	q.Limit = maxPageSize
	recent, err := h.store.Traces(ctx, q)
	if err != nil {
		return err
	}
	var newest time.Time
	if len(recent.Items) > 0 {
		newest = recent.Items[0].Start
	}
	p.Period = newPeriod(q, newest, p.now)
	p.query.Since = p.Period.Since
	p.query.Until = p.Period.Until
	p.absolute.Set("since", timestamp(p.Period.Since))
	p.absolute.Set("until", timestamp(p.Period.Until))

	choices := slices.Concat(groupings(), labelDimensions(recent.Items))
	if !slices.Contains(choices, p.By) {
		choices = append(choices, p.By)
	}
	for _, by := range choices {
		p.Groupings = append(p.Groupings, option{Label: nameOf(by), Href: p.With("by", string(by)), Current: by == p.By})
	}
	return nil
}

// labelDimensions returns a dimension for each of the first few labels that some runs have.
func labelDimensions(runs []store.Summary) (dimensions []store.Dimension) {
	const most = 12
	for i := range runs {
		for j := range 1 + len(runs[i].OtherLabels) {
			for key := range runs[i].LabelsAt(j) {
				if key == eval.LabelExperiment || !slices.Contains(eval.ExperimentLabels(), key) {
					dimensions = append(dimensions, store.ByLabel(key))
				}
			}
		}
	}
	slices.Sort(dimensions)
	dimensions = slices.Compact(dimensions)
	return dimensions[:min(len(dimensions), most)]
}

func (h *handler) addFigures(ctx context.Context, p *overviewPage, percentile string) error {
	queries := newQueries(ctx)
	ask := func(answer **store.Stats, limit int, by ...store.Dimension) {
		o := p.Period.bucketing
		o.By = by
		o.Limit = limit
		queries.start(func(ctx context.Context) (err error) {
			*answer, err = store.Statistics(ctx, h.store, p.query, &o)
			return err
		})
	}
	var runs, overTime *store.Stats
	ask(&runs, 0, store.ByTime)
	ask(&overTime, 0, store.ByTime, p.By)
	others := slices.DeleteFunc([]store.Dimension{store.ByModel, store.ByName, store.ByTool}, func(by store.Dimension) bool { return by == p.By })
	tables := make([]*store.Stats, 1+len(others))
	for i, by := range append([]store.Dimension{p.By}, others...) {
		ask(&tables[i], maxGroups, by)
	}
	if err := queries.wait(); err != nil {
		return err
	}

	p.Total = runs.Total
	p.drawRuns(runs)
	for _, stats := range tables {
		p.Tables = append(p.Tables, p.newTable(stats))
	}
	p.chooseSeries(&h.colours, overTime)
	p.drawGroups(percentile)
	return nil
}

func (p *overviewPage) newTable(stats *store.Stats) groupTable {
	by := stats.By[0]
	t := groupTable{By: by, Name: nameOf(by), Unit: group{by: by}.Unit(), Omitted: stats.Omitted}
	for i := range stats.Groups {
		figures := &stats.Groups[i]
		if by == store.ByTool && figures.Count == 0 {
			continue // it holds the cost of all that is not a tool
		}
		g := group{by: by, is: new(figures.Key.Value(by))}
		t.Rows = append(t.Rows, groupRow{Group: figures, Label: *g.is, Href: p.toGroup(g), FailedHref: p.toGroup(g.onlyFailed(true))})
	}
	return t
}
