package vocab

import "github.com/mcpd-go/mcpd"

// sentry states an answer's text and its tool calls apart.
func sentry() vocabulary {
	const keyText, keyCalls = "gen_ai.response.text", "gen_ai.response.tool_calls"
	return vocabulary{amend: func(r *reading) {
		var parts []mcpd.Part
		if answer := r.takeKey(keyText); answer != "" {
			if r.answer = readMessages(parseOrText(answer), mcpd.RoleAssistant); len(r.answer) > 1 {
				return
			} else if len(r.answer) == 1 {
				parts = r.answer[0].Parts
			} else {
				parts = []mcpd.Part{{Type: mcpd.PartText, Content: answer}}
			}
		}
		// Others have the names of the tools under this key, or their number.
		if calls := parse(r.text(keyCalls)); calls.IsArray() && calls.Head().IsObject() {
			r.takeKey(keyCalls)
			parts = appendCalls(parts, calls)
		}
		if parts != nil {
			r.answer = []mcpd.Message{{Role: mcpd.RoleAssistant, Parts: parts}}
		}
	}}
}
