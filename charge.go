package mcpd

// This file adds each model call that has ended to what its runs and budgets have spent.

import (
	"cmp"
	"fmt"

	"github.com/mcpd-go/mcpd/price"
)

// A charge is what one model call adds.
type charge struct {
	Spent
	costUnknown, tokensUnknown string
}

// chargeCall sees to the charge for a model call that has just ended.
//
// Usually that is left to chargeCleaned, so that End stays quick: a run needs the charge
// only in [Run.Spent], which first drains its recorder's intake. The call is priced here
// if a budget needs it at once, or if an outer run has another recorder, whose drain
// would not find it.
func (s *Span) chargeCall(status Status) {
	if s.values.budget == nil && s.scope.hasOneRecorder() {
		s.uncharged = true
		return
	}
	c := s.call
	rec := s.scope.rec
	record := SpanRecord{Kind: s.kind, Start: s.start, Status: status}
	c.fill(&record)
	pricing := pass{pipeline: rec.pipeline}
	pricing.bill(&record)
	rec.reporter.report(pricing.warnings...)
	c.usage = record.Usage
	c.cost = record.CostUSD
	c.costSource = record.CostSource
	c.approximate = record.CostApproximate
	c.caveats = record.CostCaveats
	c.basis = record.CostBasis

	s.scope.chargeRuns(spentBy(&record))
	s.values.chargeBudgets(chargeFor(&record))
}

// chargeCleaned charges the calls that chargeCall has left. The records start with those
// of the spans, in their order, less any that the pipeline has refused.
func chargeCleaned(spans []*Span, records []SpanRecord) {
	for _, s := range spans {
		if len(records) == 0 || records[0].SpanID != s.id {
			continue
		}
		if s.uncharged {
			s.scope.chargeRuns(spentBy(&records[0]))
		}
		records = records[1:]
	}
}

// hasOneRecorder reports whether all the runs that sc nests in have its recorder.
func (sc *scope) hasOneRecorder() bool {
	return sc.outer == nil || sc.outer.rec == sc.rec && sc.outer.hasOneRecorder()
}

// spentBy returns what a model call that has ended and been priced has consumed.
func spentBy(s *SpanRecord) Spent {
	spent := Spent{Calls: 1}
	if s.Usage != nil {
		spent.Tokens = s.Usage.Total()
	}
	if s.CostUSD != nil {
		spent.USD = *s.CostUSD
	} else if wasAnswered(s) {
		spent.Unpriced = 1
	}
	return spent
}

// wasAnswered reports whether a call neither failed nor was cancelled before any answer.
func wasAnswered(s *SpanRecord) bool {
	cancelledEarly := s.Status == StatusCancelled && s.Chunks == 0 && s.Usage == nil
	return s.Status != StatusError && !cancelledEarly
}

// chargeFor is spentBy, with the reasons for what is not known.
func chargeFor(s *SpanRecord) charge {
	c := charge{Spent: spentBy(s)}
	if s.Usage == nil && wasAnswered(s) {
		c.tokensUnknown = fmt.Sprintf("a call to %q is unmetered: it reported no usage", s.Model)
	}
	if c.Unpriced > 0 {
		c.costUnknown = cmp.Or(c.tokensUnknown, fmt.Sprintf("the model %q is unpriced: the built-in prices are from %s; give its price in Options.Prices", s.Model, price.Date))
	}
	return c
}

// unrecordedCharge is the charge for a call that no recorder sees.
func unrecordedCharge() charge {
	const why = "a call was unmetered: it was outside any run, and had no recorder"
	return charge{Spent: Spent{Calls: 1, Unpriced: 1}, costUnknown: why, tokensUnknown: why}
}

// chargeBudgets adds c to every budget of the context that v is from.
func (v *contextValues) chargeBudgets(c charge) {
	if v.budget == nil {
		return
	}
	if v.admission != nil && v.admission.used.CompareAndSwap(false, true) {
		c.Calls = 0
	}
	v.budget.mu.Lock()
	defer v.budget.mu.Unlock()
	for b := v.budget; b != nil; b = b.outer {
		b.spent.add(c.Spent)
		b.costUnknown = cmp.Or(b.costUnknown, c.costUnknown)
		b.tokensUnknown = cmp.Or(b.tokensUnknown, c.tokensUnknown)
	}
}

// chargeRuns adds spent to the run of sc and to those that it nests in.
func (sc *scope) chargeRuns(spent Spent) {
	for ; sc != nil; sc = sc.outer {
		sc.spentMu.Lock()
		sc.spent.add(spent)
		sc.spentMu.Unlock()
	}
}

func (s *Spent) add(more Spent) {
	s.USD += more.USD
	s.Tokens += more.Tokens
	s.Calls += more.Calls
	s.Unpriced += more.Unpriced
}
