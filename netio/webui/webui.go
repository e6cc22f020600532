// Package webui serves the management console: static files, embedded in the binary, that talk to
// the HTTP API from the browser. It holds no state and knows nothing of the broker.
//
// Every URL in the files is relative, so the handler works under any path prefix, provided that
// the prefix is stripped and that the page's own URL ends in a slash.
package webui

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed static
var static embed.FS

// policy allows the console's own files and API, and nothing inline. Trusted Types with no policy
// make the browser refuse any string that a script would have it parse as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the console's page at "/" and its files beside it.
func Handler() http.Handler {
	files, _ := fs.Sub(static, "static") // Sub fails only for a malformed name.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
			return
		}
		name := strings.TrimPrefix(r.URL.Path, "/")
		if name == "" {
			name = "index.html"
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		// Browsers revalidate every file, so an upgrade never mixes old modules with new ones.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeFileFS(w, r, files, name)
	})
}
