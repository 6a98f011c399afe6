package provider_test

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/testkit"
)

// An answer is an exchange and the span it should leave.
type answer struct {
	exchange
	output      string // as JSON: the parts of each message
	unread      string // the output, if the response made no sense
	usage       *mcpd.Usage
	usd         float64
	approximate bool
	failure     string // type: message
	ran         string // by the provider: name(input)output:status
}

func invoked(events ...string) string {
	var pairs []string
	for _, e := range events {
		pairs = append(pairs, "chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(e))+`"}`)
	}
	return frames(pairs...)
}

func chatWith(fields string) exchange {
	return exchange{url: chatURL, response: `{"model":"m","choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],` + fields + `}`}
}

func messageWith(usage string) exchange {
	return exchange{url: messagesURL, response: `{"type":"message","model":"m","content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn","usage":` + usage + `}`}
}

const (
	saysHi         = `[[{"type":"text","content":"Hi"}]]`
	anthropicStart = `{"type":"message_start","message":{"id":"a1","model":"m","content":[],"usage":{"input_tokens":25,"output_tokens":1}}}`
	anthropicHi    = `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}`
	anthropicStop  = `{"type":"message_stop"}`
	geminiHi       = `{"candidates":[{"content":{"parts":[{"text":"Hi"}]}}]}`
	responsesHi    = `{"type":"response.output_text.delta","delta":"Hi"}`
)

func tokens(input, output int64) *mcpd.Usage {
	return &mcpd.Usage{InputTokens: input, OutputTokens: output}
}

var answers = map[string]answer{
	"chat: cache inside input": {
		exchange: chatWith(`"usage":{"prompt_tokens":1000,"completion_tokens":0,"prompt_tokens_details":{"cached_tokens":800}}`),
		output:   saysHi, usage: &mcpd.Usage{InputTokens: 1000, CacheReadTokens: 800}, usd: 0.00056,
	},
	"chat: more cached than input": {
		exchange: chatWith(`"usage":{"prompt_tokens":7,"prompt_cache_hit_tokens":1000}`),
		output:   saysHi, usage: &mcpd.Usage{InputTokens: 7, CacheReadTokens: 1000}, usd: 0.0002, approximate: true,
	},
	"chat: priority tier": {
		exchange: chatWith(`"error":null,"service_tier":"priority","usage":{"prompt_tokens":1000,"completion_tokens":100}`),
		output:   saysHi, usage: tokens(1000, 100), usd: 0.006,
	},
	"chat: tier with no price": {
		exchange: chatWith(`"service_tier":"scale","usage":{"prompt_tokens":"1000","completion_tokens":100.0}`),
		output:   saysHi, usage: tokens(1000, 100), usd: 0.003, approximate: true,
	},
	"chat: reasoning outside output, reported cost": {
		exchange: chatWith(`"usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":17,"completion_tokens_details":{"reasoning_tokens":5},"cost_in_usd_ticks":5000000}`),
		output:   saysHi, usage: &mcpd.Usage{InputTokens: 10, OutputTokens: 7, ReasoningTokens: 5}, usd: 0.0005,
	},
	"chat: own key on OpenRouter": {
		exchange: chatWith(`"usage":{"prompt_tokens":1,"cost":0.05,"is_byok":true,"cost_details":{"upstream_inference_cost":1}}`),
		output:   saysHi, usage: tokens(1, 0), usd: 1.05,
	},
	"chat: empty usage": {exchange: chatWith(`"usage":{}`), output: saysHi},
	"chat: stream without usage": {
		exchange: exchange{url: chatURL, response: sse(chatDelta("Hi"), chatStop, "[DONE]")}, output: saysHi,
	},
	"chat: stream with zero usage": {
		exchange: exchange{url: chatURL, response: sse(chatDelta("Hi"), chatStop, `{"choices":[],"usage":{"prompt_tokens":0,"completion_tokens":0}}`, "[DONE]")},
		output:   saysHi, usage: tokens(0, 0),
	},
	"chat: usage given twice, a bad event, no DONE": {
		exchange: exchange{url: chatURL, response: sse(chatDelta("Hi"), "{oops", chatStop,
			`{"choices":[],"x_groq":{"usage":{"prompt_tokens":5,"completion_tokens":1}},"usage":{"prompt_tokens":5,"completion_tokens":1}}`)},
		output: saysHi, usage: tokens(5, 1), usd: 0.00002,
	},
	"chat: interleaved choices, reasoning and calls": {
		exchange: exchange{url: chatURL, response: sse(
			`{"choices":[{"index":1,"delta":{"content":"B"}},{"index":0,"delta":{"reasoning_content":"hm"}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\""}},{"index":1,"id":"b","function":{"name":"g"}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"h","arguments":"[]"}}]}}]}`,
			`{"choices":[{"index":1,"delta":{"content":[{"type":"text","text":"b"}]}}]}`, chatStop, "[DONE]")},
		output: `[[{"type":"reasoning","content":"hm"},{"type":"tool_call","id":"a","name":"f","arguments":{"x":1}},
			{"type":"tool_call","id":"b","name":"g","arguments":{}},{"type":"tool_call","id":"c","name":"h","arguments":[]}],[{"type":"text","content":"Bb"}]]`,
	},
	"chat: usage after an error": {
		exchange: exchange{url: chatURL, response: sse(chatDelta("Hi"), `{"error":{"type":"server_error","message":"oops"}}`, `{"choices":[],"usage":{"prompt_tokens":5}}`, "[DONE]")},
		output:   saysHi, usage: tokens(5, 0), usd: 0.00001, approximate: true, failure: "server_error: oops",
	},
	"chat: cut short": {
		exchange: exchange{url: chatURL, response: sse(chatDelta("Hi")) + `data: {"cho`},
		output:   saysHi, failure: "incomplete_stream: the stream ended before its final event",
	},
	"chat: 429": {
		exchange: exchange{url: chatURL, status: 429, response: `{"error":{"message":"slow down","code":"rate_limit_exceeded"}}`},
		failure:  "429: 429 Too Many Requests (rate_limit_exceeded): slow down",
	},
	"chat: a proxy's error page": {
		exchange: exchange{url: chatURL, status: 502, response: "<h1>No upstream</h1>"}, failure: "502: 502 Bad Gateway: <h1>No upstream</h1>",
	},
	"chat: a page with status 200": {
		exchange: exchange{url: chatURL, response: "<h1>Log in</h1>"},
		failure:  "unreadable_response: the response could not be read as openai.chat", unread: "<h1>Log in</h1>",
	},
	"chat: other JSON": {
		exchange: exchange{url: chatURL, response: `{"ok":true}`},
		failure:  `unreadable_response: the response could not be read as openai.chat`, unread: `{"ok":true}`,
	},
	"chat: empty": {
		exchange: exchange{url: chatURL}, failure: "unreadable_response: the response is empty",
	},
	"chat: gzip that the caller asked for": {
		exchange: exchange{url: chatURL, header: http.Header{"Content-Encoding": {"gzip"}}, response: testkit.Gzip(chatWith(`"usage":{"prompt_tokens":5}`).response)},
		output:   saysHi, usage: tokens(5, 0), usd: 0.00001,
	},
	"completions": {
		exchange: exchange{url: "http://gateway.invalid/v1/completions", request: `{"model":"m","prompt":"Say"}`, response: `{"choices":[{"text":"Hi"}]}`},
		output:   saysHi,
	},

	"responses: a search, counted once": {
		exchange: exchange{url: responsesURL, response: sse(
			`{"type":"response.output_item.added","item":{"type":"web_search_call","id":"w"}}`,
			`{"type":"response.output_item.done","item":{"type":"web_search_call","id":"w","action":{"type":"search"}}}`, responsesHi,
			`{"type":"response.completed","response":{"status":"completed","usage":{"input_tokens":1000,"output_tokens":100},"output":[`+
				`{"type":"web_search_call","id":"w","action":{"type":"search"}},{"type":"message","content":[{"type":"output_text","text":"Hi"}]}]}}`)},
		output: saysHi, usage: &mcpd.Usage{InputTokens: 1000, OutputTokens: 100, WebSearches: 1}, usd: 0.013, ran: `web_search({"type":"search"}):ok`,
	},
	"responses: error event": {
		exchange: exchange{url: responsesURL, response: sse(
			`{"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","call_id":"a","name":"f","arguments":""}}`,
			`{"type":"response.function_call_arguments.delta","output_index":1,"delta":"{\"x"}`, `{"type":"error","code":"server_error","message":"oops"}`)},
		output: `[[{"type":"tool_call","id":"a","name":"f","arguments":"{\"x"}]]`, failure: "server_error: oops",
	},
	"responses: failed": {
		exchange: exchange{url: responsesURL, response: sse(responsesHi, `{"type":"response.failed","response":{"status":"failed","output":[],"error":{"code":"server_error","message":"oops"}}}`)},
		output:   saysHi, failure: "server_error: oops",
	},

	"anthropic: running totals": {
		exchange: exchange{url: messagesURL, response: sse(anthropicStart, anthropicHi, `{"type":"message_delta","usage":{"output_tokens":9}}`,
			`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":15}}`, anthropicStop)},
		output: saysHi, usage: tokens(25, 15), usd: 0.0002,
	},
	"anthropic: cache outside input": {
		exchange: messageWith(`{"input_tokens":7,"cache_read_input_tokens":9000,"cache_creation_input_tokens":1000,"output_tokens":100}`),
		output:   saysHi, usage: &mcpd.Usage{InputTokens: 10007, OutputTokens: 100, CacheReadTokens: 9000, CacheWriteTokens: 1000}, usd: 0.005314,
	},
	"anthropic: one-hour cache": {
		exchange: messageWith(`{"input_tokens":19,"cache_creation_input_tokens":39000,"cache_creation":{"ephemeral_1h_input_tokens":39000}}`),
		output:   saysHi, usage: &mcpd.Usage{InputTokens: 39019, CacheWriteTokens: 39000, CacheWrite1hTokens: 39000}, usd: 0.156038,
	},
	"anthropic: compaction is billed on top": {
		exchange: messageWith(`{"input_tokens":10,"output_tokens":1,"iterations":[{"type":"compaction","input_tokens":990,"output_tokens":99},{"type":"message","input_tokens":10,"output_tokens":1}]}`),
		output:   saysHi, usage: tokens(1000, 100), usd: 0.003,
	},
	"anthropic: an advisor is not in the totals": {
		exchange: messageWith(`{"input_tokens":1000,"output_tokens":100,"iterations":[{"type":"advisor_message","model":"x","input_tokens":9}]}`),
		output:   saysHi, usage: tokens(1000, 100), usd: 0.003, approximate: true,
	},
	"anthropic: a server tool fails, then the stream": {
		exchange: exchange{url: messagesURL, response: sse(anthropicStart,
			`{"type":"content_block_start","index":1,"content_block":{"type":"server_tool_use","id":"s","name":"web_search","input":{}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"q\":1}"}}`,
			`{"type":"content_block_start","index":2,"content_block":{"type":"web_search_tool_result","tool_use_id":"s","content":{"error_code":"unavailable"}}}`,
			anthropicHi, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`)},
		output: saysHi, usage: tokens(25, 1), usd: 0.00006, approximate: true, failure: "overloaded_error: Overloaded",
		ran: `web_search({"q":1}){"error_code":"unavailable"}:error`,
	},
	"anthropic: a global profile on Bedrock": {
		exchange: exchange{
			url:     "http://gateway.invalid/model/global.anthropic.claude-haiku-4-5-20251001-v1%3A0/invoke-with-response-stream",
			request: `{"anthropic_version":"bedrock-2023-05-31","messages":[]}`,
			response: invoked(`{"type":"message_start","message":{"model":"claude-haiku-4-5-20251001","usage":{"input_tokens":1000}}}`,
				anthropicHi, anthropicStop),
		},
		output: saysHi, usage: tokens(1000, 0), usd: 0.001,
	},

	"gemini: an array, with code, an image and thoughts": {
		exchange: exchange{url: geminiURL, response: `[{"candidates":[{"content":{"parts":[{"text":"hm","thought":true},{"executableCode":{"code":"1"}}]}}],"usageMetadata":{"promptTokenCount":1}},` + "\r\n" +
			`{"candidates":[{"content":{"parts":[{"codeExecutionResult":{"outcome":"OUTCOME_OK"}},{"inlineData":{"mimeType":"image/png","data":"YWJj"}}]},"finishReason":"STOP"}],
			"usageMetadata":{"promptTokenCount":900,"toolUsePromptTokenCount":100,"candidatesTokenCount":60,"thoughtsTokenCount":40,"trafficType":"ON_DEMAND_PRIORITY"}}]`},
		output: `[[{"type":"reasoning","content":"hm"},` + abc + `]]`,
		usage:  &mcpd.Usage{InputTokens: 1000, OutputTokens: 100, ReasoningTokens: 40}, usd: 0.006,
		ran: `code_execution({"code":"1"}){"outcome":"OUTCOME_OK"}:ok`,
	},
	"gemini: a bare error in mid-stream": {
		exchange: exchange{url: geminiURL, response: sse(geminiHi) + "{\n  \"error\": {\"code\": 503, \"message\": \"busy\", \"status\": \"UNAVAILABLE\"}\n}\n"},
		output:   saysHi, failure: "UNAVAILABLE: busy",
	},
	"gemini: a blocked prompt": {
		exchange: exchange{url: geminiURL, response: sse(`{"promptFeedback":{"blockReason":"SAFETY"},"usageMetadata":{"promptTokenCount":5}}`)},
		usage:    tokens(5, 0), usd: 0.00001,
	},

	"converse: usage after the stop": {
		exchange: exchange{url: converseURL, response: frames("contentBlockDelta", `{"delta":{"text":"Hi"}}`, "messageStop", `{"stopReason":"end_turn"}`,
			"metadata", `{"usage":{"inputTokens":19,"cacheWriteInputTokens":39000,"cacheDetails":[{"ttl":"1h","inputTokens":39000}]}}`)},
		output: saysHi, usage: &mcpd.Usage{InputTokens: 39019, CacheWriteTokens: 39000, CacheWrite1hTokens: 39000}, usd: 0.156038,
	},
	"converse: an exception while a server tool runs": {
		exchange: exchange{url: converseURL, response: frames("contentBlockStart", `{"start":{"toolUse":{"toolUseId":"s","name":"code","type":"server_tool_use"}}}`,
			"throttlingException", `{"message":"slow down"}`)},
		failure: "throttlingException: slow down", ran: "code():cancelled",
	},
	"converse: a corrupt frame": {
		exchange: exchange{url: converseURL, response: frames("messageStart", "{}") + "not a frame at all"},
		failure:  "unreadable_response: an event-stream frame is corrupt",
	},
	"invoke: usage in headers": {
		exchange: exchange{url: invokeURL, request: `{"prompt":"Say"}`, response: `{"generation":"Hi","stop_reason":"stop"}`,
			header: http.Header{"X-Amzn-Bedrock-Input-Token-Count": {"1000"}, "X-Amzn-Bedrock-Output-Token-Count": {"100"}}},
		output: saysHi, usage: tokens(1000, 100), usd: 0.003,
	},
	"invoke: usage in the last chunk": {
		exchange: exchange{url: invokeURL + "-with-response-stream", response: invoked(`{"contentBlockDelta":{"delta":{"text":"Hi"}}}`,
			`{"metadata":{},"amazon-bedrock-invocationMetrics":{"inputTokenCount":1000,"outputTokenCount":100}}`)},
		output: saysHi, usage: tokens(1000, 100), usd: 0.003,
	},

	"ollama: stream": {
		exchange: exchange{url: ollamaURL, response: `{"message":{"content":"Hi"},"done":false}` + "\n" +
			`{"message":{"tool_calls":[{"function":{"name":"f","arguments":{"x":1}}}]},"done":true,"prompt_eval_count":1000,"eval_count":100}` + "\n"},
		output: `[[{"type":"text","content":"Hi"},{"type":"tool_call","name":"f","arguments":{"x":1}}]]`, usage: tokens(1000, 100), usd: 0.003,
	},
	"ollama: error in mid-stream": {
		exchange: exchange{url: ollamaURL, response: `{"message":{"content":"Hi"},"done":false}` + "\n" + `{"error":"out of memory"}`},
		output:   saysHi, failure: "error: out of memory",
	},

	"embeddings: OpenAI": {
		exchange: exchange{url: embeddingURL, response: `{"data":[{"embedding":[0.1,-2e-3]}],"usage":{"prompt_tokens":5,"total_tokens":5}}`},
		usage:    tokens(5, 0), usd: 0.00001,
	},
	"embeddings: Ollama": {
		exchange: exchange{url: "http://gateway.invalid/api/embed", response: `{"embeddings":[[0.1]],"prompt_eval_count":5}`},
		usage:    tokens(5, 0), usd: 0.00001,
	},
	"embeddings: Vertex": {
		exchange: exchange{
			url:      "http://gateway.invalid/v1/projects/p/locations/l/publishers/google/models/gemini-embedding-001:predict",
			request:  `{"instances":[{"content":"a"},{"content":"b"}]}`,
			response: `{"predictions":[{"embeddings":{"statistics":{"token_count":400}}},{"embeddings":{"statistics":{"token_count":600}}}]}`,
		},
		usage: tokens(1000, 0), usd: 0.00015,
	},
}

func toJSON(t testing.TB, v any) string {
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return string(data)
}

func TestAnswers(t *testing.T) {
	for name, want := range answers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for _, want.wrap = range []func(io.Reader) io.Reader{nil, iotest.OneByteReader} {
				r.play(want.exchange)
				s, tools := r.call()
				want.check(t, s, tools)
			}
		})
	}
}

func (want answer) check(t *testing.T, s mcpd.SpanRecord, tools []mcpd.SpanRecord) {
	var output [][]mcpd.Part
	for _, m := range s.Output.Messages {
		output = append(output, m.Parts)
	}
	if want.output == "" {
		assert.Empty(t, output)
	} else {
		assert.JSONEq(t, want.output, toJSON(t, output))
	}

	assert.Equal(t, want.unread, s.Output.Text)
	assert.Equal(t, want.usage, s.Usage)
	if want.usage == nil {
		assert.Nil(t, s.CostUSD)
	} else if assert.NotNil(t, s.CostUSD) {
		assert.InDelta(t, want.usd, *s.CostUSD, 1e-12)
	}
	assert.Equal(t, want.approximate, s.CostApproximate)

	if want.failure == "" {
		assert.Equal(t, mcpd.StatusOK, s.Status, s.Error)
	} else if assert.Equal(t, mcpd.StatusError, s.Status) {
		assert.Equal(t, want.failure, s.Error.Type+": "+s.Error.Message)
	}

	var ran string
	for _, tool := range tools {
		ran += tool.Name + "(" + tool.Input.String() + ")" + tool.Output.String() + ":" + string(tool.Status)
	}
	assert.Equal(t, want.ran, ran)
}
