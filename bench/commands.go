package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// benchCommands times the command line and the viewer as whole processes and
// requests, on a small store and on one ten times its size.
func benchCommands(dir string) {
	binary := buildCommand(dir)
	var names []string
	cells := map[string][]string{}
	note := func(name string, d time.Duration) {
		if cells[name] == nil {
			names = append(names, name)
		}
		cells[name] = append(cells[name], short(d))
	}
	for _, runs := range []int{standardRuns / 10, standardRuns} {
		path := filepath.Join(dir, fmt.Sprint(runs))
		st := openBolt(path)
		ingest(agentBatches(runs), st.write)
		st.close()
		roots := sampleRoots(runs)
		fill := strings.NewReplacer("ID2", roots[2].TraceID.String(), "ID", roots[1].TraceID.String(), "FILE", path+".export", "COPY", path+".copy")

		daemon := startDaemon(binary, path)
		func() {
			defer daemon.stop()
			for _, page := range []string{"/", "/traces/ID", "/sessions", "/overview", "/api/traces"} {
				note("GET "+page, typical(9, func(int) { readOK(http.Get(daemon.query + fill.Replace(page))) }))
			}
		}()
		for _, c := range []struct {
			times int
			args  string
		}{
			{9, "traces"}, {9, "traces --user user-7"}, {3, "traces --text absent"}, {9, "show ID"}, {9, "diff ID ID2"},
			{5, "sessions"}, {5, "stats --by model"}, {1, "check"}, {1, "reprice"},
			{1, "export --output FILE"}, {1, "import FILE --store COPY"}, {1, "erase --user user-7"},
		} {
			note("mcpd "+c.args, typical(c.times, func(int) {
				cmd := exec.Command(binary, strings.Fields(fill.Replace(c.args))...)
				cmd.Env = append(cmd.Environ(), "MCPD_STORE="+path)
				if out, err := cmd.CombinedOutput(); err != nil {
					panic(fmt.Sprintf("mcpd %s: %v\n%s", c.args, err, out))
				}
			}))
		}
		imported := openBolt(path + ".copy")
		expect("spans imported", countSpans(imported), 16*runs)
		imported.close()
	}
	table("The viewer and the command line", "Request or command", "20,000 spans", "200,000 spans")
	for _, name := range names {
		row(append([]string{"`" + name + "`"}, cells[name]...)...)
	}
}
