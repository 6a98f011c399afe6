package ctxkey

import "context"

// The keys of the values that mcpd's own packages pass each other in a context.
type (
	// Recorder is the *mcpd.Recorder of the context's span.
	Recorder struct{}
	// OriginalBody is the body, as a string, that a request had before package
	// provider changed it.
	OriginalBody struct{}
	// SinkCall is the recorder's call to a sink that is in progress.
	SinkCall struct{}
	// GivenAway tells Recorder.Ingest, by any value, that the caller has no more use
	// for the batch's lists of records and of messages, so that they need no copy.
	GivenAway struct{}
)

// InSinkCall reports whether ctx comes from a recorder's call to a sink. Nothing
// is recorded under such a context, so that a sink cannot feed itself.
func InSinkCall(ctx context.Context) bool { return ctx.Value(SinkCall{}) != nil }
