package redact_test

import (
	"fmt"
	"log"
	"regexp"

	"github.com/mcpd-go/mcpd/redact"
)

func Example() {
	r, err := redact.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Text("jane@example.com paid with 4111 1111 1111 1111"))
	fmt.Println(r.JSON(`{"access_token": "abc", "max_tokens": 5}`))
	// Output:
	// j***@example.com paid with [REDACTED:card]
	// {"access_token": "[REDACTED:token]", "max_tokens": 5}
}

func ExampleOptions() {
	opts := &redact.Options{
		Mode:     redact.Partial,
		Patterns: []redact.Pattern{{Name: "staff_id", Regexp: regexp.MustCompile(`EMP-\d{6}`)}},
		Keys:     []string{"date_of_birth"},
		Allow:    []string{"help@example.com"},
	}
	r, err := redact.New(opts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Text("EMP-004211 dateOfBirth=1990-01-02 4111111111111111 help@example.com"))
	// Output:
	// [REDACTED:staff_id] dateOfBirth=[REDACTED:key] [REDACTED:card:...1111] help@example.com
}
