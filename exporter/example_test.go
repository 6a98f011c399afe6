package exporter_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/exporter"
	"github.com/mcpd-go/mcpd/store/memory"
)

// Keep everything locally, and send a tenth to a vendor.
func ExampleSample() {
	st := memory.New(nil)

	vendor, err := exporter.OTLP(&exporter.OTLPOptions{
		Options: exporter.Options{Preset: exporter.PresetLangfuse},
	})
	if err != nil {
		log.Fatal(err)
	}
	tenth, err := exporter.Sample(vendor, 0.1, &exporter.SampleOptions{Slow: 20 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	rec, err := mcpd.New(mcpd.Options{Project: "support"}, st, tenth)
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close()
}

func ExampleConsole() {
	rec, err := mcpd.New(mcpd.Options{Project: "support"}, exporter.Console(os.Stderr, nil))
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close()

	_, run := rec.StartAgent(context.Background(), "support_agent", mcpd.Correlation{})
	run.End(nil)
}
