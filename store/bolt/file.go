package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/mcpd-go/mcpd/store"
)

// lingerTime is how often an open file is closed if it is idle, or if another
// process waits for it.
const lingerTime = 10 * time.Millisecond

// A file opens the database on demand and shares it between goroutines.
//
// bbolt locks the database while it is open, but its lock is not fair: a busy
// process would take it again at once. So whoever wants it first takes the gate,
// a lock on a second file, and holds that until the database is open. The holder
// of the database sees from the gate that somebody waits, and must pass the gate
// itself to come back.
type file struct {
	path  string
	opts  *Options
	users sync.RWMutex // held shared while db is in use

	turn   chan struct{} // a mutex that can be waited for with a deadline; guards the rest
	db     *bbolt.DB
	info   fs.FileInfo // of db's file
	used   bool        // since the last tick
	timer  *time.Timer
	closed bool
}

func openFile(path string, o *Options) (*file, error) {
	// Compaction replaces the file, and all processes must agree on the gate.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f := &file{path: path, opts: o, turn: make(chan struct{}, 1)}
	ctx, cancel := context.WithTimeoutCause(context.Background(), o.Timeout, ErrLocked)
	defer cancel()
	// The first look is read-only, so that someone else's file stays as it was.
	if err := f.open(ctx, true); err != nil {
		return nil, err
	}
	return f, f.release()
}

// use runs fn with the database open.
func (f *file) use(ctx context.Context, fn func(*bbolt.DB) error) error {
	if err := f.takeTurn(ctx); err != nil {
		return err
	}
	if f.db == nil {
		ctx, cancel := context.WithTimeoutCause(ctx, f.opts.Timeout, ErrLocked)
		err := f.open(ctx, f.opts.ReadOnly)
		if cancel(); err != nil {
			<-f.turn
			return err
		}
		f.timer = time.AfterFunc(lingerTime, f.tick)
	}
	db := f.db
	f.used = true
	f.users.RLock()
	defer f.users.RUnlock()
	<-f.turn
	return guard(func() error { return fn(db) })
}

// alone runs fn with the database open and the gate held, and nobody else using
// either. fn may replace the file.
func (f *file) alone(ctx context.Context, fn func(*bbolt.DB) error) error {
	if err := f.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-f.turn }()
	if err := f.release(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, f.opts.Timeout, ErrLocked)
	defer cancel()
	gate, err := f.passGate(ctx, true)
	if err != nil {
		return err
	}
	defer gate.Close()
	if err := f.openDB(ctx, false); err != nil {
		return err
	}
	return errors.Join(guard(func() error { return fn(f.db) }), f.release())
}

func (f *file) takeTurn(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case f.turn <- struct{}{}:
	default:
		select {
		case f.turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(f.opts.Timeout):
			return ErrLocked
		}
	}
	if f.closed {
		<-f.turn
		return store.ErrClosed
	}
	return nil
}

// open opens the database through the gate, and creates it if it may.
func (f *file) open(ctx context.Context, readOnly bool) error {
	create := func() bool {
		info, err := os.Stat(f.path)
		return !f.opts.ReadOnly && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 && info.Mode().IsRegular())
	}
	gate, err := f.passGate(ctx, !readOnly || create())
	switch {
	case err == nil:
		defer gate.Close()
		if create() {
			if err := replace(f.path, initialize, nil); err != nil {
				return err
			}
		}
	case ctx.Err() != nil || create():
		return err
	}
	// Without a gate, as in a read-only folder, bbolt's own lock still keeps the data safe.
	return f.openDB(ctx, readOnly)
}

func (f *file) gate(create bool) *flock.Flock {
	flag := os.O_RDONLY
	if create {
		flag = os.O_RDWR | os.O_CREATE
	}
	return flock.New(f.path+".lock", flock.SetFlag(flag), flock.SetPermissions(0o600))
}

func (f *file) passGate(ctx context.Context, create bool) (*flock.Flock, error) {
	gate := f.gate(create)
	return gate, poll(ctx, gate.TryLock)
}

// poll tries until it succeeds. The pauses are random, so that nobody always loses.
func poll(ctx context.Context, try func() (bool, error)) error {
	for {
		if ok, err := try(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(200*time.Microsecond + rand.N(time.Millisecond)):
		}
	}
}

func (f *file) openDB(ctx context.Context, readOnly bool) error {
	return poll(ctx, func() (bool, error) {
		var handle *os.File
		err := guard(func() (err error) {
			f.db, err = bbolt.Open(f.path, 0o600, &bbolt.Options{
				ReadOnly: readOnly,
				Timeout:  time.Nanosecond, // try once: bbolt's own polling is slow
				OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
					handle, err = openRegular(name, flag&^os.O_CREATE, mode)
					return handle, err
				},
				FreelistType: bbolt.FreelistMapType,
			})
			return err
		})
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			return false, nil
		case errors.Is(err, ErrCorrupt): // bbolt panicked, and has not cleaned up
			abandon(handle)
			return false, err
		case err != nil:
			return false, explainOpen(f.path, err)
		}
		if f.info, err = handle.Stat(); err == nil && f.replaced() {
			return false, f.release()
		}
		if err == nil {
			err = guard(func() error { return inspect(f.db, handle, f.info.Size(), f.opts) })
		}
		if err != nil {
			return false, errors.Join(err, f.release())
		}
		return true, nil
	})
}

func openRegular(name string, flag int, mode os.FileMode) (*os.File, error) {
	switch info, err := os.Stat(name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%w: it is not a regular file", ErrFormat)
	case info.Size() == 0:
		return nil, fmt.Errorf("%w: the file is empty", ErrFormat)
	}
	return os.OpenFile(name, flag, mode)
}

// replaced reports whether the path no longer leads to the open file.
func (f *file) replaced() bool {
	info, err := os.Stat(f.path)
	return err != nil || !os.SameFile(info, f.info)
}

// wanted reports whether somebody waits at the gate.
func (f *file) wanted() bool {
	gate := f.gate(false)
	defer gate.Close()
	free, err := gate.TryLock()
	return !free && !errors.Is(err, fs.ErrNotExist)
}

func (f *file) tick() {
	f.turn <- struct{}{}
	defer func() { <-f.turn }()
	if f.db == nil {
		return
	}
	if busy := !f.users.TryLock(); busy {
		f.used = true
	} else {
		f.users.Unlock()
	}
	if !f.used || f.wanted() || f.replaced() {
		_ = f.release() // every commit was synced, and a lasting fault shows at the next open
		return
	}
	f.used = false
	f.timer.Reset(lingerTime)
}

// release closes the database, once its users are done.
func (f *file) release() error {
	if f.db == nil {
		return nil
	}
	if f.timer != nil {
		f.timer.Stop()
	}
	f.users.Lock()
	defer f.users.Unlock()
	db := f.db
	f.db = nil
	return db.Close()
}

func (f *file) close() error {
	f.turn <- struct{}{}
	defer func() { <-f.turn }()
	f.closed = true
	return f.release()
}

// A callerPanic is a panic in the caller's code, which guard must not blame on the file.
type callerPanic struct{ value any }

// guard turns the panics and memory faults of a damaged page into errors.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch p := recover().(type) {
		case nil:
		case callerPanic:
			panic(p.value)
		default:
			err = damaged("a page cannot be read: %v", p)
		}
	}()
	return fn()
}
