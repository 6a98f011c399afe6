//go:build unix && !aix && !solaris

package bolt

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives a file that root has made to the store's owner.
func copyOwner(path string, from fs.FileInfo) error {
	if stat, ok := from.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		return os.Lchown(path, int(stat.Uid), int(stat.Gid))
	}
	return nil
}

// abandon closes a file that is still mapped, which would keep its lock alive.
func abandon(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	_ = f.Close()
}
