package codec

import (
	"crypto/sha256"
	"time"

	"github.com/mcpd-go/mcpd"
)

// bundlePrefix starts the id of every bundle, and no random trace id.
const bundlePrefix = "\xff\x00mcpd\x00\xff"

// Bundle returns the id under which a record is filed: its trace id, or, for a
// log or metric with none, an id made from its correlation and its minute.
// Bundles then expire and are erased as traces are.
func Bundle(h *mcpd.Header) (id mcpd.TraceID) {
	if !h.TraceID.IsZero() {
		return h.TraceID
	}
	var w Writer
	w.Time(h.Time.Truncate(time.Minute))
	w.Correlation(&h.Correlation)
	sum := sha256.Sum256(w.Buf)
	copy(id[copy(id[:], bundlePrefix):], sum[:])
	return id
}

// IsBundle reports whether id files records that have no trace.
func IsBundle(id mcpd.TraceID) bool { return string(id[:len(bundlePrefix)]) == bundlePrefix }
