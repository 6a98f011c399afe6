package viewer_test

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/memory"
	"github.com/mcpd-go/mcpd/viewer"
)

func ExampleHandler() {
	st := memory.New(nil)
	rec, err := mcpd.New(mcpd.Options{Project: "support"}, st)
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close()
	mux, password := http.NewServeMux(), "read it from a secret store"

	mux.Handle("/debug/mcpd/", viewer.Handler(st, &viewer.Options{
		Authorize: func(r *http.Request) bool {
			_, given, _ := r.BasicAuth()
			return password != "" && subtle.ConstantTimeCompare([]byte(given), []byte(password)) == 1
		},
		Challenge: `Basic realm="mcpd"`,
		Recorder:  rec,
	}))

	for _, given := range []string{"a guess", password} {
		r, w := httptest.NewRequest(http.MethodGet, "/debug/mcpd/api/traces", nil), httptest.NewRecorder()
		r.SetBasicAuth("", given)
		mux.ServeHTTP(w, r)
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 401 Sign in to see the mcpd viewer.
	// 200 {"items":[]}
}
