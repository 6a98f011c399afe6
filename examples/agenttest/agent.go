// Package agenttest is a small refund agent, here for the sake of its test: see
// agent_test.go, which replays the model's answers and asserts what the agent did.
package agenttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/openai/openai-go/v3"

	"github.com/mcpd-go/mcpd"
)

// An Agent handles requests for refunds.
type Agent struct {
	Recorder *mcpd.Recorder
	LLM      openai.Client
	// Refunded lists the orders that it has paid back.
	Refunded []string
}

// Answer is one run of the agent.
func (a *Agent) Answer(ctx context.Context, question string) (reply string, err error) {
	ctx, run := a.Recorder.StartAgent(ctx, "refund_agent", mcpd.Correlation{UserID: "u-1"})
	defer run.End(&err)
	ctx, gen := mcpd.StartGeneration(ctx, "answer")
	defer gen.End(&err)

	params := openai.ChatCompletionNewParams{
		Model: openai.ChatModelGPT5_4Mini,
		Messages: []openai.ChatCompletionMessageParamUnion{
			openai.SystemMessage("You handle refunds.\nLook up the order and read the policy before you pay."),
			openai.UserMessage(question),
		},
		Tools: []openai.ChatCompletionToolUnionParam{tool("lookup_order"), tool("read_policy"), tool("refund")},
	}
	const maxSteps = 5
	for range maxSteps {
		resp, err := a.LLM.Chat.Completions.New(ctx, params)
		if err != nil {
			return "", err
		}
		if len(resp.Choices) == 0 {
			return "", errors.New("the model gave no answer")
		}
		message := resp.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			return message.Content, nil
		}
		params.Messages = append(params.Messages, message.ToParam())
		for _, call := range message.ToolCalls {
			name := call.Function.Name
			result, err := mcpd.Do(ctx, mcpd.KindToolCall, name, json.RawMessage(call.Function.Arguments),
				func(_ context.Context, args json.RawMessage) (string, error) { return a.use(name, args) })
			if err != nil {
				result = "error: " + err.Error()
			}
			params.Messages = append(params.Messages, openai.ToolMessage(result, call.ID))
		}
	}
	return "", fmt.Errorf("no answer after %d steps", maxSteps)
}

func tool(name string) openai.ChatCompletionToolUnionParam {
	return openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
		Name:       name,
		Parameters: openai.FunctionParameters{"type": "object", "properties": map[string]any{"order": map[string]string{"type": "string"}}},
	})
}

func (a *Agent) use(name string, arguments json.RawMessage) (string, error) {
	var args struct{ Order string }
	if err := json.Unmarshal(arguments, &args); err != nil {
		return "", err
	}
	switch name {
	case "lookup_order":
		return "Order " + args.Order + ", a kettle for $40, was delivered 3 days ago.", nil
	case "read_policy":
		return "Damaged goods are refunded within 30 days of delivery.", nil
	case "refund":
		a.Refunded = append(a.Refunded, args.Order)
		return "Refunded.", nil
	}
	return "", fmt.Errorf("there is no tool %q", name)
}
