// Package standin is a scripted model server on loopback, so that the examples
// and their tests run offline. It answers in the API that it is asked in: OpenAI
// Chat Completions or Responses, Anthropic Messages, Gemini or Bedrock Converse.
package standin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
)

// Reply is the answer to one request.
type Reply struct {
	Text          string
	Calls         []Call
	Input, Output int // tokens

	Status int           // 400 or above refuses the request, with Text as the reason
	Wait   time.Duration // before the first word
	Pace   time.Duration // between the events of a stream
	Break  bool          // a stream fails after its text
	Stall  bool          // a stream stops after its text, until the client leaves

	// Raw is sent as it is, in place of all the above.
	Raw         []byte
	ContentType string
}

// Call is a tool call, with its arguments as JSON.
type Call struct{ ID, Name, Args string }

// Start serves the replies in order, one for each request. Close it when done.
func Start(script ...Reply) *httptest.Server {
	var served atomic.Int64
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := int(served.Add(1))
		reply := Reply{Status: http.StatusBadRequest, Text: "the stand-in's script has ended"}
		if n <= len(script) {
			reply = script[n-1]
		}
		serve(w, r, turn{Reply: reply, id: fmt.Sprint("standin-", n)})
	}))
}

// turn is a reply together with what the request asked for.
type turn struct {
	Reply
	id, model string
	usage     bool // a Chat Completions stream is to end with its usage
}

func (t turn) words() []string {
	if t.Text == "" {
		return nil
	}
	return strings.SplitAfter(t.Text, " ")
}

// pick chooses by whether the model calls tools.
func (t turn) pick(tools, none string) string {
	if len(t.Calls) > 0 {
		return tools
	}
	return none
}

type (
	object = map[string]any
	event  struct {
		name string
		data any
	}
	// rendering is a turn in the words of one API.
	rendering struct {
		whole      any
		text, rest []event // a stream up to the end of its text, and after that
		failure    event
	}
)

func serve(w http.ResponseWriter, r *http.Request, t turn) {
	var req struct {
		Model   string
		Stream  bool
		Options struct {
			Usage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	body, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(body, &req); err != nil {
		t.Reply = Reply{Status: http.StatusBadRequest, Text: err.Error()}
	}
	t.model, t.usage = req.Model, req.Options.Usage

	w.Header().Set("Content-Type", "application/json")
	if t.Raw != nil {
		w.Header().Set("Content-Type", t.ContentType)
		_, _ = w.Write(t.Raw)
		return
	}
	if t.Status >= http.StatusBadRequest {
		w.Header().Set("Retry-After-Ms", "20")
		if t.Status == http.StatusTooManyRequests && strings.Contains(r.URL.Path, "converse") {
			w.Header().Set("X-Amzn-Errortype", "ThrottlingException")
		}
		w.WriteHeader(t.Status)
		_ = json.NewEncoder(w).Encode(object{"message": t.Text, "error": object{"message": t.Text}})
		return
	}

	var out rendering
	send, contentType := sendSSE, "text/event-stream"
	switch last := path.Base(r.URL.Path); {
	case last == "completions":
		out = chat(t)
	case last == "responses":
		out = responses(t)
	case last == "messages":
		out = messages(t)
	case strings.HasPrefix(last, "converse"):
		out, req.Stream = converse(t), last == "converse-stream"
		send, contentType = sendFrame, "application/vnd.amazon.eventstream"
	default:
		model, method, _ := strings.Cut(last, ":")
		t.model = model
		out, req.Stream = gemini(t), method == "streamGenerateContent"
	}

	time.Sleep(t.Wait)
	if !req.Stream {
		_ = json.NewEncoder(w).Encode(out.whole)
		return
	}
	w.Header().Set("Content-Type", contentType)
	switch {
	case t.Break:
		out.rest = []event{out.failure}
	case t.Stall:
		out.rest = nil
		defer func() { <-r.Context().Done() }()
	}
	for _, e := range append(out.text, out.rest...) {
		send(w, e)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(t.Pace)
	}
}

func encode(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}

// verbatim is an event's whole text.
type verbatim string

func sendSSE(w io.Writer, e event) {
	if text, ok := e.data.(verbatim); ok {
		fmt.Fprintf(w, "%s\n\n", text)
		return
	}
	if e.name != "" {
		fmt.Fprintf(w, "event: %s\n", e.name)
	}
	fmt.Fprintf(w, "data: %s\n\n", encode(e.data))
}

func sendFrame(w io.Writer, e event) {
	kind := "event"
	if strings.HasSuffix(e.name, "Exception") {
		kind = "exception"
	}
	m := eventstream.Message{Payload: encode(e.data)}
	m.Headers.Set(":message-type", eventstream.StringValue(kind))
	m.Headers.Set(":"+kind+"-type", eventstream.StringValue(e.name))
	m.Headers.Set(":content-type", eventstream.StringValue("application/json"))
	_ = eventstream.NewEncoder().Encode(w, m)
}

// Announce is [Start] for a program whose API key is not set. It tells the user so.
func Announce(out io.Writer, variable string, script ...Reply) *httptest.Server {
	fmt.Fprintf(out, "%s is not set, so a scripted stand-in on loopback plays the model.\n\n", variable)
	return Start(script...)
}
