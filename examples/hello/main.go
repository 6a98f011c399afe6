// Command hello is the README's first program. It needs OPENAI_API_KEY.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/provider"
	"github.com/mcpd-go/mcpd/store/bolt"
)

func main() {
	st := must(bolt.Open("traces.db", nil))
	defer st.Close()
	rec := must(mcpd.New(mcpd.Options{Project: "support"}, st))
	defer rec.Close()
	llm := openai.NewClient(option.WithHTTPClient(provider.Client(rec, nil))) // the one line

	ctx, run := rec.StartAgent(context.Background(), "greeter", mcpd.Correlation{UserID: "u-1"})
	_, err := llm.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model: "gpt-5.4-mini", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")}})
	run.End(&err)
	fmt.Println("mcpd show", run.TraceID())
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
