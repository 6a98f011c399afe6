package link

import (
	"iter"
	"slices"

	"github.com/mcpd-go/mcpd"
)

const (
	// A memory holds at most so many answers, which keep at most so many more bytes alive.
	maxAnswers, maxBytes = 1 << 15, 24 << 20
	// maxKeys is how many keys an answer can have.
	maxKeys = 4
	// maxAlike bounds the answers that are looked at under one key.
	maxAlike = 1024
)

// An answer is what the linker remembers of a call that has ended. The zero answer is
// none. Its two parts are kept apart, so that the garbage collector need not go through
// the large one.
type answer struct {
	*entry
	*ties
}

func (a answer) exists() bool { return a.entry != nil }

// An entry is the part of an answer that has no pointers.
type entry struct {
	gist      gist
	system    digest
	questions questions
	traceID   mcpd.TraceID

	failed, paused bool
	followed       bool // a later call has been linked to it
	withdrawn      bool // it was offered early and has been replaced, so lookups skip it

	number answerNumber
	// keys ends at its first zero. For each, older is the last answer before this one.
	keys  [maxKeys]digest
	older [maxKeys]answerNumber
	// bytes is the most that its ties keep alive.
	bytes int
}

func (e *entry) addKey(key digest) { e.keys[slices.Index(e.keys[:], 0)] = key }

// ties are what an answer belongs to, and what it waits for.
type ties struct {
	conversation *conversation
	run          *run // nil unless an inferred run could go on from here
	// calls are the tools that it asked for, and those that earlier answers of its
	// run still wait for.
	calls []toolCall
}

// An answerNumber names a remembered answer. They count from 1, and zero is none.
type answerNumber uint64

// A memory holds the latest answers in a ring, and finds them by their keys. An answer
// that it returns is good until the next add. Keep its number instead.
type memory struct {
	entries         []entry
	ties            []ties
	last, forgotten answerNumber // the answers up to forgotten are gone
	bytes           int
	newest          map[digest]answerNumber // for each key
}

// at returns an answer, or none if it is forgotten.
func (m *memory) at(n answerNumber) answer {
	if n <= m.forgotten {
		return answer{}
	}
	i := (n - 1) % maxAnswers
	return answer{&m.entries[i], &m.ties[i]}
}

// add remembers an answer. It forgets the oldest to make room.
func (m *memory) add(e *entry, t ties) answer {
	for m.last-m.forgotten == maxAnswers || m.last > m.forgotten && m.bytes+e.bytes > maxBytes {
		m.forgetOldest()
	}
	if len(m.entries) < maxAnswers {
		m.entries = append(m.entries, entry{})
		m.ties = append(m.ties, ties{})
	}
	m.last++
	m.bytes += e.bytes
	a := m.at(m.last)
	*a.entry = *e
	*a.ties = t
	a.number = m.last
	for i, key := range a.keys {
		if key != 0 {
			a.older[i] = m.newest[key]
			m.newest[key] = a.number
		}
	}
	return a
}

// replace is add for an answer that may have been offered before. If the offered one has
// the same keys it is overwritten, and otherwise it is withdrawn.
func (m *memory) replace(offered answerNumber, e *entry, t ties) answer {
	a := m.at(offered)
	if !a.exists() {
		return m.add(e, t)
	}
	if a.keys != e.keys {
		a.withdrawn = true
		return m.add(e, t)
	}
	e.number = a.number
	e.older = a.older
	m.bytes += e.bytes - a.bytes
	*a.entry = *e
	*a.ties = t
	return a
}

func (m *memory) forgetOldest() {
	a := m.at(m.forgotten + 1)
	for _, key := range a.keys {
		if key != 0 && m.newest[key] == a.number {
			delete(m.newest, key)
		}
	}
	*a.ties = ties{}
	m.bytes -= a.bytes
	m.forgotten++
}

// under returns the answers that have a key, newest first.
func (m *memory) under(key digest) iter.Seq[answer] {
	return func(yield func(answer) bool) {
		a := m.at(m.newest[key])
		for n := 0; a.exists() && n < maxAlike; n++ {
			if !a.withdrawn && !yield(a) {
				return
			}
			a = m.at(a.older[slices.Index(a.keys[:], key)])
		}
	}
}
