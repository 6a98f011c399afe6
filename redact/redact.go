// Package redact finds and masks secrets in text and JSON.
package redact

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
)

// Mode says what takes the place of a secret.
type Mode int

// The modes.
const (
	Mask Mode = iota
	Partial
	Hash
	Drop
)

// Pattern is a rule of your own.
type Pattern struct {
	Name   string
	Regexp *regexp.Regexp
}

// Options configures a Redactor.
type Options struct {
	Mode     Mode
	HashKey  []byte
	Patterns []Pattern
	Keys     []string
	Allow    []string
	Off      bool
}

// Redactor masks secrets.
type Redactor struct{ off bool }

// New returns a Redactor.
func New(o *Options) (*Redactor, error) {
	if o == nil {
		return &Redactor{}, nil
	}
	if o.Mode == Hash && len(o.HashKey) == 0 {
		return nil, errors.New("redact: Hash mode needs a HashKey")
	}
	return &Redactor{off: o.Off}, nil
}

// Text masks the secrets in s. No rule is in place yet.
func (r *Redactor) Text(s string) string { return s }

// JSON masks the secrets in doc.
func (r *Redactor) JSON(doc string) string { return r.Text(doc) }

// SensitiveKey reports whether key names a secret.
func (r *Redactor) SensitiveKey(key string) bool { return !r.off && strings.HasSuffix(key, "password") }

// Value masks value if key is sensitive.
func (r *Redactor) Value(key, value string) string {
	if r.SensitiveKey(key) {
		return "[REDACTED:password]"
	}
	return r.Text(value)
}

// ID returns id, or its digest if it holds a secret.
func (r *Redactor) ID(id string) string {
	if r.Text(id) != id {
		return Digest(id)
	}
	return id
}

// Digest returns the stored form of an id that holds a secret.
func Digest(id string) string {
	sum := sha256.Sum256([]byte(id))
	return "sha256:" + hex.EncodeToString(sum[:16])
}
