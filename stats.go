package mcpd

// Stats counts a recorder's finished records. For each sink, Recorded is the sum
// of Kept, Lost, TurnedAway and Queued.
type Stats struct {
	Recorded int64 `json:"recorded"`
	// Refused counts invalid records, which are not part of Recorded.
	Refused int64 `json:"refused"`
	// Sinks is in the order in which they were given to New.
	Sinks []SinkStats `json:"sinks"`
}

// SinkStats counts what became of the records meant for one sink.
type SinkStats struct {
	// Name is the sink's Go type.
	Name string `json:"name"`
	Kept int64  `json:"kept"`
	Lost int64  `json:"lost"`
	// TurnedAway counts records for which Ingest returned [ErrBusy] at once.
	TurnedAway  int64 `json:"turned_away"`
	Queued      int64 `json:"queued"`
	QueuedBytes int64 `json:"queued_bytes"`
	// LostPayloads counts spans that went on without their input and output.
	LostPayloads int64 `json:"lost_payloads"`
	// LostOpenVersions counts versions of spans that had not ended.
	LostOpenVersions int64 `json:"lost_open_versions"`
	// Stalled says that nobody waits for the sink until it has caught up.
	Stalled bool `json:"stalled"`
	// Failure is the error of the write that is being retried, if any.
	Failure string `json:"failure,omitempty"`
}

// Stats returns the recorder's counters.
func (r *Recorder) Stats() Stats {
	if r == nil {
		return Stats{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := Stats{Recorded: r.recorded, Refused: r.refused.Load(), Sinks: make([]SinkStats, len(r.outlets))}
	for i, o := range r.outlets {
		s := SinkStats{
			Name: o.name, Kept: o.kept, Lost: int64(o.lost.Records), TurnedAway: o.turnedAway,
			QueuedBytes: int64(o.bytes + r.pending), Stalled: o.stalled,
			LostPayloads: int64(o.lost.Payloads), LostOpenVersions: int64(o.lost.OpenVersions),
		}
		s.Queued = r.recorded - s.Kept - s.Lost - s.TurnedAway
		if o.failure != nil {
			s.Failure = r.redactError(o.failure).Error()
		}
		stats.Sinks[i] = s
	}
	return stats
}
