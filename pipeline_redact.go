package mcpd

// This file has the pipeline's work on text: each kind of text in a record is made
// valid UTF-8, redacted and bounded.

import (
	"cmp"
	"encoding/base64"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/mcpd-go/mcpd/internal/cache"
	"github.com/mcpd-go/mcpd/internal/jsoncheck"
	"github.com/mcpd-go/mcpd/internal/lenient"
	"github.com/mcpd-go/mcpd/internal/tape"
)

const (
	// maxNameSize bounds names, keys, tags and ids, in bytes.
	maxNameSize = 1024
	// maxListLen bounds a record's attributes, and a span's tags and links.
	maxListLen = 4096

	cutMarker = "…[cut: too long]"
)

// redactText returns s as valid UTF-8 with no secret, and no longer than limit.
// It cuts last, because the redactor would not recognise half a secret.
func (p *pipeline) redactText(s string, limit int) string {
	return cutText(p.redactor.Text(validUTF8(s)), limit)
}

func validUTF8(s string) string {
	if utf8.ValidString(s) { // several times faster than ToValidUTF8
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

func cutText(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	n := limit - len(cutMarker)
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n] + cutMarker
}

// cleanNames cleans short texts, such as names and keys, in place.
func (p *pipeline) cleanNames(names ...*string) {
	for _, s := range names {
		if *s != "" {
			*s = p.redactText(*s, maxNameSize)
		}
	}
}

// cleanRepeatedNames is cleanNames for names that mostly equal the one before.
func (c *pass) cleanRepeatedNames(names ...*string) {
	last := &c.lastName
	for _, s := range names {
		if *s == "" {
			continue
		}
		if *s != last.raw {
			last.clean = c.redactText(*s, maxNameSize)
			last.raw = *s
		}
		*s = last.clean
	}
}

func (p *pipeline) cleanText(s string) string {
	return p.texts.Load().get(s, false, func() string { return p.redactText(s, p.opts.MaxValueSize) })
}

// cleanJSON returns valid JSON. What is not JSON, or too long, becomes a string.
func (p *pipeline) cleanJSON(j RawJSON) RawJSON {
	return RawJSON(p.texts.Load().get(string(j), true, func() string {
		s := validUTF8(string(j))
		limit := p.opts.MaxValueSize
		if !jsoncheck.Valid(s) {
			return string(lenient.Marshal(p.redactText(s, limit)))
		}
		s = p.redactor.JSON(s)
		if len(s) > limit {
			if text, ok := RawJSON(s).value().(string); ok {
				s = text
			}
			return string(lenient.Marshal(cutText(s, limit)))
		}
		return s
	}))
}

// cleanID keeps ids distinct: one that cannot be stored as it is becomes a digest.
func (p *pipeline) cleanID(id string) string {
	switch {
	case id == "":
		return ""
	case len(id) > maxNameSize || !utf8.ValidString(id):
		return DigestID(id)
	}
	return p.redactor.ID(id)
}

// cleanCallID is cleanID for the id of a tool call, which comes again in every later
// model call of its run.
func (c *pass) cleanCallID(id string) string {
	if id == "" {
		return ""
	}
	known := &c.cleanCallIDs[int(id[len(id)-1])%len(c.cleanCallIDs)]
	if id == *known {
		return id
	}
	clean := c.cleanID(id)
	if clean == id {
		*known = id
	}
	return clean
}

// cleanCorrelation fills in the recorder's defaults, and cleans each id.
func (c *pass) cleanCorrelation(corr *Correlation) {
	last := &c.lastCorrelation
	isFirst := last.clean.Project == ""
	if isFirst || *corr != last.raw {
		last.raw = *corr
		last.clean = corr.Or(c.defaults)
		last.clean.UserID = HashUserID(c.opts.UserIDKey, corr.UserID)
		for _, field := range last.clean.fields() {
			*field = c.cleanID(*field)
		}
	}
	*corr = last.clean
}

// cleanLabels gives s a clean copy of its labels, since other spans share the map.
func (c *pass) cleanLabels(s *SpanRecord) {
	if len(s.Labels) == 0 {
		s.Labels = nil
		return
	}
	if maps.Equal(s.Labels, c.lastLabels.raw) {
		s.Labels = c.lastLabels.clean
		return
	}
	clean := make(map[string]string, min(len(s.Labels), maxLabels))
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		value := s.Labels[key]
		if key == "" || value == "" {
			continue
		}
		if len(clean) == maxLabels {
			c.warn(s, "number of labels; the first %d are kept", maxLabels)
			break
		}
		clean[c.redactText(key, maxLabelKeySize)] = c.cleanLabelValue(key, value)
	}
	if len(clean) == 0 {
		clean = nil
	}
	c.lastLabels.raw = s.Labels
	c.lastLabels.clean = clean
	s.Labels = clean
}

