package viewer

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/mcpd-go/mcpd/internal/term"
)

//go:embed assets templates
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formatters()).ParseFS(files, "templates/*.html"))
})

// A frame is what every page has around it.
type frame struct {
	Title string
	// Section is the entry of the menu to which the page belongs.
	Section string
	Root    string
	// Carried is the query that the menu takes along to the other sections.
	Carried url.Values
}

func (x *exchange) frame(title, section string) frame {
	return frame{Title: title, Section: section, Root: x.root()}
}

// Link returns the address of a page, with parameters in pairs.
func (f frame) Link(page string, pairs ...string) string { return link(f.Root+page, nil, pairs...) }

// Menu returns the address of a section.
func (f frame) Menu(page string) string { return link(f.Root+page, f.Carried) }

// link returns an address with a query, changed by pairs of names and values. An
// empty value removes its parameter.
func link(page string, query url.Values, pairs ...string) string {
	changed := url.Values{}
	for name, values := range query {
		for _, value := range values {
			if value != "" {
				changed.Add(name, value)
			}
		}
	}
	for i := 0; i+1 < len(pairs); i += 2 {
		if changed.Del(pairs[i]); pairs[i+1] != "" {
			changed.Set(pairs[i], pairs[i+1])
		}
	}
	if len(changed) == 0 {
		return page
	}
	return page + "?" + changed.Encode()
}

func (x *exchange) render(status int, name string, data any) error {
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, name, data); err != nil {
		return err
	}
	x.send(status, "text/html; charset=utf-8", page.Bytes())
	return nil
}

// json answers in a form that is safe to print, as curl does.
func (x *exchange) json(status int, v any) error {
	var data bytes.Buffer
	err := term.JSON(&data, v)
	if err == nil {
		x.send(status, "application/json", data.Bytes())
	}
	return err
}

// reply answers with the result of a read, unless that failed.
func (x *exchange) reply(v any, err error) error {
	if err != nil {
		return err
	}
	return x.json(http.StatusOK, v)
}

func (x *exchange) send(status int, contentType string, body []byte) {
	x.w.Header().Set("Content-Type", contentType)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // the client has gone
}

func (*handler) asset(x *exchange) error {
	data, err := files.ReadFile("assets/" + x.args[0])
	if err != nil {
		return statusError{http.StatusNotFound, "there is no such asset"}
	}
	x.w.Header().Set("Cache-Control", "private, no-cache")
	x.w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(data)))
	http.ServeContent(x.w, x.Request, x.args[0], time.Time{}, bytes.NewReader(data))
	return nil
}
