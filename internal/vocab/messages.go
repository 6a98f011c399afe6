package vocab

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// maxWrapping bounds how deep a message is looked for inside other values.
const maxWrapping = 6

// appendMessages reads one message or an array of them, in the form of the GenAI
// conventions, OpenAI, Anthropic, Gemini, Bedrock, LangChain, Vercel or Genkit.
// What names no role gets the given one; with none given it is no message.
func appendMessages(dst []mcpd.Message, v tape.Value, role string, depth int) (_ []mcpd.Message, ok bool) {
	switch {
	case depth > maxWrapping:
		return dst, false
	case isList(v):
		dst = slices.Grow(dst, v.Len())
		for item := range v.Items() {
			if dst, ok = appendMessages(dst, item, role, depth+1); !ok {
				break
			}
		}
		return dst, ok
	case v.IsString() && role != "":
		return append(dst, mcpd.TextMessage(role, v.Text())), true
	case v.IsObject():
		m, ok := readMessage(v, role, depth)
		return append(dst, m), ok
	}
	return dst, false
}

func readMessages(v tape.Value, role string) []mcpd.Message {
	if messages, ok := appendMessages(nil, v, role, 0); ok {
		return messages
	}
	return nil
}

func readMessage(v tape.Value, role string, depth int) (m mcpd.Message, ok bool) {
	var content, calls, inner, class tape.Value
	var typ, id, callID, reasoning string
	for key, value := range v.Fields() {
		switch key {
		case "role":
			m.Role = value.Text()
		case "parts", "content":
			if ok = true; !content.Exists() || content.Raw() == `""` {
				content = value
			}
		case "text", "refusal":
			if !content.Exists() && value.IsString() {
				content, ok = value, true
			}
		case "tool_calls", "toolCalls", "function_call":
			if value.IsObject() || value.IsArray() {
				calls, ok = value, true
			}
		case "reasoning_content", "reasoning":
			reasoning = value.Text()
		case "name":
			m.Name = value.Text()
		case "tool_call_id":
			callID = value.Text()
		case "id":
			id, class = value.Text(), value
		case "type":
			typ = value.Text()
		case "event.name":
			role = cmp.Or(eventRole(value.Text()), role)
		case "message", "kwargs", "data":
			inner = value
		}
	}
	if inner.IsObject() && depth < maxWrapping {
		// LangChain's id is the path of a class, such as HumanMessage.
		for name := range items(class) {
			if name, ok := strings.CutSuffix(strings.TrimSuffix(name.Text(), "Chunk"), "Message"); ok {
				typ = name
			}
		}
		if m, ok := readMessage(inner, cmp.Or(standardRole(typ), role), depth+1); ok {
			return m, true
		}
	}
	if m.Role == "" && typ != "" && standardRole(typ) == "" && typ != "message" {
		return partMessage(v, typ, role)
	}
	m.Role = cmp.Or(standardRole(m.Role), m.Role, standardRole(typ), role)
	if reasoning != "" {
		m.Parts = append(m.Parts, mcpd.Part{Type: mcpd.PartReasoning, Content: reasoning})
	}
	m.Parts = appendCalls(appendParts(m.Parts, content), calls)
	if m.Role == mcpd.RoleTool || callID != "" {
		asToolResult(&m, cmp.Or(callID, id), content)
	}
	return m, ok && m.Role != ""
}

// partMessage reads a part that stands in place of a message, as the items of
// OpenAI's Responses API and the parts of system instructions do.
func partMessage(v tape.Value, typ, role string) (mcpd.Message, bool) {
	part := readPart(v, "", 0)
	switch typ {
	case "function_call", "reasoning":
		role = mcpd.RoleAssistant
	case "function_call_output":
		role = mcpd.RoleTool
	}
	return mcpd.Message{Role: role, Parts: []mcpd.Part{part}}, role != ""
}

// asToolResult makes the content of a tool's message its result, unless it holds a
// result or a call.
func asToolResult(m *mcpd.Message, id string, content tape.Value) {
	for i := range m.Parts {
		if m.Parts[i].Type == mcpd.PartToolResult || m.Parts[i].Type == mcpd.PartToolCall {
			return
		}
	}
	m.Parts, m.Name = []mcpd.Part{{Type: mcpd.PartToolResult, ID: id, Name: m.Name, Response: raw(content)}}, ""
}

// standardRole returns our word for a role, or nothing.
func standardRole(role string) string {
	switch strings.ToLower(role) {
	case "user", "human":
		return mcpd.RoleUser
	case "assistant", "model", "ai", "aimessagechunk":
		return mcpd.RoleAssistant
	case "system":
		return mcpd.RoleSystem
	case "tool", "function":
		return mcpd.RoleTool
	}
	return ""
}

func appendParts(parts []mcpd.Part, content tape.Value) []mcpd.Part {
	if !content.Exists() || content.IsString() && len(content.Raw()) <= len(`""`) && content.Text() == "" {
		return parts
	}
	for item := range items(content) {
		parts = append(parts, readPart(item, "", 0))
	}
	return parts
}

// appendCalls adds tool calls, but not those that the content has stated already.
func appendCalls(parts []mcpd.Part, calls tape.Value) []mcpd.Part {
	if !calls.Exists() {
		return parts
	}
	for i := range parts {
		if parts[i].Type == mcpd.PartToolCall {
			return parts
		}
	}
	for call := range items(calls) {
		parts = append(parts, readPart(call, mcpd.PartToolCall, 0))
	}
	return parts
}