// cleanLabelValue keeps values distinct, as ids are. A password is masked instead,
// since its digest could be guessed.
func (p *pipeline) cleanLabelValue(key, value string) string {
	if p.redactor.SensitivePair(key, value) {
		masked := p.redactor.Value(key, value)
		if masked != value {
			return cutText(validUTF8(masked), maxLabelValueSize)
		}
	}
	if len(value) > maxLabelValueSize || p.redactText(value, maxLabelValueSize) != value {
		return DigestID(value)
	}
	return value
}

func (p *pipeline) cleanAttrs(attrs Attrs) Attrs {
	if len(attrs) == 0 {
		return nil
	}
	if len(attrs) > maxListLen {
		attrs = append(attrs[:maxListLen-1], Attr{"mcpd.cut_attributes", true})
	}
	for i := range attrs {
		a := &attrs[i]
		a.Value = p.cleanAttrValue(a.Key, a.Value)
		p.cleanNames(&a.Key)
	}
	return attrs
}

// cleanAttrValue returns a clean value of one of the types that [Attr] lists. It
// returns value itself where it can, since boxing a new one allocates.
func (p *pipeline) cleanAttrValue(key string, value any) any {
	if text, sensitive := p.sensitiveText(key, value); sensitive {
		if masked := p.redactor.Value(key, text); masked != text {
			return cutText(validUTF8(masked), p.opts.MaxValueSize)
		}
	}
	switch v := value.(type) {
	case string:
		if clean := p.cleanText(v); clean != v {
			return clean
		}
	case RawJSON:
		return p.cleanJSON(v).value()
	case int:
		return p.cleanAttrValue("", int64(v))
	case int64:
		if v >= 1e12 { // it has as many digits as a card number
			digits := strconv.FormatInt(v, 10)
			if clean := p.redactor.Text(digits); clean != digits {
				return clean
			}
		}
	case float64:
		if !finite(v) {
			return RawJSON(lenient.Marshal(v)).value()
		}
		// Decoded JSON holds its integers as floats.
		if v >= 1e12 && v < 1<<63 && v == math.Trunc(v) {
			if masked, ok := p.cleanAttrValue("", int64(v)).(string); ok {
				return masked
			}
		}
	}
	return value
}

// sensitiveText returns a value as text if its key calls for masking it whole.
func (p *pipeline) sensitiveText(key string, value any) (text string, sensitive bool) {
	switch v := value.(type) {
	case string:
		return v, p.redactor.SensitivePair(key, v)
	case bool:
		return "", false
	}
	if value == RawJSON("null") || !p.redactor.SensitiveKey(key) {
		return "", false
	}
	return string(lenient.Marshal(value)), true
}

func (c *pass) cleanPayload(v *Payload) {
	switch {
	case len(v.Messages) > 0:
		v.Text = ""
		v.JSON = ""
		for i := range v.Messages {
			c.cleanMessage(&v.Messages[i])
		}
	case v.Text != "":
		*v = Payload{Text: c.cleanText(v.Text)}
	case v.JSON != "":
		*v = jsonPayload(c.cleanJSON(v.JSON))
	}
}

