package bolt

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/mcpd-go/mcpd/store/bolt/internal/pages"
)

// A database is the file while it is open and locked. bbolt maps it and commits to
// it, and package pages reads it.
type database struct {
	*bbolt.DB
	handle  *os.File
	info    fs.FileInfo // when it was opened
	spoiled atomic.Bool // it must be opened anew, to forget what bbolt remembers
}

// openDatabase tries once, and returns nil if the file is locked.
func openDatabase(path string, readOnly bool) (*database, error) {
	db := new(database)
	err := guard(func() (err error) {
		db.DB, err = bbolt.Open(path, 0o600, &bbolt.Options{
			ReadOnly: readOnly,
			Timeout:  time.Nanosecond, // bbolt's own polling is slow
			OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
				db.handle, err = openRegular(name, flag&^os.O_CREATE, mode)
				return db.handle, err
			},
			FreelistType: bbolt.FreelistMapType,
			NoStatistics: true,
		})
		return err
	})
	_, ofSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, nil
	case isDamage(err): // bbolt panicked, and has not cleaned up
		abandon(db.handle)
		return nil, err
	case ofSystem || errors.Is(err, ErrFormat):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: it is not a store, or its first pages are damaged: %w", ErrFormat, err)
	}
	if db.info, err = db.handle.Stat(); err != nil || db.replaced() {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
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
func (db *database) replaced() bool {
	info, err := os.Stat(db.handle.Name())
	return err != nil || !os.SameFile(info, db.info)
}

// read loads the last commit into f, and keeps its pages as they are while fn runs.
func (db *database) read(f *pages.File, fn func() error) error {
	// If bbolt faults on a meta page it does so with a lock held, and hangs for ever.
	if size, err := db.handle.Seek(0, io.SeekEnd); err == nil && size < db.info.Size() {
		db.spoiled.Store(true)
		return damaged("it was cut short while in use")
	}
	const attempts = 100
	for range attempts {
		loaded := false
		err := db.View(func(tx *bbolt.Tx) error {
			size, mapping := db.info.Size(), db.Info()
			if !db.IsReadOnly() { // so it was whole, and may have grown
				size = tx.Size()
			}
			data := unsafe.Slice(*(**byte)(unsafe.Pointer(&mapping.Data)), size)
			if loaded = f.Load(data, mapping.PageSize, uint64(tx.ID())); !loaded {
				return nil // two commits have passed since the transaction began
			}
			return fn()
		})
		if loaded || err != nil {
			return err
		}
	}
	return damaged("its first pages cannot be read")
}

// commit runs fn in one of bbolt's transactions, and seals the result.
func (db *database) commit(fn func(*bbolt.Tx) error) error {
	if err := guard(func() error { return db.Update(fn) }); err != nil {
		db.spoiled.Store(true)
		return err
	}
	// The commit stands without its seal, which the next sync takes to the disk.
	var f pages.File
	_ = db.read(&f, func() error {
		seal, offset, err := f.Seal()
		if err == nil {
			_, err = db.handle.WriteAt(seal, offset)
		}
		return err
	})
	return nil
}

// A callerPanic is a panic in the caller's code, which guard must not blame on the file.
type callerPanic struct{ value any }

// blameCaller is deferred around a call of the caller's code.
func blameCaller() {
	if p := recover(); p != nil {
		panic(callerPanic{p})
	}
}

// guard turns a memory fault, as from a failing disk, or a panic of bbolt's into an error.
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
