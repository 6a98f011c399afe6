// Package corpus finds the recorded third-party traffic that some tests read.
// It is not part of the repository, so those tests skip without it.
package corpus

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Dir returns the named folder of the corpus, or skips the test. The corpus is
// $MCPD_CORPUS, or else the folder "shared" beside the checkout.
func Dir(t testing.TB, elem ...string) string {
	t.Helper()
	root := os.Getenv("MCPD_CORPUS")
	if root == "" {
		_, file, _, _ := runtime.Caller(0)
		root = filepath.Join(filepath.Dir(file), "..", "..", "..", "shared")
	}
	dir := filepath.Join(append([]string{root}, elem...)...)
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("recorded traffic is not installed: %v", err)
	}
	return dir
}
