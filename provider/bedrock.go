package provider

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

var (
	// converseAPI is Bedrock's Converse.
	converseAPI = api{name: "bedrock.converse", provider: "bedrock", request: converseRequest, event: converseEvent}
	// invokeAPI is Bedrock's InvokeModel for makers other than Anthropic. Each has
	// a format of its own, but Bedrock adds the usage to all of them.
	invokeAPI = api{name: "bedrock.invoke", provider: "bedrock", request: invokeRequest, event: invokeEvent}
)

func converseRequest(p *prompt, body tape.Value) {
	p.expect(body.Get("messages"))
	p.say(mcpd.RoleSystem, body.Get("system"), conversePart)
	for m := range body.Get("messages").Items() {
		for block := range m.Get("content").Items() {
			if result := block.Get("toolResult"); result.Exists() {
				p.toolResult(result.Str("toolUseId"), "", result.Get("content"), conversePart)
			} else {
				p.add(conversePart(block))
			}
		}
		p.message(m.Str("role"), "")
	}
	config := body.Get("toolConfig")
	for tool := range config.Get("tools").Items() {
		if spec := tool.Get("toolSpec"); spec.Exists() {
			p.function(spec, spec.Get("inputSchema").Get("json"))
		} else if system := tool.Get("systemTool"); system.Exists() {
			p.builtin("system_tool", system.Str("name"))
		}
	}
	p.settings(body, body.Get("inferenceConfig"), body.Get("additionalModelRequestFields"), config)
}

// conversePart reads a block, or a delta of text or reasoning.
func conversePart(block tape.Value) mcpd.Part {
	for key, v := range block.Fields() {
		switch key {
		case "text":
			return textPart(v.Text())
		case "guardContent":
			return textPart(v.Get("text").Str("text"))
		case "citationsContent":
			return textPart(joinText(v.Get("content"), ""))
		case "reasoningContent":
			return reasoningPart(v.Get("reasoningText").Or(v).Str("text"))
		case "toolUse":
			t := mcpd.PartToolCall
			if v.Str("type") == "server_tool_use" {
				t = partServerToolCall
			}
			return callPart(t, v.Str("toolUseId"), v.Str("name"), v.Get("input"))
		case "image", "video", "audio", "document":
			mimeType := strings.Replace(key, "document", "application", 1) + "/" + v.Str("format")
			switch source := v.Get("source"); {
			case source.Get("bytes").Exists():
				return inlinePart(mimeType, source.Str("bytes"))
			case source.Get("text").Exists():
				return textPart(source.Str("text"))
			default:
				return linkPart(mimeType, source.Get("s3Location").Str("uri"))
			}
		}
	}
	return mcpd.Part{}
}

func converseEvent(r *reply, name string, v tape.Value) bool {
	index := v.Get("contentBlockIndex").Count()
	switch name {
	case "contentBlockDelta":
		delta := v.Get("delta")
		if use := delta.Get("toolUse"); use.Exists() {
			r.arguments(index, use.Str("input"))
		} else if result := delta.Get("toolResult"); result.Exists() {
			r.endTool(r.result.id, result.Raw(), r.result.failure)
		} else {
			r.add(0, conversePart(delta))
		}
	case "contentBlockStart":
		switch part := conversePart(v.Get("start")); part.Type {
		case mcpd.PartToolCall:
			r.toolCall(0, index, part.ID, part.Name, "")
		case partServerToolCall:
			r.startTool(index, part.ID, part.Name, "")
		default:
			r.result = converseResult(v.Get("start").Get("toolResult"))
		}
	case "messageStop":
		r.finish(v.Get("stopReason"))
	case "metadata":
		converseUsage(r, v)
		r.final = true
	case "messageStart", "contentBlockStop":
	default:
		for block := range v.Get("output").Get("message").Get("content").Items() {
			if result := block.Get("toolResult"); result.Exists() {
				head := converseResult(result)
				r.endTool(head.id, result.Get("content").Raw(), head.failure)
			} else {
				r.add(0, conversePart(block))
			}
		}
		r.finish(v.Get("stopReason"))
		converseUsage(r, v)
		return v.Get("output").IsObject()
	}
	return true
}

// A resultHead is what Converse says of a tool's result before its content.
type resultHead struct{ id, failure string }

func converseResult(v tape.Value) resultHead {
	return resultHead{v.Str("toolUseId"), strings.TrimPrefix(v.Str("status"), "success")}
}

func converseUsage(r *reply, v tape.Value) {
	set(&r.tier, v.Get("serviceTier").Get("type"))
	set(&r.model, v.Get("trace").Get("promptRouter").Get("invokedModelId"))
	r.approximate = v.Get("performanceConfig").Str("latency") == "optimized" // costs more than the list price
	usage := v.Get("usage")
	if !usage.Get("inputTokens").Exists() {
		return
	}
	u := bedrockCounts(func(name string) int64 { return usage.Get(name).Count() },
		"inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
	for detail := range usage.Get("cacheDetails").Items() {
		if detail.Str("ttl") == "1h" {
			u.CacheWrite1hTokens = detail.Get("inputTokens").Count()
		}
	}
	r.setUsage(u)
}

// bedrockCounts reads usage under any of Bedrock's three sets of names. Its input
// leaves out the cache, and ours does not.
func bedrockCounts(count func(string) int64, input, output, read, write string) mcpd.Usage {
	u := mcpd.Usage{OutputTokens: count(output), CacheReadTokens: count(read), CacheWriteTokens: count(write)}
	u.InputTokens = count(input) + u.CacheReadTokens + u.CacheWriteTokens
	return u
}

// bedrockHeaders reads what Bedrock says in headers. The body may say it again.
func bedrockHeaders(r *reply, h http.Header) {
	const prefix = "X-Amzn-Bedrock-"
	r.id, r.tier = h.Get("X-Amzn-Requestid"), h.Get(prefix+"Service-Tier")
	if h.Get(prefix+"Input-Token-Count") == "" {
		return
	}
	r.setUsage(bedrockCounts(func(name string) int64 {
		n, _ := strconv.ParseUint(h.Get(prefix+name+"-Token-Count"), 10, 32)
		return int64(n)
	}, "Input", "Output", "Cache-Read-Input", "Cache-Write-Input"))
}

func invokeRequest(p *prompt, body tape.Value) {
	chatRequest(p, body)
	p.say(mcpd.RoleUser, body.Get("inputText"), typedPart)
	p.settings(body.Get("inferenceConfig"))
}

func invokeEvent(r *reply, name string, v tape.Value) bool {
	if !chatEvent(r, name, v) || v.Get("output").IsObject() {
		// Nova's events are those of Converse, each under its name.
		for kind, event := range v.Fields() {
			if strings.HasPrefix(kind, "contentBlock") || kind == "messageStop" {
				converseEvent(r, kind, event)
			}
		}
		for block := range v.Get("output").Get("message").Get("content").Items() {
			r.add(0, conversePart(block))
		}
		for result := range v.Get("results").Or(v.Get("outputs")).Or(v).Items() {
			r.text(0, mcpd.PartText, cmp.Or(result.Str("generation"), result.Str("outputText"), result.Str("text")))
			r.finish(result.Get("stop_reason").Or(result.Get("stopReason")).Or(result.Get("completionReason")))
		}
	}
	if metrics := v.Get("amazon-bedrock-invocationMetrics"); metrics.Exists() {
		r.setUsage(bedrockCounts(func(name string) int64 { return metrics.Get(name + "TokenCount").Count() },
			"input", "output", "cacheReadInput", "cacheWriteInput"))
		r.final = true
	}
	return true
}
