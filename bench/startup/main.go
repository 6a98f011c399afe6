// Command startup imports what an instrumented program does, and nothing else, so
// that the cost of initialising those packages can be read from GODEBUG=inittrace=1.
package main

import (
	_ "github.com/mcpd-go/mcpd"
	_ "github.com/mcpd-go/mcpd/provider"
	_ "github.com/mcpd-go/mcpd/store/bolt"
)

func main() {}
