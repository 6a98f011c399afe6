package provider

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// A prompt is what a request asks, in no API's terms.
type prompt struct {
	messages   []mcpd.Message
	parts      []mcpd.Part // of all the messages, and then of the one being read
	taken      int         // how many of them are in messages
	tools      []mcpd.Tool
	parameters mcpd.Attrs
}

// A partReader turns one block of an API's content into a part.
type partReader func(tape.Value) mcpd.Part

func (p *prompt) add(part mcpd.Part) {
	if part != (mcpd.Part{}) && part != (mcpd.Part{Type: mcpd.PartText}) {
		p.parts = append(p.parts, part)
	}
}

// content adds one block or a list of them.
func (p *prompt) content(blocks tape.Value, read partReader) {
	for block := range blocks.Items() {
		p.add(read(block))
	}
}

// toolResult adds what a tool returned. Media in it become parts of their own, so
// that they are kept as references.
func (p *prompt) toolResult(id, name string, content tape.Value, read partReader) {
	at := len(p.parts)
	p.add(mcpd.Part{Type: mcpd.PartToolResult, ID: id, Name: name})
	var values []string
	for block := range content.Items() {
		if value := block.Get("text").Or(block.Get("json")); value.Exists() || !block.IsObject() {
			values = append(values, value.Or(block).Raw())
		} else if part := read(block); part.Type == mcpd.PartBlob || part.Type == mcpd.PartURI {
			p.add(part)
		} else {
			values = append(values, block.Raw())
		}
	}
	response := strings.Join(values, ",")
	if len(values) > 1 {
		response = "[" + response + "]"
	}
	p.parts[at].Response = mcpd.RawJSON(response)
}

// message makes a message of the parts added since the last one, if there are any.
func (p *prompt) message(role, name string) {
	parts := slices.Clip(p.parts[p.taken:])
	if len(parts) == 0 {
		return
	}
	switch {
	case role == "model":
		role = mcpd.RoleAssistant
	case role == "developer":
		role = mcpd.RoleSystem
	case parts[0].Type == mcpd.PartToolResult && !slices.ContainsFunc(parts, func(p mcpd.Part) bool { return p.Type == mcpd.PartText }):
		role = mcpd.RoleTool // most APIs put results in the user's mouth
	}
	p.messages = append(p.messages, mcpd.Message{Role: cmp.Or(role, mcpd.RoleUser), Name: name, Parts: parts})
	p.taken = len(p.parts)
}

// say adds a whole message.
func (p *prompt) say(role string, blocks tape.Value, read partReader) {
	p.content(blocks, read)
	p.message(role, "")
}

// expect makes room for a conversation.
func (p *prompt) expect(messages tape.Value) {
	n := messages.Len() + 1
	p.messages, p.parts = make([]mcpd.Message, 0, n), make([]mcpd.Part, 0, n+n/2)
}

// function adds a tool that the caller runs.
func (p *prompt) function(v, schema tape.Value) {
	p.tools = append(p.tools, mcpd.Tool{Type: "function", Name: v.Str("name"), Description: v.Str("description"), Parameters: raw(schema)})
}

// builtin adds a provider's own tool, without its settings: those of a remote MCP
// server hold its credentials.
func (p *prompt) builtin(kind, name string) {
	p.tools = append(p.tools, mcpd.Tool{Type: kind, Name: cmp.Or(name, kind)})
}

// settings adds the parameters among the members of some objects.
func (p *prompt) settings(objects ...tape.Value) {
	for _, object := range objects {
		for key, v := range object.Fields() {
			if name := parameterName(key); name != "" && v.Exists() && v.Raw() != `""` {
				p.parameters = append(p.parameters, mcpd.Attr{Key: strings.Clone(name), Value: scalar(v)})
			}
		}
	}
}

// parameterName gives a setting one name in all the APIs. Other members are left
// out, since they may hold content or credentials, and parameters are recorded
// even where payloads are not.
func parameterName(key string) string {
	switch key {
	case "temperature", "top_p", "top_k", "seed", "n", "frequency_penalty", "presence_penalty", "stream",
		"tool_choice", "parallel_tool_calls", "response_format", "reasoning", "reasoning_effort", "thinking",
		"verbosity", "service_tier", "speed", "logprobs", "top_logprobs", "modalities", "dimensions",
		"encoding_format", "previous_response_id", "background", "store", "truncation", "num_ctx", "effort":
		return key
	case "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens", "num_predict":
		return "max_tokens"
	case "stop", "stop_sequences", "stopSequences":
		return "stop"
	case "topP":
		return "top_p"
	case "topK":
		return "top_k"
	case "candidateCount", "candidate_count":
		return "n"
	case "frequencyPenalty":
		return "frequency_penalty"
	case "presencePenalty":
		return "presence_penalty"
	case "toolChoice", "functionCallingConfig", "function_calling_config":
		return "tool_choice"
	case "format", "responseMimeType", "response_mime_type":
		return "response_format"
	case "think", "thinkingConfig", "thinking_config":
		return "thinking"
	case "serviceTier":
		return "service_tier"
	case "responseModalities":
		return "modalities"
	case "outputDimensionality":
		return "dimensions"
	}
	return ""
}

func scalar(v tape.Value) any {
	f, isNumber := v.Float()
	switch text := v.Raw(); {
	case v.IsString():
		return strings.Clone(v.Text())
	case text == "true" || text == "false":
		return v.Bool()
	case isNumber && !strings.ContainsAny(text, ".eE") && -1<<53 <= f && f <= 1<<53:
		return int64(f)
	case isNumber && strings.ContainsAny(text, ".eE"):
		return f
	default:
		return mcpd.RawJSON(strings.Clone(text))
	}
}

// request returns the prompt, which was read from a body of the given size.
//
// Its strings are slices of that body. If they are the lesser part of it, as
// beside an image, they are copied so as not to keep it alive.
func (p *prompt) request(size int) mcpd.ModelRequest {
	for i := range p.parts {
		size -= 2 * (len(p.parts[i].Content) + len(p.parts[i].Arguments) + len(p.parts[i].Response))
	}
	for _, t := range p.tools {
		size -= 2 * (len(t.Description) + len(t.Parameters))
	}
	if size > 4096 {
		for i := range p.messages {
			m := &p.messages[i]
			clone(&m.Role, &m.Name)
			for j := range m.Parts {
				detach(&m.Parts[j])
			}
		}
		for i := range p.tools {
			t := &p.tools[i]
			clone(&t.Type, &t.Name, &t.Description, (*string)(&t.Parameters))
		}
	}
	return mcpd.ModelRequest{Messages: p.messages, Tools: p.tools, Parameters: p.parameters}
}

// detach frees a part from the body that it was read from.
func detach(p *mcpd.Part) {
	clone((*string)(&p.Type), &p.Content, &p.ID, &p.Name, (*string)(&p.Arguments), (*string)(&p.Response), &p.MIMEType, &p.URI)
}

func clone(fields ...*string) {
	for _, s := range fields {
		*s = strings.Clone(*s)
	}
}
