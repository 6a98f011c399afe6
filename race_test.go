//go:build race

package mcpd_test

const race = true
