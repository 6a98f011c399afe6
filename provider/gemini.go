package provider

import (
	"cmp"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// geminiAPI is Google's generateContent, on the Gemini API and on Vertex. Its
// requests may spell a key in either of two ways.
var geminiAPI = api{name: "gemini.generate_content", provider: "gemini", request: geminiRequest, event: geminiEvent}

func either(v tape.Value, camel, snake string) tape.Value { return v.Get(camel).Or(v.Get(snake)) }

func geminiRequest(p *prompt, body tape.Value) {
	p.expect(body.Get("contents"))
	p.say(mcpd.RoleSystem, either(body, "systemInstruction", "system_instruction").Get("parts"), geminiPart)
	for m := range body.Get("contents").Items() {
		for block := range m.Get("parts").Items() {
			if f := either(block, "functionResponse", "function_response"); f.Exists() {
				p.add(mcpd.Part{Type: mcpd.PartToolResult, ID: f.Str("id"), Name: f.Str("name"), Response: raw(f.Get("response"))})
				p.content(f.Get("parts"), geminiPart)
			} else {
				p.add(geminiPart(block))
			}
		}
		p.message(m.Str("role"), "")
	}
	for tool := range body.Get("tools").Items() {
		for kind, v := range tool.Fields() {
			if kind != "functionDeclarations" && kind != "function_declarations" {
				p.builtin(kind, "")
				continue
			}
			for f := range v.Items() {
				p.function(f, f.Get("parameters").Or(either(f, "parametersJsonSchema", "parameters_json_schema")))
			}
		}
	}
	p.settings(body, either(body, "generationConfig", "generation_config"), either(body, "toolConfig", "tool_config"))
}

func geminiPart(block tape.Value) mcpd.Part {
	for key, v := range block.Fields() {
		if !v.Exists() {
			continue
		}
		switch key {
		case "text":
			if block.Get("thought").Bool() {
				return reasoningPart(v.Text())
			}
			return textPart(v.Text())
		case "functionCall", "function_call":
			if name := v.Str("name"); name != "" { // or else it continues a call whose arguments are streamed
				return callPart(mcpd.PartToolCall, v.Str("id"), name, v.Get("args"))
			}
		case "inlineData", "inline_data":
			return inlinePart(either(v, "mimeType", "mime_type").Text(), v.Str("data"))
		case "fileData", "file_data":
			return linkPart(either(v, "mimeType", "mime_type").Text(), either(v, "fileUri", "file_uri").Text())
		case "executableCode", "executable_code":
			return callPart(partServerToolCall, v.Str("id"), "code_execution", v)
		case "toolCall", "tool_call":
			return callPart(partServerToolCall, v.Str("id"), strings.ToLower(v.Str("toolType")), v.Get("args"))
		}
	}
	return mcpd.Part{}
}

func geminiEvent(r *reply, _ string, v tape.Value) bool {
	set(&r.id, v.Get("responseId"))
	set(&r.model, v.Get("modelVersion"))
	r.finish(v.Get("promptFeedback").Get("blockReason"))
	for candidate := range v.Get("candidates").Items() {
		n := candidate.Get("index").Count()
		for block := range candidate.Get("content").Get("parts").Items() {
			if result := block.Get("codeExecutionResult").Or(block.Get("toolResponse")); result.Exists() {
				r.endTool(result.Str("id"), result.Raw(), strings.TrimPrefix(result.Str("outcome"), "OUTCOME_OK"))
			} else {
				r.add(n, geminiPart(block))
			}
		}
		grounding := candidate.Get("groundingMetadata")
		if queries := grounding.Get("webSearchQueries"); queries.Len() > 0 {
			geminiTool(r, "google_search", queries, grounding.Get("groundingChunks"))
			r.approximate = true // searches are free up to an allowance that we cannot see
		}
		if pages := candidate.Get("urlContextMetadata").Get("urlMetadata"); pages.Len() > 0 {
			geminiTool(r, "url_context", tape.Value{}, pages)
		}
		r.finishChoice(n, candidate.Get("finishReason"))
	}
	usage := v.Get("usageMetadata")
	geminiUsage(r, usage)
	return v.Get("candidates").Or(v.Get("promptFeedback")).Or(usage).Exists()
}

// geminiTool records a tool that shows only in metadata, unless it has been seen.
func geminiTool(r *reply, name string, input, output tape.Value) {
	if r.findTool(func(t *serverTool) bool { return strings.HasPrefix(t.name, name) }) == nil {
		r.startTool(noIndex, "", name, input.Raw())
		r.endTool("", output.Raw(), "")
	}
}

func geminiUsage(r *reply, v tape.Value) {
	if tier := cmp.Or(v.Str("trafficType"), v.Str("serviceTier")); tier != "" && !strings.HasSuffix(strings.ToLower(tier), "unspecified") {
		r.tier = strings.TrimPrefix(strings.ToLower(tier), "on_demand_")
	}
	if !v.Get("promptTokenCount").Or(v.Get("candidatesTokenCount")).Exists() {
		return
	}
	audio := func(details string) (n int64) {
		for d := range v.Get(details).Items() {
			if d.Str("modality") == "AUDIO" {
				n = d.Get("tokenCount").Count()
			}
		}
		return n
	}
	thoughts := v.Get("thoughtsTokenCount").Count()
	r.setUsage(mcpd.Usage{
		InputTokens:       v.Get("promptTokenCount").Count() + v.Get("toolUsePromptTokenCount").Count(),
		OutputTokens:      v.Get("candidatesTokenCount").Count() + thoughts,
		CacheReadTokens:   v.Get("cachedContentTokenCount").Count(),
		ReasoningTokens:   thoughts,
		InputAudioTokens:  audio("promptTokensDetails"),
		OutputAudioTokens: audio("candidatesTokensDetails"),
	})
}
