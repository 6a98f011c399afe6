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

	"github.com/mcpd-go/mcpd/store/bolt/internal/pages"
)

// Compact rewrites the file without its free pages. That shrinks it, and leaves
// no trace of what was deleted. It needs room for a second copy, and others wait
// while it runs. A crash leaves the old file or the new one.
func (s *Store) Compact(ctx context.Context) error { return s.wrap("compact", s.compact(ctx)) }

func (s *Store) compact(ctx context.Context) error {
	if s.opts.ReadOnly {
		return errReadOnly
	}
	return s.file.alone(ctx, func(old *database) error {
		return replace(s.file.path, func(db *database) error {
			var from pages.File
			return old.read(&from, func() error { return copyEntries(ctx, db, &from) })
		}, old)
	})
}

// copyEntries fills db from a file. It stops at any damage, which a copy would hide.
func copyEntries(ctx context.Context, db *database, from *pages.File) error {
	const txSize = 16 << 20
	walk := from.Walk()
	var entries [][2][]byte
	size := 0
	for id := range bucketCount {
		flush := func(tx *bbolt.Tx) error {
			to, err := tx.CreateBucketIfNotExists([]byte(bucketNames[id]))
			for i := 0; err == nil && i < len(entries); i++ {
				to.FillPercent = 1
				err = to.Put(entries[i][0], entries[i][1])
			}
			entries, size = entries[:0], 0
			return err
		}
		b := openBucket(from, id)
		err := b.walk(ctx, walk, func(err error) error { return err }, func(key, value []byte) error {
			const overhead = 256 // of bbolt's memory
			if entries, size = append(entries, [2][]byte{key, value}), size+len(value)+overhead; size < txSize {
				return nil
			}
			return db.Update(flush)
		})
		if err == nil {
			err = db.Update(flush)
		}
		if err != nil {
			return err
		}
	}
	state, err := readState(new(openBucket(from, metaBucket)))
	if err = errors.Join(err, malformed(walk.Account())); err != nil {
		return err
	}
	state.remnants = false
	return db.commit(func(tx *bbolt.Tx) error { return putMeta(tx, stateKey, state.encode()) })
}

const tempSuffix = ".new"

// replace builds a database beside path and renames it into place. The caller
// holds the gate, and the old database if there is one.
func replace(path string, fill func(*database) error, old io.Closer) (err error) {
	temp := path + tempSuffix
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
func build(path string, fill func(*database) error) (size int64, err error) {
	db := new(database)
	db.DB, err = bbolt.Open(path, 0o600, &bbolt.Options{
		NoSync: true, NoGrowSync: true, PageSize: pageSize,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			if db.handle, err = os.OpenFile(name, flag|os.O_EXCL, mode); err == nil {
				db.info, err = db.handle.Stat()
			}
			return db.handle, err
		},
	})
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

// Backup writes a consistent copy of the file to w, without what its free pages hold.
// Other processes wait while it runs, so w should be fast. It copies damage as it
// is: [Store.Check] finds that.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	return s.wrap("back up", s.file.use(ctx, func(db *database) error {
		var f pages.File
		return db.read(&f, func() error {
			if s.opts.OnDamage != nil { // Open has let it pass, and the copy's seal would hide it
				if err := inspect(&f, new(Options)); err != nil {
					return err
				}
			}
			return malformed(f.Copy(callerWriter{ctx, w}))
		})
	}))
}

type callerWriter struct {
	ctx context.Context
	w   io.Writer
}

func (w callerWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	defer blameCaller()
	return w.w.Write(p)
}
