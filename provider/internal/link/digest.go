package link

import (
	"hash/maphash"
	"math"
	"math/bits"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpd-go/mcpd"
)

// A digest stands for a text that the linker does not keep.
type digest uint64

var seed = maphash.MakeSeed()

// digestOf returns 0 for an empty text.
func digestOf(text string) digest {
	if text == "" {
		return 0
	}
	return digest(maphash.Comparable(seed, text)) // twice as fast as maphash.String on long texts
}

// then returns the digest of d followed by next.
func (d digest) then(next digest) digest {
	const odd = 0x9e3779b97f4a7c15
	return digest(bits.RotateLeft64(uint64(d), 29)*odd+1) ^ next
}

// maxTurns is how many of a request's assistant turns are looked up.
const maxTurns = 16

// A history is the digests of a request's messages.
type history struct {
	// end is the place where the call's own answer goes: an empty turn after the
	// messages, or the turn that ends them, which the answer then completes.
	end turn
	// system is kept apart, since programs change it within a conversation.
	system digest
}

// A turn is a series of assistant messages, which together are one answer.
type turn struct {
	from, to int // in the request's messages
	// before is the digest of all earlier messages, but for system prompts and
	// reasoning, which clients drop.
	before digest
	// questions are the user's texts in those messages.
	questions questions
}

// questions is a sketch of the user's texts in a conversation.
type questions struct {
	count  int
	first  uint32
	latest [6]uint32 // newest first
}

func (q *questions) add(d digest) {
	if q.count == 0 {
		q.first = uint32(d)
	}
	q.count++
	copy(q.latest[1:], q.latest[:])
	q.latest[0] = uint32(d)
}

func (h *history) endsInAnswer() bool { return h.end.from < h.end.to }

// read digests a request's messages. It returns their last assistant turns, oldest
// first, in the room that it is given.
func (h *history) read(messages []mcpd.Message, room *[maxTurns]turn) []turn {
	startsTurn := func(i int) bool {
		return messages[i].Role == mcpd.RoleAssistant && (i == 0 || messages[i-1].Role != mcpd.RoleAssistant)
	}
	first := len(messages) // of the turns to return
	for n := 0; first > 0 && n < maxTurns; {
		first--
		if startsTurn(first) {
			n++
		}
	}

	turns := room[:0]
	var chain digest
	var asked questions
	for i := range messages {
		m := &messages[i]
		if m.Role == mcpd.RoleSystem {
			h.system = h.system.then(systemDigest(m))
			continue
		}
		if i >= first && startsTurn(i) {
			turns = append(turns, turn{from: i, before: chain, questions: asked})
		}
		if i >= first && m.Role == mcpd.RoleAssistant {
			turns[len(turns)-1].to = i + 1
		}
		chain = chain.then(messageDigest(m, &asked))
	}

	h.end = turn{from: len(messages), to: len(messages), before: chain, questions: asked}
	if len(turns) > 0 && turns[len(turns)-1].to == len(messages) {
		h.end = turns[len(turns)-1]
	}
	return turns
}

// systemDigest covers only the length and the ends of a long text. A system prompt is
// often most of a request, and serves only to choose among equal conversations.
func systemDigest(m *mcpd.Message) (d digest) {
	const endLength = 2048
	for i := range m.Parts {
		text := m.Parts[i].Content
		head := text[:min(len(text), endLength)]
		tail := text[max(len(head), len(text)-endLength):]
		d = d.then(digest(len(text))).then(digestOf(head)).then(digestOf(tail))
	}
	return d
}

// messageDigest also adds the texts of a user's message to asked.
func messageDigest(m *mcpd.Message, asked *questions) (d digest) {
	for i := range m.Parts {
		switch p := &m.Parts[i]; p.Type {
		case mcpd.PartReasoning:
		case mcpd.PartText:
			text := digestOf(p.Content)
			d = d.then(text)
			if m.Role == mcpd.RoleUser {
				asked.add(text)
			}
		case mcpd.PartToolCall:
			d = d.then(digestOf(p.ID)).then(digestOf(p.Name)).then(digestOf(string(p.Arguments)))
		case mcpd.PartToolResult:
			d = d.then(digestOf(string(p.Response)))
		default:
			d = d.then(digestOf(p.Digest)).then(digestOf(p.URI))
		}
	}
	return d
}

// A gist is what identifies an answer after a client has rewritten it as history:
// its first tool call if it has one, and otherwise the end of its text.
type gist struct {
	// main is the tool's name, or the text.
	main          digest
	arguments, id digest
	isCall        bool
	// distinctive says that chance is unlikely to give the same text, or id, twice.
	distinctive bool
}

const (
	// gistLength is how many bytes of a text's end are compared.
	gistLength = 256
	// A text or an id from these lengths on is distinctive. "You're welcome!" and
	// "call_0" are not.
	distinctiveText = 40
	distinctiveID   = 16
)

func callGist(name, id string, arguments digest) gist {
	return gist{main: digestOf(name), arguments: arguments, id: digestOf(id), isCall: true, distinctive: len(id) >= distinctiveID}
}

func gistOf(messages []mcpd.Message) gist {
	var text string
	for i := range messages {
		for j := range messages[i].Parts {
			if p := &messages[i].Parts[j]; p.Type == mcpd.PartToolCall {
				return callGist(p.Name, p.ID, argumentsDigest(p.Arguments))
			}
		}
		text += messages[i].Text()
	}
	// Clients add or drop reasoning in tags, and join or trim texts as they please.
	if _, after, found := strings.Cut(text, "</think>"); found {
		text = after
	}
	var end [gistLength]byte
	n := 0
	for i := len(text) - 1; i >= 0 && n < gistLength; i-- {
		end[n] = text[i]
		n += min(1, int(text[i])/'!') // 0 for white space, with no branch to mispredict
	}
	return gist{main: digest(maphash.Bytes(seed, end[:n])), distinctive: n >= distinctiveText}
}

// argumentsDigest is the same for JSON that differs only in spacing, escapes and
// the order of keys, as it does once a client has decoded and encoded it.
func argumentsDigest(arguments mcpd.RawJSON) digest {
	const depth = 4
	return valueDigest(gjson.Parse(string(arguments)), depth)
}

func valueDigest(v gjson.Result, depth int) (sum digest) {
	switch {
	case v.Type == gjson.Number:
		return digest(math.Float64bits(v.Num))
	case v.Type != gjson.JSON:
		return digestOf(v.String())
	case depth == 0:
		return 0
	}
	v.ForEach(func(key, member gjson.Result) bool {
		sum += valueDigest(key, 0).then(valueDigest(member, depth-1)).then(0)
		return true
	})
	return sum
}
