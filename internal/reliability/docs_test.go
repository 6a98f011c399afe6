package reliability_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachPromiseNamesTestsThatExist(t *testing.T) {
	page, err := os.ReadFile("../../docs/reliability.md")
	require.NoError(t, err)
	var dir, source string
	names := 0
	for _, m := range regexp.MustCompile("`([a-z./]+)`: |`((?:Test|Fuzz)\\w+)`").FindAllStringSubmatch(string(page), -1) {
		if m[1] == "" {
			names++
			assert.True(t, strings.Contains(source, "\nfunc "+m[2]+"("), "%s has no %s", dir, m[2])
			continue
		}
		dir, source = m[1], ""
		files, err := filepath.Glob(filepath.Join("../..", dir, "*_test.go"))
		require.NoError(t, err)
		for _, file := range files {
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			source += string(data)
		}
	}
	assert.Greater(t, names, 40)
}
