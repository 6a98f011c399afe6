package browsertest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/bolt"
	"github.com/mcpd-go/mcpd/viewer"
)

// patience is how long a condition may take on a loaded machine.
const patience = 3 * time.Minute

var stopBrowser = func() {}

// browser is shared, and each test has a tab of its own in it.
var browser = sync.OnceValues(func() (context.Context, error) {
	var path string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if found, err := exec.LookPath(name); err == nil {
			path = found
		}
	}
	if path == "" {
		return nil, fmt.Errorf("chromium: %w", exec.ErrNotFound)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1366, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WSURLReadTimeout(patience))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	stopBrowser = func() { stop(); stopAllocator() }
	return ctx, chromedp.Do(ctx)
})

func TestMain(m *testing.M) {
	defer func() { stopBrowser() }()
	m.Run()
}

// A tab shows a viewer of its own, which is mounted under a prefix.
type tab struct {
	testing.TB
	ctx   context.Context
	base  string
	store store.Store
	rec   *mcpd.Recorder

	mu sync.Mutex
	// tolerated is a pattern for the complaints that the test provokes.
	tolerated string
}

// newTab fails the test if a page logs anything, breaks its policy or asks for
// something outside the viewer.
func newTab(t testing.TB) *tab {
	parent, err := browser()
	if parent == nil && os.Getenv("CI") == "" {
		t.Skip("this test needs chromium on PATH")
	}
	require.NoError(t, err)

	st, err := bolt.Open(filepath.Join(t.TempDir(), "traces.db"), &bolt.Options{Timeout: patience})
	require.NoError(t, err)
	rec, err := mcpd.New(mcpd.Options{Project: "shop", WriteTimeout: patience}, st)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/debug/mcpd/", viewer.Handler(st, &viewer.Options{Authorize: func(*http.Request) bool { return true }, Recorder: rec}))
	server := httptest.NewServer(mux)
	b := &tab{TB: t, base: server.URL + "/debug/mcpd/", store: st, rec: rec}

	var complaints []string
	complain := func(about string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.tolerated == "" || !regexp.MustCompile(b.tolerated).MatchString(about) {
			complaints = append(complaints, about)
		}
	}
	ctx, closeTab := chromedp.NewContext(parent, chromedp.WithNewWindow(true), chromedp.WithListener(func(event any) {
		// The browser draws its own controls from data: addresses.
		if e, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(e.Request.URL, b.base) && !strings.HasPrefix(e.Request.URL, "data:") {
			complain("request for " + e.Request.URL)
		}
	}))
	b.ctx = ctx
	var listening sync.WaitGroup
	console := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			complain(message.String())
		}
	})
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
		server.Close()
		assert.NoError(t, rec.Close())
		assert.NoError(t, st.Close())
		b.mu.Lock()
		defer b.mu.Unlock()
		assert.Empty(t, complaints)
	})
	// Several tabs are typed into at once.
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	return b
}

func (b *tab) tolerate(pattern string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tolerated = pattern
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b, chromedp.Do(ctx, actions...))
}

func (b *tab) open(address string) {
	b.Helper()
	b.do(chromedp.Navigate(b.base + address))
}

func (b *tab) flush() {
	b.Helper()
	require.NoError(b, b.rec.Flush(b.Context()))
}

// await evaluates JavaScript in a loaded page until the result is good. It goes
// on through errors, which a page that is being left gives.
func await[T any](b *tab, expression string, good func(T) bool) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	var last string
	for ctx.Err() == nil {
		v, err := chromedp.Run(ctx, chromedp.Evaluate[T](`if (document.readyState !== "complete") throw "loading"; `+expression))
		if err == nil && good(v) {
			return v
		} else if ctx.Err() == nil {
			last = fmt.Sprint(v, " ", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
	b.Fatalf("gave up on %s\nlast: %.1000s", expression, last)
	panic("unreachable")
}

func (b *tab) until(condition string) {
	b.Helper()
	await(b, "Boolean("+condition+")", func(ok bool) bool { return ok })
}

// see waits until what matches a selector shows a text, and returns all it shows.
func (b *tab) see(selector, text string) string {
	b.Helper()
	shown := fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join("\n")`, selector)
	return await(b, shown, func(all string) bool { return strings.Contains(all, text) })
}

func (b *tab) count(selector string, n int) {
	b.Helper()
	await(b, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector), func(got int) bool { return got == n })
}

// locate returns the middle of an element, once it is there and nothing covers it.
func (b *tab) locate(selector string) (x, y float64) {
	b.Helper()
	at := await(b, fmt.Sprintf(`{
		const e = document.querySelector(%q);
		e.scrollIntoView({block: "nearest"});
		const r = e.getBoundingClientRect(), at = [r.x + r.width / 2, r.y + r.height / 2];
		e.contains(document.elementFromPoint(...at)) ? at : [];
	}`, selector), func(at []float64) bool { return len(at) == 2 })
	return at[0], at[1]
}

func (b *tab) click(selector string) {
	b.Helper()
	b.do(chromedp.MouseClickXY(b.locate(selector)))
}

func (b *tab) press(keys string) {
	b.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// search types into the page's search box. Unlike a keyboard, chromedp also types
// the slash that the page has claimed.
func (b *tab) search(text string) {
	b.Helper()
	b.press("/" + kb.Backspace + text)
}
