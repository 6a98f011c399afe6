//go:build !unix || aix || solaris

package bolt

import (
	"io/fs"
	"os"
)

func copyOwner(string, fs.FileInfo) error { return nil }

func abandon(f *os.File) { _ = f.Close() }
