package bolt

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"go.etcd.io/bbolt"
)

// Compact rewrites the file without its free pages. That shrinks it, and leaves
// no trace of what was deleted. It needs room for a second copy, and others wait
// while it runs. A crash leaves the old file or the new one.
func (s *Store) Compact(ctx context.Context) error { return s.wrap("compact", s.compact(ctx)) }

func (s *Store) compact(ctx context.Context) error {
	if s.opts.ReadOnly {
		return errReadOnly
	}
	return s.file.alone(ctx, func(old *bbolt.DB) error {
		return replace(s.file.path, func(db *bbolt.DB) error {
			const txSize = 16 << 20
			if err := errors.Join(bbolt.Compact(db, old, txSize), ctx.Err()); err != nil {
				return err
			}
			return db.Update(func(tx *bbolt.Tx) error {
				meta := openBucket(tx, metaBucket)
				state, err := readState(meta)
				if err != nil {
					return err
				}
				state.remnants = false
				return state.write(meta)
			})
		}, old)
	})
}

// replace builds a database beside path and renames it into place. The caller
// holds the gate, and the old database if there is one.
func replace(path string, fill func(*bbolt.DB) error, old io.Closer) (err error) {
	temp := path + ".new"
	if err := os.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(temp)
		}
	}()
	size, err := build(temp, fill)
	if err != nil {
		return err
	}
	if err := os.Truncate(temp, size); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && old != nil {
		if err := errors.Join(os.Chmod(temp, info.Mode().Perm()), copyOwner(temp, info)); err != nil {
			return err
		}
	}
	if err := syncPath(temp, os.O_RDWR); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // which cannot replace an open file, nor sync a folder
		if old != nil {
			_ = old.Close() // if it is still open, the rename says so
		}
		return os.Rename(temp, path)
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path), os.O_RDONLY)
}

// build makes a database, not yet synced, and returns the size that it needs.
func build(path string, fill func(*bbolt.DB) error) (size int64, err error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true, PageSize: pageSize})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := guard(func() error { return fill(db) }); err != nil {
		return 0, err
	}
	err = db.View(func(tx *bbolt.Tx) error {
		size = tx.Size()
		return nil
	})
	return size, err
}

func syncPath(path string, flag int) error {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Backup writes a consistent copy of the file to w. Other processes wait while it
// runs, so w should be fast.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	return s.wrap("back up", s.view(ctx, func(tx *readTx) error {
		_, err := tx.tx.WriteTo(w)
		return err
	}))
}
