// Command costreport prints what each user's model calls cost.
//
// With -db it reads that file. Without, it records a few made-up runs and reads those.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/bolt"
	"github.com/mcpd-go/mcpd/store/memory"
)

func main() {
	path := flag.String("db", "", "the `file` that keeps the traces")
	days := flag.Int("days", 30, "how far to look back")
	flag.Parse()
	if err := run(context.Background(), *path, time.Now().AddDate(0, 0, -*days), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string, since time.Time, out io.Writer) error {
	if path == "" {
		fmt.Fprint(out, "There is no -db, so these runs are made up.\n\n")
		st := memory.New(nil)
		if err := makeUp(ctx, st); err != nil {
			return err
		}
		return report(ctx, st, since, out)
	}
	st, err := bolt.Open(path, &bolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer st.Close()
	return report(ctx, st, since, out)
}

func report(ctx context.Context, st store.Store, since time.Time, out io.Writer) error {
	stats, err := store.Statistics(ctx, st, store.Query{Since: since}, &store.StatsOptions{By: []store.Dimension{store.ByUser}})
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "USER\tRUNS\tCALLS\tTOKENS\tCOST\tUNPRICED\tUNMETERED")
	row := func(name string, g store.Group) {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t$%.4f\t%d\t%d\n", name, g.Count, g.ModelCalls, g.Usage.Total(), g.CostUSD, g.UnpricedCalls, g.UnmeteredCalls)
	}
	for _, g := range stats.Groups {
		quoted := strconv.Quote(g.Key.Value(store.ByUser)) // an id can hold anything, even a terminal's escapes
		row(cmp.Or(quoted[1:len(quoted)-1], "(none)"), g)
	}
	row("total", stats.Total)
	return w.Flush()
}

func makeUp(ctx context.Context, st store.Store) error {
	rec, err := mcpd.New(mcpd.Options{Project: "support"}, st)
	if err != nil {
		return err
	}
	for _, c := range []struct {
		user, model   string
		input, output int64
	}{
		{"u-1", "gpt-4o", 12000, 800}, {"u-1", "gpt-4o-mini", 40000, 1000},
		{"u-2", "gpt-4o", 2000, 300}, {"u-2", "our-own-model", 5000, 500},
		{"", "gpt-4o-mini", 8000, 500},
	} {
		ctx, run := rec.StartAgent(ctx, "support_agent", mcpd.Correlation{UserID: c.user})
		_, call := mcpd.StartInference(ctx, mcpd.ModelRequest{Provider: "openai", Model: c.model})
		call.SetUsage(mcpd.Usage{InputTokens: c.input, OutputTokens: c.output})
		call.End(nil)
		run.End(nil)
	}
	return rec.Close()
}
