package clickhouse_test

import (
	"context"
	"log"
	"os"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/clickhouse"
)

func ExampleOpen() {
	ctx := context.Background()
	st, err := clickhouse.Open(ctx, os.Getenv("MCPD_STORE"), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer st.Close()
	rec, err := mcpd.New(mcpd.Options{Project: "support"}, st)
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close()
}
