package standin

import "encoding/json"

// Overloaded is the message with which a stream breaks.
const Overloaded = "the model is overloaded"

func chat(t turn) (out rendering) {
	usage := object{"prompt_tokens": t.Input, "completion_tokens": t.Output, "total_tokens": t.Input + t.Output}
	finish := t.pick("tool_calls", "stop")
	chunk := func(delta object, finish any) event {
		return event{data: object{"id": t.id, "model": t.model, "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}}}
	}
	out.text = []event{chunk(object{"role": "assistant"}, nil)}
	for _, word := range t.words() {
		out.text = append(out.text, chunk(object{"content": word}, nil))
	}
	var calls []object
	for i, c := range t.Calls {
		call := object{"index": i, "id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": c.Args}}
		calls = append(calls, call)
		out.rest = append(out.rest, chunk(object{"tool_calls": []object{call}}, nil))
	}
	out.rest = append(out.rest, chunk(object{}, finish))
	if t.usage {
		out.rest = append(out.rest, event{data: object{"id": t.id, "model": t.model, "choices": []object{}, "usage": usage}})
	}
	out.rest = append(out.rest, event{data: verbatim("data: [DONE]")})
	out.failure = event{data: object{"error": object{"type": "server_error", "message": Overloaded}}}
	out.whole = object{"id": t.id, "model": t.model, "usage": usage, "choices": []object{{
		"finish_reason": finish, "message": object{"role": "assistant", "content": t.Text, "tool_calls": calls},
	}}}
	return out
}

// typed is an event whose name is repeated in its data.
func typed(name string, data object) event {
	data["type"] = name
	return event{name, data}
}

func responses(t turn) (out rendering) {
	out.text = []event{typed("response.created", object{"response": object{"id": t.id, "model": t.model, "status": "in_progress"}})}
	for _, word := range t.words() {
		out.text = append(out.text, typed("response.output_text.delta", object{"delta": word}))
	}
	items := []object{{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": t.Text}}}}
	for _, c := range t.Calls {
		items = append(items, object{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": c.Args})
	}
	out.whole = object{
		"id": t.id, "model": t.model, "status": "completed", "output": items,
		"usage": object{"input_tokens": t.Input, "output_tokens": t.Output},
	}
	out.rest = []event{typed("response.completed", object{"response": out.whole})}
	out.failure = typed("error", object{"error": object{"code": "server_error", "message": Overloaded}})
	return out
}

func messages(t turn) (out rendering) {
	stop := t.pick("tool_use", "end_turn")
	message := func(content []object, stop any, output int) object {
		return object{
			"id": t.id, "type": "message", "role": "assistant", "model": t.model, "content": content, "stop_reason": stop,
			"usage": object{"input_tokens": t.Input, "output_tokens": output},
		}
	}
	out.text = []event{
		typed("message_start", object{"message": message([]object{}, nil, 1)}),
		typed("content_block_start", object{"index": 0, "content_block": object{"type": "text", "text": ""}}),
	}
	for _, word := range t.words() {
		out.text = append(out.text, typed("content_block_delta", object{"index": 0, "delta": object{"type": "text_delta", "text": word}}))
	}
	out.rest = []event{typed("content_block_stop", object{"index": 0})}
	content := []object{{"type": "text", "text": t.Text}}
	for i, c := range t.Calls {
		content = append(content, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": json.RawMessage(c.Args)})
		out.rest = append(out.rest,
			typed("content_block_start", object{"index": i + 1, "content_block": object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}}),
			typed("content_block_delta", object{"index": i + 1, "delta": object{"type": "input_json_delta", "partial_json": c.Args}}),
			typed("content_block_stop", object{"index": i + 1}))
	}
	out.rest = append(out.rest,
		typed("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": t.Output}}),
		typed("message_stop", object{}))
	out.failure = typed("error", object{"error": object{"type": "overloaded_error", "message": Overloaded}})
	out.whole = message(content, stop, t.Output)
	return out
}

func gemini(t turn) (out rendering) {
	chunk := func(parts []object, last bool) object {
		candidate := object{"content": object{"role": "model", "parts": parts}}
		o := object{"responseId": t.id, "modelVersion": t.model, "candidates": []object{candidate}}
		if last {
			candidate["finishReason"] = "STOP"
			o["usageMetadata"] = object{"promptTokenCount": t.Input, "candidatesTokenCount": t.Output}
		}
		return o
	}
	for _, word := range t.words() {
		out.text = append(out.text, event{data: chunk([]object{{"text": word}}, false)})
	}
	var parts []object
	for _, c := range t.Calls {
		parts = append(parts, object{"functionCall": object{"id": c.ID, "name": c.Name, "args": json.RawMessage(c.Args)}})
	}
	out.rest = []event{{data: chunk(parts, true)}}
	out.failure = event{data: verbatim(encode(object{"error": object{"code": 503, "status": "UNAVAILABLE", "message": Overloaded}}))}
	if t.Text != "" {
		parts = append([]object{{"text": t.Text}}, parts...)
	}
	out.whole = chunk(parts, true)
	return out
}

func converse(t turn) (out rendering) {
	stop := t.pick("tool_use", "end_turn")
	usage := object{"inputTokens": t.Input, "outputTokens": t.Output, "totalTokens": t.Input + t.Output}
	out.text = []event{{"messageStart", object{"role": "assistant"}}}
	for _, word := range t.words() {
		out.text = append(out.text, event{"contentBlockDelta", object{"contentBlockIndex": 0, "delta": object{"text": word}}})
	}
	content := []object{{"text": t.Text}}
	for i, c := range t.Calls {
		content = append(content, object{"toolUse": object{"toolUseId": c.ID, "name": c.Name, "input": json.RawMessage(c.Args)}})
		out.rest = append(out.rest,
			event{"contentBlockStart", object{"contentBlockIndex": i + 1, "start": object{"toolUse": object{"toolUseId": c.ID, "name": c.Name}}}},
			event{"contentBlockDelta", object{"contentBlockIndex": i + 1, "delta": object{"toolUse": object{"input": c.Args}}}})
	}
	out.rest = append(out.rest, event{"messageStop", object{"stopReason": stop}}, event{"metadata", object{"usage": usage}})
	out.failure = event{"modelStreamErrorException", object{"message": Overloaded}}
	out.whole = object{"output": object{"message": object{"role": "assistant", "content": content}}, "stopReason": stop, "usage": usage}
	return out
}
