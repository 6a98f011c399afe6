package exporter

import (
	"github.com/google/uuid"

	"github.com/mcpd-go/mcpd"
)

// progress follows a batch that takes several requests. If one of them fails the
// recorder writes the batch again, and backends count twice what they get twice.
type progress struct {
	// current is what the Write in hand has settled, and earlier what failed ones did.
	current []mcpd.Batch
	earlier map[recordKey]bool
	loss    mcpd.LossError
}

// maxEarlier bounds what is remembered of batches that never came again.
const maxEarlier = 1 << 16

type recordKey struct {
	mcpd.Target
	id       uuid.UUID
	time     int64
	revision int
}

func keyOf(one *mcpd.Batch) recordKey {
	h := header(one)
	key := recordKey{Target: h.Target, id: h.ID, time: h.Time.UnixNano()}
	if len(one.Spans) > 0 {
		key.revision = one.Spans[0].Revision
	}
	return key
}

func (p *progress) unsettled(b mcpd.Batch) (rest mcpd.Batch) {
	if len(p.earlier) == 0 {
		return b
	}
	for one := range each(b) {
		if !p.earlier[keyOf(&one)] {
			rest.Append(one)
		}
	}
	return rest
}

// settle notes that b needs no further sending, and what of it was lost.
func (p *progress) settle(b mcpd.Batch, loss mcpd.LossError) {
	p.current = append(p.current, b)
	addLoss(&p.loss, loss)
}

// interrupt ends a Write that will be tried again, and returns its cause.
func (p *progress) interrupt(cause error) error {
	if p.earlier == nil || len(p.earlier) > maxEarlier {
		p.earlier = map[recordKey]bool{}
	}
	for _, b := range p.current {
		for one := range each(b) {
			p.earlier[keyOf(&one)] = true
		}
	}
	p.current = nil
	return cause
}

// finish ends a Write that has settled b, and returns the losses not yet told.
func (p *progress) finish(b mcpd.Batch) error {
	if len(p.earlier) > 0 {
		for one := range each(b) {
			delete(p.earlier, keyOf(&one))
		}
	}
	p.current = nil
	return takeLoss(&p.loss)
}

func addLoss(sum *mcpd.LossError, loss mcpd.LossError) {
	if loss.Records+loss.Payloads > 0 {
		*sum = mcpd.LossError{Records: sum.Records + loss.Records, Payloads: sum.Payloads + loss.Payloads, Err: loss.Err}
	}
}

// takeLoss empties sum, and returns what it held as an error, if anything.
func takeLoss(sum *mcpd.LossError) error {
	loss := *sum
	if *sum = (mcpd.LossError{}); loss.Records+loss.Payloads == 0 {
		return nil
	}
	return &loss
}
