package provider

import (
	"cmp"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// responsesAPI is OpenAI's Responses.
var responsesAPI = api{name: "openai.responses", provider: "openai", request: responsesRequest, event: responsesEvent}

func responsesRequest(p *prompt, body tape.Value) {
	p.expect(body.Get("input"))
	p.say(mcpd.RoleSystem, body.Get("instructions"), typedPart)
	for item := range body.Get("input").Items() {
		role := item.Str("role")
		kind := item.Str("type")
		result := strings.HasSuffix(kind, "_output")
		if role == "" && !result && !item.IsString() {
			// Reasoning and calls are items of their own, but one turn.
			itemParts(item, p.add)
			continue
		}
		p.message(mcpd.RoleAssistant, "")
		if result {
			p.toolResult(item.Str("call_id"), "", item.Get("output"), typedPart)
		} else {
			p.content(item.Get("content").Or(item), typedPart)
		}
		if role != mcpd.RoleAssistant {
			p.message(role, "")
		}
	}
	p.message(mcpd.RoleAssistant, "")
	openAITools(p, body.Get("tools"))
	p.settings(body, body.Get("text"))
}

// itemParts reads an item that the model made.
func itemParts(item tape.Value, add func(mcpd.Part)) {
	kind := item.Str("type")
	tool, isCall := strings.CutSuffix(kind, "_call")
	switch {
	case isCall:
		t := partServerToolCall
		if callerRuns(tool, item) {
			t = mcpd.PartToolCall
		}
		input := item.Get("arguments").Or(item.Get("input")).Or(item.Get("action")).Or(item.Get("actions")).
			Or(item.Get("operation")).Or(item.Get("queries")).Or(item.Get("code"))
		add(callPart(t, cmp.Or(item.Str("call_id"), item.Str("id")), cmp.Or(item.Str("name"), tool), input))
	case kind == "message" || kind == "reasoning":
		for _, key := range [...]string{"summary", "content"} {
			for block := range item.Get(key).Items() {
				add(typedPart(block))
			}
		}
	default:
		add(mcpd.Part{Type: mcpd.PartType(cmp.Or(kind, "item_reference")), ID: item.Str("id")})
	}
}

func callerRuns(tool string, item tape.Value) bool {
	switch tool {
	case "function", "custom_tool", "computer", "local_shell", "apply_patch":
		return true
	case "shell":
		return !strings.HasPrefix(item.Get("environment").Str("type"), "container")
	}
	return item.Str("execution") == "client"
}

func responsesEvent(r *reply, _ string, v tape.Value) bool {
	kind := v.Str("type")
	switch kind {
	case "response.output_text.delta", "response.refusal.delta":
		r.text(0, mcpd.PartText, v.Str("delta"))
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		r.text(0, mcpd.PartReasoning, v.Str("delta"))
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		r.arguments(v.Get("output_index").Count(), v.Str("delta"))
	case "response.output_item.added":
		itemParts(v.Get("item"), func(part mcpd.Part) {
			switch index := v.Get("output_index").Count(); part.Type {
			case mcpd.PartToolCall:
				r.toolCall(0, index, part.ID, part.Name, string(part.Arguments))
			case partServerToolCall:
				r.startTool(index, part.ID, part.Name, "")
			}
		})
	case "response.output_item.done":
		itemParts(v.Get("item"), func(part mcpd.Part) {
			if part.Type == partServerToolCall {
				finishedItem(r, v.Get("item"), part)
			}
		})
	case "response.completed", "response.incomplete", "response.failed", "response.cancelled":
		wholeResponse(r, v.Get("response"))
	case "response.created":
		set(&r.id, v.Get("response").Get("id"))
		set(&r.model, v.Get("response").Get("model"))
	case "error", "response.error":
		r.fail(v, kind)
		r.final = true
	case "":
		if !v.Get("output").IsArray() {
			return false
		}
		wholeResponse(r, v)
	default:
		return strings.HasPrefix(kind, "response.")
	}
	return true
}

// wholeResponse reads a response, which at the end of a stream repeats all that
// came before.
func wholeResponse(r *reply, v tape.Value) {
	set(&r.id, v.Get("id"))
	set(&r.model, v.Get("model"))
	set(&r.tier, v.Get("service_tier"))
	r.finish(v.Get("status"))
	r.final = true
	if isError(v.Get("error")) {
		r.fail(v, "")
	} else if r.finishReason == "failed" {
		r.failWith(&callError{message: "the response failed"})
	}

	if v.Get("output").Len() > 0 { // some hosts do not repeat it
		r.pieces, r.size, r.streamed = nil, 0, false
	}
	var searches int64
	for item := range v.Get("output").Items() {
		itemParts(item, func(part mcpd.Part) {
			if part.Type == partServerToolCall {
				finishedItem(r, item, part)
			} else {
				r.add(0, part)
			}
		})
		switch item.Str("type") {
		case "web_search_call": // opening a page, or finding in it, is free
			if cmp.Or(item.Get("action").Str("type"), "search") == "search" && item.Str("status") != "failed" {
				searches++
			}
		case "image_generation_call":
			r.add(0, inlinePart("image/"+cmp.Or(item.Str("output_format"), "png"), item.Str("result")))
			r.approximate = true
		case "file_search_call", "code_interpreter_call":
			r.approximate = true // billed by the call or the container
		}
	}
	if billed := v.Get("tool_usage").Get("web_search").Get("num_requests"); billed.Exists() {
		searches = billed.Count()
	}
	openAIUsage(r, v.Get("usage"))
	r.usage.WebSearches = searches
}

// finishedItem records a tool that the provider has run.
func finishedItem(r *reply, item tape.Value, call mcpd.Part) {
	failure := cmp.Or(item.Str("error"), item.Get("error").Str("message"))
	if item.Str("status") == "failed" {
		failure = cmp.Or(failure, "failed")
	}
	r.add(0, call)
	r.endTool(call.ID, string(raw(item.Get("output").Or(item.Get("outputs")).Or(item.Get("results")))), failure)
}
