package viewer_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/wording"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/viewer"
)

// mixedSite holds runs that each call several of ten models, some through a sub-agent.
func mixedSite(t *testing.T) *site {
	s := newSite(t)
	for i := 1; i <= 70; i++ {
		tenant := func(s *mcpd.SpanRecord) {
			s.Labels = map[string]string{"tenant": fmt.Sprint("t", i%3)}
			s.Correlation.ServiceVersion = []string{"", "1.0", "1.1"}[i%7%3]
		}
		spans := []mcpd.SpanRecord{
			span(i, 1, 0, agent, "main", tenant),
			span(i, 2, 1, inference, "call", tenant, used(fmt.Sprint("m", i%10), 100, 10, new(float64(i)/100))),
			span(i, 3, 1, agent, "helper", tenant),
			span(i, 4, 3, inference, "call", tenant, used(fmt.Sprint("m", i%4), 50, 5, new(0.25))),
		}
		if i%5 == 0 {
			failed("no")(&spans[i/5%4])
		}
		if i%20 == 1 {
			spans[0].Kind = mcpd.KindScorerRun
		}
		s.add(spans...)
	}
	return s
}

func TestEveryFigureLeadsToItsRuns(t *testing.T) {
	s := mixedSite(t)
	for _, query := range []string{"", "model=m1", "by=agent", "by=version&status=ok", "by=label:tenant&label=tenant%3Dt1"} {
		drawn := charts(s, "/overview?"+query)
		for _, kind := range []int{costChart, callsChart, failuresChart} {
			for i, series := range drawn[kind].Series {
				figure := chart{Series: drawn[kind].Series[i : i+1]}.sum()
				body := s.get(series.Href[1:])
				share := text(strings.Join(all(body, `id="share">(.*?)</p>`), ""))
				switch {
				case figure == 0:
					assert.Regexp(t, `^(0 |$)`, share, series.Href)
				case kind == costChart:
					assert.Contains(t, share, ", "+wording.USD(figure)+" ,", series.Href)
				default:
					assert.Equal(t, fmt.Sprint(figure), strings.Fields(share)[0], series.Href)
				}
			}
		}
		for i, series := range drawn[runsChart].Series {
			var runs []string
			for next := []string{series.Href}; len(next) > 0; {
				body := s.get(next[0][1:])
				runs = append(runs, listed(body)...)
				next = all(body, `rel="next" href="(.*?)"`)
			}
			assert.Len(t, runs, int(chart{Series: drawn[runsChart].Series[i : i+1]}.sum()), series.Href)
		}
	}
}

func TestAModelKeepsItsColour(t *testing.T) {
	s := mixedSite(t)
	colours := map[string]string{}
	for _, query := range []string{"", "label=tenant%3Dt1", "has_errors=true", "min_cost=0.9"} {
		inChart := map[string]bool{}
		for _, series := range charts(s, "/overview?"+query)[costChart].Series {
			if colours[series.Label] == "" {
				colours[series.Label] = series.Colour
			}
			assert.Equal(t, colours[series.Label], series.Colour, series.Label)
			assert.False(t, inChart[series.Colour], "two series have the colour %s", series.Colour)
			inChart[series.Colour] = true
		}
	}
}

func TestDaysBeginAtTheReadersMidnight(t *testing.T) {
	s := newSite(t)
	s.add(span(1, 1, 0, agent, "run", at(time.Date(2025, 11, 3, 4, 30, 0, 0, time.UTC)))) // 23:30 on a day of 25 hours
	newYork, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	for cookie, zone := range map[string]*time.Location{"America/New_York|-300": newYork, "Not/Known|330": time.FixedZone("", 330*60), "": time.UTC} {
		runs := charts(s, "/overview?since=2025-10-20&until=2025-11-19", "Cookie", "mcpd_zone="+cookie)[runsChart]
		require.Len(t, runs.Edges, 31, cookie)
		for i, edge := range runs.Edges {
			assert.Equal(t, time.Date(2025, 10, 20+i, 0, 0, 0, 0, zone).Unix(), edge, cookie)
		}
		assert.Equal(t, zone == newYork, runs.Series[1].Values[13] != nil, cookie)
	}
}

func TestALongSessionIsPaged(t *testing.T) {
	s := newSite(t)
	for i := 1; i <= 120; i++ {
		s.add(span(i, i, 0, agent, "run", by("u", "s"), asked("question "+strconv.Itoa(i))))
	}
	var questions []string
	for next := []string{"./session?id=s"}; len(next) > 0; {
		body := s.get(next[0][1:])
		assert.Contains(t, text(body), "Turns 120")
		assert.LessOrEqual(t, strings.Count(body, "text asked"), 50)
		questions = append(questions, all(body, `>Turn (\d+)<.*?question \d+`)...)
		next = all(body, `href="([^"]*)">Later turns`)
	}
	require.Len(t, questions, 120)
	assert.Equal(t, "120", questions[119])
	assert.Contains(t, s.get("/api/session?"+url.Values{"id": {"s"}, "offset": {"119"}, "limit": {"5"}}.Encode()), "question 120")
}

// brokenStore lists traces a page at a time, but panics in a scan.
type brokenStore struct{ store.Store }

func (brokenStore) Scan(context.Context, store.Query, func(*store.Projection) error) error {
	panic("a bug")
}

func (brokenStore) ScanSummaries(context.Context, store.Query, func(*store.Summary) error) error {
	panic("a bug")
}

func TestAStoreThatPanicsFailsOnlyThePage(t *testing.T) {
	h := viewer.Handler(brokenStore{mixedSite(t).store}, &viewer.Options{Authorize: anyone})
	for _, page := range []string{"/overview", "/sessions"} {
		assert.Equal(t, http.StatusInternalServerError, send(h, http.MethodGet, page, "").Code, page)
	}
}
