// Package term formats values for a terminal, where recorded text is hostile.
package term

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Clean makes untrusted text safe on one line. Control characters, line breaks,
// bidirectional overrides and bytes that are not UTF-8 become visible escapes.
func Clean(s string) string { return clean(s, "") }

// CleanLines is like [Clean], but keeps newlines and tabs.
func CleanLines(s string) string { return clean(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

func clean(s, keep string) string {
	var b strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if r == utf8.RuneError && size == 1 || steers(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(s[i : i+size])
			b.WriteString(s[copied:i])
			b.WriteString(quoted[1 : len(quoted)-1])
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return b.String() + s[copied:]
}

// steers reports whether r moves the cursor or reorders text.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Duration formats d with about three digits: 840µs, 12ms, 1.24s, 3m05s, 2h10m.
func Duration(d time.Duration) string {
	if d < 0 {
		return "-" + Duration(-max(d, -math.MaxInt64))
	}
	if us := d.Round(time.Microsecond); us < time.Millisecond {
		return fmt.Sprintf("%dµs", us/time.Microsecond)
	}
	if ms := d.Round(time.Millisecond); ms < time.Second {
		return fmt.Sprintf("%dms", ms/time.Millisecond)
	}
	if cs := d.Round(10 * time.Millisecond); cs < time.Minute {
		return fmt.Sprintf("%.2fs", cs.Seconds())
	}
	if s := d.Round(time.Second); s < time.Hour {
		return fmt.Sprintf("%dm%02ds", s/time.Minute, s%time.Minute/time.Second)
	}
	m := d.Round(time.Minute)
	return fmt.Sprintf("%dh%02dm", m/time.Hour, m%time.Hour/time.Minute)
}

// USD formats a cost: in cents from a dollar up, and with three significant
// digits below. A positive cost never shows as $0.
func USD(usd float64) string {
	switch {
	case usd == 0:
		return "$0"
	case usd < 0:
		return "-" + USD(-usd)
	case usd < 1e-9:
		return "<$0.000000001"
	case usd < 1:
		s := strconv.FormatFloat(usd, 'f', 2-int(math.Floor(math.Log10(usd))), 64)
		const cents = len("0.00")
		return "$" + s[:cents] + strings.TrimRight(s[cents:], "0")
	}
	return fmt.Sprintf("$%.2f", usd)
}
