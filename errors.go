package mcpd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	// ErrInvalid is wrapped by errors about bad input. Trying again will not help.
	ErrInvalid = errors.New("invalid")
	// ErrBusy is wrapped when a sink's queue is full, or the sink has kept
	// nothing for [Options.WriteTimeout]. Trying again later is safe.
	ErrBusy = errors.New("the sink is not keeping up")
	// ErrClosed is wrapped when the recorder has been closed.
	ErrClosed = errors.New("the recorder is closed")
)

func errEmpty(field string) error { return errors.New(field + " is empty") }

// A LossError counts what will never reach a sink.
type LossError struct {
	// Records counts finished records.
	Records int
	// Payloads counts spans that go on without their input and output.
	Payloads int
	// OpenVersions counts versions of spans that had not ended.
	OpenVersions int
	// Err is the latest cause.
	Err error
}

func (e *LossError) Error() string {
	msg := fmt.Sprintf("lost %d records", e.Records)
	if e.Payloads > 0 {
		msg += fmt.Sprintf(", %d payloads", e.Payloads)
	}
	if e.OpenVersions > 0 {
		msg += fmt.Sprintf(", %d versions of open spans", e.OpenVersions)
	}
	if e.Err != nil {
		msg += ": " + e.Err.Error()
	}
	return msg
}

func (e *LossError) Unwrap() error { return e.Err }

func (e *LossError) any() bool { return e.Records+e.Payloads+e.OpenVersions > 0 }

func (e *LossError) add(more LossError) {
	e.Records += more.Records
	e.Payloads += more.Payloads
	e.OpenVersions += more.OpenVersions
	if more.Err != nil {
		e.Err = more.Err
	}
}

// since returns what has been added to e since it was earlier.
func (e *LossError) since(earlier *LossError) *LossError {
	return &LossError{e.Records - earlier.Records, e.Payloads - earlier.Payloads, e.OpenVersions - earlier.OpenVersions, e.Err}
}

// A RefusedError lists the records of a batch that were not valid. All the
// others were accepted. It wraps [ErrInvalid].
type RefusedError struct {
	Refusals []Refusal
}

// A Refusal says why one record was not accepted.
type Refusal struct {
	Signal Signal
	// Index is the record's place among the batch's records of that signal.
	Index int
	Err   error
}

func (e *RefusedError) Error() string {
	if len(e.Refusals) == 0 {
		return "mcpd: invalid records"
	}
	msg := fmt.Sprintf("mcpd: invalid %s: %v", e.Refusals[0].Signal, e.Refusals[0].Err)
	if more := len(e.Refusals) - 1; more > 0 {
		msg += fmt.Sprintf(" (and %d more)", more)
	}
	return msg
}

func (e *RefusedError) Unwrap() error { return ErrInvalid }

// A redactedError is an error whose text has been through the redactor.
type redactedError struct {
	text string
	err  error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.err }

func (r *Recorder) redactError(err error) error {
	if err == nil {
		return nil
	}
	text := fmt.Sprint(err)
	if clean := r.pipeline.redactor.Text(text); clean != text {
		return &redactedError{clean, err}
	}
	return err
}

// report tells OnError. No lock may be held, since OnError may call back.
func (r *Recorder) report(errs ...error) {
	for _, err := range errs {
		if err != nil {
			_ = catch(func() error { r.opts.OnError(r.redactError(err)); return nil })
		}
	}
}

// owe is report in two steps, for errors that a flush may be waiting behind. Call
// it before the lock is given up, and tell afterwards.
func (r *Recorder) owe(errs ...error) (tell func()) {
	if errors.Join(errs...) == nil {
		return func() {}
	}
	r.owed.Add(1)
	return func() {
		r.report(errs...)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.owed.Add(-1)
		r.broadcast()
	}
}

// awaitReports does not wait long, since OnError itself may be the caller.
func (r *Recorder) awaitReports(ctx context.Context) {
	if r.owed.Load() == 0 {
		return
	}
	patience := time.NewTimer(graceTime)
	defer patience.Stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	for waiting := true; waiting && r.owed.Load() > 0; {
		waiting = r.awaitChange(ctx, patience.C)
	}
}

// catch turns a panic in code that is not ours into an error.
func catch(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic on %w input: %v", ErrInvalid, p)
		}
	}()
	return fn()
}

// callSink is catch for a sink, whose error may be a nil pointer with methods that
// panic. They had better do so here than on the recorder's goroutine.
func callSink(fn func() error) error {
	return catch(func() error {
		err := fn()
		if err != nil {
			_, _ = err.Error(), errors.Is(err, ErrClosed)
		}
		return err
	})
}

// stderrReporter returns the default OnError, which prints a few lines a minute.
func stderrReporter() func(error) {
	const linesPerMinute = 10
	var (
		mu           sync.Mutex
		since        time.Time
		shown, muted int
	)
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); now.Sub(since) >= time.Minute {
			since, shown = now, 0
		}
		if shown++; shown > linesPerMinute {
			muted++
			return
		}
		line := err.Error()
		if strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }) {
			line = strconv.Quote(line)
		}
		if muted > 0 {
			line += fmt.Sprintf(" (%d earlier errors not shown)", muted)
			muted = 0
		}
		fmt.Fprintln(os.Stderr, line)
	}
}
