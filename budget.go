package mcpd

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mcpd-go/mcpd/internal/wording"
)

// A Budget limits the model calls beneath a context. A zero field is no limit, and
// a negative one allows nothing.
type Budget struct {
	// USD limits their cost, in dollars.
	USD float64
	// Tokens limits their input and output tokens together.
	Tokens int64
	// Calls limits their number. A call that fails counts too.
	Calls int
}

// Spent is what some model calls have consumed. A call's cost and tokens count once
// it has ended.
type Spent struct {
	USD    float64
	Tokens int64
	Calls  int
	// Unpriced counts the calls that did not fail, and whose cost is not known and
	// so is missing from USD.
	Unpriced int
}

// ErrBudget is wrapped when a model call is refused because of a [Budget].
var ErrBudget error = budgetError{}

// budgetErrorType is the [SpanError.Type] of ErrBudget.
const budgetErrorType = "budget"

type budgetError struct{}

func (budgetError) Error() string     { return "the budget allows no more model calls" }
func (budgetError) ErrorType() string { return budgetErrorType }

// WithBudget returns a context under which model calls share the budget b, those
// of sub-agents and of other goroutines included. It works outside a run too.
// Budgets nest: a call counts against each, and any of them can refuse it.
//
// Once a limit is reached, package provider refuses further calls with [ErrBudget]
// before it sends anything. It does the same once a call has ended with an unknown
// cost under a limit on dollars, or with unknown usage under one on tokens. Code
// that records its calls by hand asks with [CheckBudget] or [AdmitCall].
//
// Calls that are under way are not stopped, so they can take the cost and the
// tokens past their limits.
func WithBudget(ctx context.Context, b Budget) context.Context {
	values := valuesFrom(ctx).clone()
	inner := &budget{limit: b, outer: values.budget, mu: new(sync.Mutex)}
	if inner.outer != nil {
		inner.mu = inner.outer.mu
	}
	values.budget = inner
	values.admission = nil
	return context.WithValue(ctx, valuesKey{}, values)
}

// BudgetSpent returns what has been spent of the context's innermost budget, and
// whether there is one.
func BudgetSpent(ctx context.Context) (spent Spent, ok bool) {
	b := valuesFrom(ctx).budget
	if b == nil {
		return Spent{}, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent, true
}

// CheckBudget returns an error that wraps [ErrBudget] if a budget of ctx allows no
// more model calls. The first refusal in a run is recorded there, as a failed
// guardrail named "budget".
func CheckBudget(ctx context.Context) error { return checkBudget(ctx, Spent{}) }

// AdmitCall is like [CheckBudget], but also counts the call at once, so that
// parallel callers cannot pass a limit on calls between them. Start that one call
// with the context that it returns.
func AdmitCall(ctx context.Context) (context.Context, error) {
	values := valuesFrom(ctx)
	if values.budget == nil || values.admission != nil && !values.admission.used.Load() {
		return ctx, nil
	}
	if err := checkBudget(ctx, Spent{Calls: 1}); err != nil {
		return ctx, err
	}
	values = values.clone()
	values.admission = new(admission)
	return context.WithValue(ctx, valuesKey{}, values), nil
}

// Spent returns what the model calls that have ended beneath the run have consumed,
// those of nested runs included. It knows the calls of this package's builders and
// of package provider, and not those that come from OpenTelemetry.
//
// It waits until the records that have ended so far are priced and redacted, but for no sink.
func (r *Run) Spent() Spent {
	if r == nil || !r.Recording() {
		return Spent{}
	}
	report := r.own.rec.delivery.drainUnreported(intakeOnly) // see chargeCall
	go report()                                              // the caller may hold a lock that OnError takes

	r.own.spentMu.Lock()
	defer r.own.spentMu.Unlock()
	return r.own.spent
}

// A budget is a Budget with what has been spent of it.
type budget struct {
	limit Budget
	outer *budget

	// Nested budgets share one lock, so that a call is admitted by all or by none.
	mu    *sync.Mutex
	spent Spent
	// These say why the cost, or the tokens, of some call are not known.
	costUnknown, tokensUnknown string
}

// An admission stands for a call that AdmitCall has counted already.
type admission struct {
	used atomic.Bool // that call has ended
}

// checkBudget asks every budget of ctx, and adds reserve to them if all agree.
func checkBudget(ctx context.Context, reserve Spent) error {
	innermost := valuesFrom(ctx).budget
	if innermost == nil {
		return nil
	}
	refuser, reason := innermost.admit(reserve)
	if refuser == nil {
		return nil
	}
	err := fmt.Errorf("mcpd: %w: %s", ErrBudget, reason)
	if s := SpanFrom(ctx); s.Recording() && s.scope.refusedBy.Swap(refuser) != refuser {
		_, guardrail := Start(ctx, KindGuardrail, "budget")
		guardrail.End(&err)
	}
	return err
}

func (b *budget) admit(reserve Spent) (refuser *budget, reason string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for each := b; each != nil; each = each.outer {
		if reason := each.refusal(); reason != "" {
			return each, reason
		}
	}
	for each := b; each != nil; each = each.outer {
		each.spent.add(reserve)
	}
	return nil, ""
}

// refusal says why b allows no more calls, or is empty if it does.
func (b *budget) refusal() string {
	const rounding = 1e-12 // ten calls of $0.01 do reach $0.10
	limit := b.limit
	spent := b.spent
	usdLeft := spent.USD+rounding < limit.USD // false if the limit is NaN
	switch {
	case limit.USD != 0 && !usdLeft:
		return fmt.Sprintf("%s is spent, and the limit is %s", wording.USD(spent.USD), wording.USD(limit.USD))
	case limit.Tokens != 0 && spent.Tokens >= limit.Tokens:
		return fmt.Sprintf("%d tokens are spent, and the limit is %d", spent.Tokens, limit.Tokens)
	case limit.Calls != 0 && spent.Calls >= limit.Calls:
		return fmt.Sprintf("the limit of %s is reached", wording.Count(limit.Calls, "call"))
	case limit.USD != 0 && b.costUnknown != "":
		return fmt.Sprintf("the limit of %s cannot be kept, since %s", wording.USD(limit.USD), b.costUnknown)
	case limit.Tokens != 0 && b.tokensUnknown != "":
		return fmt.Sprintf("the limit of %d tokens cannot be kept, since %s", limit.Tokens, b.tokensUnknown)
	}
	return ""
}
