package webui

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func serve(method, path, etag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(response, request)
	return response
}

func TestFilesComeWithTheirTypeAndAStrictPolicy(t *testing.T) {
	for path, want := range map[string]string{
		"/":             "text/html",
		"/app.js":       "text/javascript",
		"/css/base.css": "text/css",
		"/icon.svg":     "image/svg+xml",
	} {
		header := serve(http.MethodGet, path, "").Header()
		if got := header.Get("Content-Type"); !strings.HasPrefix(got, want) {
			t.Errorf("%s has the type %q, want %s", path, got, want)
		}
		if got := header.Get("Content-Security-Policy"); !strings.Contains(got, "default-src 'none'") || strings.Contains(got, "unsafe") {
			t.Errorf("%s has the policy %q", path, got)
		}
	}
}

func TestOnlyFilesAreServedAndOnlyWhenChanged(t *testing.T) {
	etag := serve(http.MethodGet, "/app.js", "").Header().Get("ETag")
	for _, c := range []struct {
		method, path string
		want         int
	}{
		{http.MethodGet, "/app.js", http.StatusNotModified},
		{http.MethodGet, "/core/api.js", http.StatusOK},
		{http.MethodGet, "/core/", http.StatusNotFound},
		{http.MethodGet, "/core", http.StatusNotFound},
		{http.MethodGet, "/../webui.go", http.StatusNotFound},
		{http.MethodPost, "/", http.StatusMethodNotAllowed},
	} {
		if got := serve(c.method, c.path, etag).Code; got != c.want {
			t.Errorf("%s %s: status %d, want %d", c.method, c.path, got, c.want)
		}
	}
}