// jsonPayload returns valid JSON as a store gives it back: a string as Text, and null
// as nothing.
func jsonPayload(j RawJSON) Payload {
	switch {
	case j == "null":
		return Payload{}
	case j[0] == '"':
		text := new(tape.Doc).Parse(string(j)).Text()
		if text != "" {
			return Payload{Text: text}
		}
	}
	return Payload{JSON: j}
}

func (c *pass) cleanMessage(m *Message) {
	if m.Role != RoleUser && m.Role != RoleAssistant && m.Role != RoleTool && m.Role != RoleSystem {
		c.cleanNames(&m.Role)
	}
	c.cleanNames(&m.Name)
	for i := range m.Parts {
		part := &m.Parts[i]
		switch part.Type {
		case PartText, PartReasoning, PartToolCall, PartToolResult:
		case PartBlob, PartURI:
			inlineToReference(part)
		default:
			c.cleanNames((*string)(&part.Type))
		}
		part.Content = c.cleanText(part.Content)
		if hasOnlyContent(part) {
			continue
		}
		part.URI = c.cleanText(part.URI)
		part.ID = c.cleanCallID(part.ID)
		part.Arguments = c.cleanJSON(part.Arguments)
		part.Response = c.cleanJSON(part.Response)
		c.cleanNames(&part.Name, &part.MIMEType, &part.Digest)
	}
}

// hasOnlyContent reports whether a part has no other text, as is true of most.
func hasOnlyContent(part *Part) bool {
	return part.URI == "" && part.ID == "" && part.Arguments == "" && part.Response == "" &&
		part.Name == "" && part.MIMEType == "" && part.Digest == ""
}

// inlineToReference replaces the bytes of a blob, or of a data URL, by a reference.
func inlineToReference(part *Part) {
	mimeType := part.MIMEType
	encoded := part.Content
	if url, ok := strings.CutPrefix(part.URI, "data:"); ok {
		mimeType, encoded, _ = strings.Cut(url, ";base64,")
	} else if part.Type != PartBlob {
		return
	}
	if encoded == "" {
		return
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		data = []byte(encoded)
	}
	*part = BlobPart(mimeType, data)
}

func (p *pipeline) cleanTool(t *Tool) {
	p.cleanNames(&t.Type, &t.Name)
	t.Description = p.cleanText(t.Description)
	t.Parameters = p.cleanJSON(t.Parameters)
}

// A textCache remembers how long texts came out of the redactor, because a
// conversation is sent again on every call and hashing is twenty times faster.
// It holds the hash of each text, and the result only if that differs.
type textCache struct {
	seed maphash.Seed

	mu      sync.Mutex
	results cache.Cache[textKey, string] // empty if the text was clean
}

// A textKey stands for a text. The cache holds some thousands and its seed is
// secret, so another text has the same key less than once in 10^14 lookups.
type textKey struct {
	hash   uint64
	length int // negative if the text is cleaned as JSON
}

func newTextCache() *textCache {
	c := &textCache{seed: maphash.MakeSeed()}
	c.results.Limit = 4 << 20
	return c
}

// get returns what redact returns for s, from the cache if it can.
func (c *textCache) get(s string, isJSON bool, redact func() string) string {
	const (
		minCached     = 96
		entryOverhead = 256
	)
	if s == "" {
		return ""
	}
	if len(s) < minCached {
		return redact()
	}
	key := textKey{maphash.Comparable(c.seed, s), len(s)}
	if isJSON {
		key.length = -len(s)
	}
	c.mu.Lock()
	changed, known := c.results.Get(key)
	c.mu.Unlock()
	if known {
		return cmp.Or(changed, s)
	}

	result := redact()
	if result == "" {
		return "" // the cache would take it for clean
	}
	if result != s {
		changed = result
	}
	c.mu.Lock()
	c.results.Put(key, changed, entryOverhead+len(changed))
	c.mu.Unlock()
	return result
}
