package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/webui"
)

// A route is one method on one path.
type route struct {
	// pattern is a method and a path, where {name} stands for a segment and {name...} for the rest.
	pattern string
	rule    rule
	// serve returns what [call.reply] takes.
	serve func(*call) (any, error)
}

// A call is one request.
type call struct {
	*Server
	*rooms
	w     http.ResponseWriter
	r     *http.Request
	ctx   context.Context
	state *meta.State
	query url.Values
	// user is nil if the route needs no login.
	user *access.Principal
	// private says that the request came through the socket in the data directory.
	private bool
	// vhost is the one in the path, if there is one and it exists.
	vhost *meta.VHost
	rates rates
	leave []func() // the rooms that it holds
}

// Public returns the handler for the network: the API behind logins, and the web UI.
func (s *Server) Public() http.Handler { return s.handler(s.Settings.Management.PathPrefix, false) }

// Private returns the handler for those who hold the data directory, who need no login.
func (s *Server) Private() http.Handler { return s.handler("", true) }

// handler does not use [http.ServeMux], which takes a segment of %2F for a trailing
// slash, redirects the names "." and "..", and refuses RabbitMQ's overlapping paths.
func (s *Server) handler(prefix string, private bool) http.Handler {
	console := http.StripPrefix(prefix, webui.Handler())
	rooms := s.publicRooms
	if private {
		rooms = s.privateRooms
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{Server: s, rooms: rooms, w: w, r: r, ctx: r.Context(), state: s.Engine.State, query: r.URL.Query(), private: private}
		// EscapedPath would encode anew a path that has a stray character, and so lose its %2F.
		path, within := strings.CutPrefix(cmp.Or(r.URL.RawPath, r.URL.EscapedPath()), prefix+"/")
		switch found, allowed := findRoute(r, path); {
		case prefix != "" && (r.URL.Path == prefix || r.URL.Path == "/"):
			http.Redirect(w, r, prefix+"/", http.StatusFound)
		case !within:
			c.fail(errNotFound)
		case found != nil:
			c.run(found)
		case len(allowed) > 0:
			c.refuseMethod(allowed)
		case private || strings.HasPrefix(path, "api/"):
			c.fail(errNotFound)
		default:
			console.ServeHTTP(w, r)
		}
	})
}

// findRoute returns the first route for a request, whose path values it sets, or else the methods that the path has.
func findRoute(r *http.Request, path string) (found *route, allowed []string) {
	segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
	for i, segment := range segments {
		var err error
		if segments[i], err = url.PathUnescape(segment); err != nil {
			return nil, nil
		}
	}
	for i := range routes {
		method, pattern, _ := strings.Cut(routes[i].pattern, " /")
		if !match(pattern, segments, func(_, _ string) {}) {
			continue
		}
		if method == r.Method || method == http.MethodGet && r.Method == http.MethodHead {
			match(pattern, segments, r.SetPathValue)
			return &routes[i], nil
		}
		allowed = append(allowed, method)
	}
	return nil, allowed
}

func match(pattern string, segments []string, set func(name, value string)) bool {
	for part := range strings.SplitSeq(pattern, "/") {
		switch {
		case strings.HasSuffix(part, "...}"):
			set(strings.Trim(part, "{.}"), strings.Join(segments, "/"))
			return true
		case len(segments) == 0:
			return false
		case strings.HasPrefix(part, "{"):
			set(strings.Trim(part, "{}"), segments[0])
		case part != segments[0]:
			return false
		}
		segments = segments[1:]
	}
	return len(segments) == 0
}

func (c *call) refuseMethod(allowed []string) {
	if slices.Contains(allowed, http.MethodGet) {
		allowed = append(allowed, http.MethodHead)
	}
	allowed = append(allowed, http.MethodOptions)
	slices.Sort(allowed)
	c.w.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
	if c.r.Method != http.MethodOptions {
		c.fail(&problem{http.StatusMethodNotAllowed, "method_not_allowed", "Method Not Allowed"})
	}
}

func (c *call) run(route *route) {
	defer c.leaveRooms()
	var answer any
	err := c.admit(route)
	if err == nil && route.mayList() {
		err = c.await(c.listings, c.Engine.OverheadBytes())
	}
	if err == nil {
		c.rates, err = readRates(c.query, c.latest.Load())
	}
	if err == nil {
		answer, err = route.serve(c)
	}
	if err != nil {
		c.fail(err)
		return
	}
	// No path that is written to holds a secret.
	if c.user != nil && (c.r.Method == http.MethodPut || c.r.Method == http.MethodDelete) {
		c.Log.Info("changed over HTTP", "user", c.user.Name, "method", c.r.Method, "path", c.r.URL.EscapedPath())
	}
	c.reply(answer)
}

// admit lets a request through to its route, where a virtual host in the path is sure to exist.
func (c *call) admit(route *route) (err error) {
	// A browser sends the Basic credentials that it has cached with any site's form.
	if c.origins.Check(c.r) != nil {
		return &problem{http.StatusForbidden, "forbidden", "cross-origin request"}
	}
	inVHost := strings.Contains(route.pattern, "{vhost}")
	if inVHost {
		c.vhost = c.state.VHost(c.arg("vhost"))
	}
	if route.rule == nil {
		return nil
	}
	if c.user, err = c.identify(); err != nil {
		return err
	}
	if err := route.rule(c); err != nil {
		return err
	}
	switch {
	case !inVHost || c.vhost != nil:
		return nil
	case c.r.Method != http.MethodPut && c.r.Method != http.MethodPost:
		return errNotFound
	case strings.Contains(route.pattern, "permissions/"):
		return errNoVHostOrUser
	default:
		return &problem{http.StatusNotFound, "not_found", "vhost_not_found"}
	}
}

// arg returns a segment of the path, by its name in the route's pattern.
func (c *call) arg(name string) string { return c.r.PathValue(name) }
