package bolt

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/bolt/internal/pages"
)

// lingerTime is how often an open file is closed if it is idle, or if another
// process waits for it.
const lingerTime = 10 * time.Millisecond

// restTime is the least time between two compactions by one store.
const restTime = 20 * time.Millisecond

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

	rested atomic.Pointer[time.Time] // when alone may run again

	turn   chan struct{} // a mutex that can be waited for with a deadline; guards the rest
	db     *database
	used   bool // since the last tick
	timer  *time.Timer
	closed bool
}

func openFile(path string, o *Options) (*file, error) {
	// Compaction replaces the file, and all processes must agree on the gate.
	path, err := resolve(path)
	if err != nil {
		return nil, err
	}
	f := &file{path: path, opts: o, turn: make(chan struct{}, 1)}
	ctx, cancel := context.WithTimeoutCause(context.Background(), o.Timeout, ErrLocked)
	defer cancel()
	if err := f.open(ctx, true); err != nil {
		return nil, err
	}
	return f, f.release()
}

// resolve returns the path that path leads to, even if no file is there yet.
func resolve(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(cmp.Or(dir, "."))
		if err != nil {
			return "", err
		}
		target, err := os.Readlink(filepath.Join(dir, name))
		if err != nil {
			return filepath.Abs(filepath.Join(dir, name))
		}
		if path = target; !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target
		}
	}
	return "", errors.New("too many links")
}

// use runs fn with the database open.
func (f *file) use(ctx context.Context, fn func(*database) error) error {
	if err := f.takeTurn(ctx); err != nil {
		return err
	}
	if f.db != nil && f.db.spoiled.Load() {
		_ = f.release() // as in tick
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
func (f *file) alone(ctx context.Context, fn func(*database) error) error {
	// Nobody can queue at the gate meanwhile, so a caller that came straight back
	// would always be first.
	if rested := f.rested.Load(); rested != nil {
		time.Sleep(min(time.Until(*rested), restTime))
	}
	if err := f.takeTurn(ctx); err != nil {
		return err
	}
	defer func() {
		f.rested.Store(new(time.Now().Add(restTime)))
		<-f.turn
	}()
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
		} else if !readOnly {
			_ = os.Remove(f.path + tempSuffix) // what a crash left; compaction insists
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
	if err := poll(ctx, gate.TryLock); err != nil {
		return nil, err
	}
	if info, err := os.Stat(f.path); err == nil && create {
		_ = copyOwner(gate.Path(), info) // its owner can do without it, all but compact
	}
	return gate, nil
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

// openDB looks at the file read-only first: to open it for writing, bbolt trusts its
// list of free pages, and adds one to someone else's file that has none.
func (f *file) openDB(ctx context.Context, readOnly bool) error {
	return poll(ctx, func() (bool, error) {
		db, err := openDatabase(f.path, true)
		if db == nil {
			return false, err
		}
		var file pages.File
		err = guard(func() error { return db.read(&file, func() error { return inspect(&file, f.opts) }) })
		if err != nil || !readOnly {
			inspected := db.info
			if err := errors.Join(err, db.Close()); err != nil {
				return false, err
			}
			if db, err = openDatabase(f.path, false); db == nil {
				return false, err
			}
			if !os.SameFile(db.info, inspected) {
				return false, db.Close()
			}
		}
		f.db = db
		return true, nil
	})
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
	if !f.used || f.wanted() || f.db.replaced() {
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