// readPart reads a part of the given type, or of whichever type it names. A part
// of an unknown type keeps its JSON as its content.
func readPart(v tape.Value, as mcpd.PartType, depth int) (p mcpd.Part) {
	if !v.IsObject() || depth > maxWrapping {
		return mcpd.Part{Type: mcpd.PartText, Content: asText(v)}
	}
	var content, arguments, response, media tape.Value
	var typ string
	for key, value := range v.Fields() {
		if !value.Exists() {
			continue
		}
		switch key {
		case "type":
			typ = value.Text()
		case "content", "text":
			content = value
		case "thinking", "reasoning", "summary":
			content, as = value, mcpd.PartReasoning
		case "thought":
			if scalar(value).Bool() {
				as = mcpd.PartReasoning
			}
		case "id", "ref":
			p.ID = cmp.Or(p.ID, value.Text())
		case "call_id", "toolCallId", "tool_call_id", "tool_use_id", "toolUseId":
			p.ID = value.Text()
		case "name", "toolName":
			p.Name = value.Text()
		case "arguments", "args", "input":
			arguments = value
		case "response", "result", "output":
			response = value
		case "function":
			p.Name, arguments = value.Str("name"), value.Get("arguments")
		case "toolRequest", "toolUse", "functionCall", "function_call":
			return readPart(value, mcpd.PartToolCall, depth+1)
		case "toolResponse", "toolResult", "functionResponse", "function_response":
			return readPart(value, mcpd.PartToolResult, depth+1)
		case "uri", "url", "data", "image", "image_url", "source", "media", "file", "input_audio", "inlineData", "inline_data", "fileData", "file_data":
			media = value
		}
	}
	switch p.Type = cmp.Or(as, partType(typ)); {
	case p.Type == mcpd.PartToolCall:
		if p.Arguments = mcpd.RawJSON(arguments.Raw()); arguments.IsString() {
			p.Arguments = mcpd.RawJSON(arguments.Text())
		}
	case p.Type == mcpd.PartToolResult:
		p.Response = mcpd.RawJSON(cmp.Or(response.Raw(), content.Raw()))
	case typ == string(mcpd.PartBlob):
		return readMedia(v, content)
	case media.Exists() && !content.Exists():
		return readMedia(v, media)
	case p.Type != "" && content.IsString():
		p = mcpd.Part{Type: p.Type, Content: content.Text()}
	default:
		p = mcpd.Part{Type: cmp.Or(p.Type, mcpd.PartType(typ)), Content: v.Raw()}
	}
	return p
}

func partType(name string) mcpd.PartType {
	switch name {
	case "", "text", "input_text", "output_text":
		return mcpd.PartText
	case "reasoning", "thinking":
		return mcpd.PartReasoning
	case "tool_call", "tool-call", "tool_use", "toolUse", "function_call":
		return mcpd.PartToolCall
	case "tool_call_response", "tool-result", "tool_result", "toolResult", "function_call_output":
		return mcpd.PartToolResult
	}
	return ""
}

// readMedia returns a URI or a blob. The pipeline makes a reference of a blob's bytes.
func readMedia(part, media tape.Value) mcpd.Part {
	mimeKeys := []string{"mime_type", "mimeType", "media_type", "mediaType", "contentType"}
	mimeType := cmp.Or(first(part, mimeKeys...).Text(), first(media, mimeKeys...).Text())
	if media.IsObject() {
		media = first(media, "url", "uri", "fileUri", "file_uri", "data", "file_data", "source.bytes")
	}
	data := media.Text()
	switch {
	case strings.Contains(data, ":"): // which base64 never does
		return mcpd.Part{Type: mcpd.PartURI, MIMEType: mimeType, URI: data}
	case data == "" && part.Str("type") != string(mcpd.PartBlob):
		return mcpd.Part{Type: mcpd.PartType(cmp.Or(part.Str("type"), "file")), Content: part.Raw()}
	}
	return mcpd.Part{Type: mcpd.PartBlob, MIMEType: mimeType, Content: data, Size: scalar(part.Get("size")).Int(), Digest: part.Str("digest")}
}

// readTools reads tool definitions: objects, the same as strings, or only names.
func readTools(v tape.Value) (tools []mcpd.Tool) {
	if !v.IsArray() {
		return nil
	}
	for item := range items(v) {
		if item.IsString() {
			item = parseOrText(item.Text())
		}
		if declared := first(item, "functionDeclarations", "function_declarations"); declared.IsArray() {
			for function := range items(declared) {
				tools = append(tools, readTool(function))
			}
		} else {
			tools = append(tools, readTool(item))
		}
	}
	return tools
}

func readTool(v tape.Value) (t mcpd.Tool) {
	if !v.IsObject() {
		return mcpd.Tool{Name: asText(v)}
	}
	t.Type = v.Str("type")
	if function := first(v, "function", "toolSpec"); function.IsObject() {
		v = function
	}
	for key, value := range v.Fields() {
		switch key {
		case "name":
			t.Name = value.Text()
		case "description":
			t.Description = value.Text()
		case "parameters", "input_schema", "inputSchema", "parameters_json_schema":
			t.Parameters = mcpd.RawJSON(value.Raw())
		}
	}
	return t
}
