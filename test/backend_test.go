package test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A directory is an HTTP back end. It knows ann, and denies names and keys that have "secret" in them.
type directory struct {
	// intercept sees each question first, and reports whether it has answered.
	intercept atomic.Pointer[func(w http.ResponseWriter, r *http.Request) bool]

	mu    sync.Mutex
	asked []string
}

// operateWithDirectory starts a broker that tries its own users and then the directory.
func operateWithDirectory(t *testing.T, overrides settings) (*operator, *directory) {
	t.Helper()
	d := new(directory)
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	all := settings{"auth_backends.1": "internal", "auth_backends.2": "http", "auth_http.request_timeout": "3600000", "handshake_timeout": "3600000"}
	for _, kind := range []string{"user", "vhost", "resource", "topic"} {
		all["auth_http."+kind+"_path"] = server.URL + "/" + kind
	}
	maps.Copy(all, overrides)
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return operateOwn(t, "", all), d
}

func (d *directory) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm() // A bad form is denied.
	form, _ := url.QueryUnescape(r.Form.Encode())
	d.mu.Lock()
	d.asked = append(d.asked, r.Method+" "+r.URL.Path+" "+form)
	d.mu.Unlock()
	if intercept := d.intercept.Load(); intercept != nil && (*intercept)(w, r) {
		return
	}
	switch wrong := r.Form.Has("password") && r.Form.Get("password") != password; {
	case r.Form.Get("username") != "ann" || wrong || strings.Contains(form, "secret"):
		fmt.Fprint(w, "deny")
	case r.URL.Path == "/user":
		fmt.Fprint(w, "allow impersonator\n")
	default:
		fmt.Fprint(w, "allow")
	}
}

// on gives the questions at one path to another handler.
func (d *directory) on(path string, handle http.HandlerFunc) {
	d.intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == path {
			handle(w, r)
		}
		return r.URL.Path == path
	}))
}

// questions returns those since the last call.
func (d *directory) questions() (asked []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	asked, d.asked = d.asked, nil
	return asked
}

func TestTheHTTPBackEndIsAskedOnceForEachThing(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"GET", "POST"} {
		run(t, method, func(t *testing.T) {
			o, d := operateWithDirectory(t, settings{"auth_http.http_method": strings.ToLower(method)})
			guest := o.furnish("topic")
			guest.bind("q", "x", "#")
			o.as("ann").publish("x", "a&b", numbers(1, 3)...)
			guest.drain("q", numbers(1, 3)...)
			who := "tags=impersonator&username=ann"
			equal(t, "questions", d.questions(), []string{
				method + " /user password=" + password + "&username=ann",
				method + " /vhost ip=127.0.0.1&" + who + "&vhost=" + o.vhost,
				method + " /resource name=x&permission=write&resource=exchange&" + who + "&vhost=" + o.vhost,
				method + " /topic name=x&permission=write&resource=topic&routing_key=a&b&" + who +
					"&variable_map.username=ann&variable_map.vhost=" + o.vhost + "&vhost=" + o.vhost,
			})
		})
	}
}

func TestTheHTTPBackEndsDenialsAreRefusals(t *testing.T) {
	t.Parallel()
	o, d := operateWithDirectory(t, nil)
	equal(t, "a wrong password is admitted", o.admits("ann", "wrong"), false)
	c := o.as("ann")
	c.refused(c.declareQueue("secret", flags{}, nil), o.refusal("ann", need{"configure", "queue", "secret"}))

	// While the exchange is missing there is nothing to ask about the key, and so nothing to remember.
	c = c.sibling()
	check(t, c.declareQueue("q", flags{durable: true}, nil))
	equal(t, "code", c.refusal(c.QueueBind("q", "secret", "x", false, nil)).code, 404)
	o.furnish("topic")
	c = c.sibling()
	c.refused(c.QueueBind("q", "secret", "x", false, nil), o.keyRefusal("ann", "read", "secret"))
	c = c.sibling()
	c.refused(c.try("x", "open", amqp.Publishing{Headers: amqp.Table{"BCC": []any{"secret"}}}), o.keyRefusal("ann", "write", "secret"))

	d.on("/vhost", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "deny") })
	equal(t, "ending", o.enter("ann"), replyf(530, "NOT_ALLOWED - access to vhost '%s' refused for user 'ann'", o.vhost))
}

func TestMoreKeysThanAConnectionRemembersArriveInOrder(t *testing.T) {
	t.Parallel()
	o, _ := operateWithDirectory(t, nil)
	guest, c := o.furnish("topic"), o.as("ann")
	guest.bind("q", "x", "#")
	var blind []any
	for _, key := range numbers(1, 300) {
		check(t, c.Publish("x", key, false, false, amqp.Publishing{Body: []byte(key)}))
		blind = append(blind, "blind"+key)
	}
	c.publishMessages("x", "last", amqp.Publishing{Headers: amqp.Table{"BCC": blind}, Body: []byte("301")})
	guest.consume("q", noAck).expect(numbers(1, 301)...)
}

func TestAFailingBackEndRefusesUntilItRecoversAndLeaksNoPassword(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]http.HandlerFunc{
		"status 500": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "allow", http.StatusInternalServerError) },
		"nonsense":   func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "allowed ", r.URL) },
		"hang-up":    func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/topic?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
		},
		"echo": func(w http.ResponseWriter, r *http.Request) {
			if socket, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(socket, "GET "+r.RequestURI+" HTTP/1.1\r\n\r\n") // The test sees if it fails.
				socket.Close()
			}
		},
	} {
		run(t, name, func(t *testing.T) {
			o, d := operateWithDirectory(t, nil)
			c := o.as("ann")
			d.on("/user", failure)
			equal(t, "admitted", o.admits("ann", password), false)
			o.awaitLog("user 'ann': the HTTP back end")
			equal(t, "the password is in the log", o.log.has(password), false)

			d.on("/resource", failure)
			c.refused(c.declareQueue("q", flags{}, nil), o.refusal("ann", need{"configure", "queue", "q"}))
			d.intercept.Store(nil)
			check(t, c.sibling().declareQueue("q", flags{}, nil))
		})
	}
}

func TestASilentBackEndIsGivenUpOn(t *testing.T) {
	t.Parallel()
	o, d := operateWithDirectory(t, settings{"auth_http.request_timeout": "20"})
	d.on("/user", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	equal(t, "admitted", o.admits("ann", password), false)
	o.awaitLog("user 'ann': the HTTP back end")
	equal(t, "the password is in the log", o.log.has(password), false)
}

func TestASlowBackEndHoldsUpOnlyTheConnectionThatAsks(t *testing.T) {
	t.Parallel()
	o, d := operateWithDirectory(t, settings{"tuning.cores": "1"})
	o.furnish("direct")
	slow, quick := o.as("ann"), o.as("ann")
	quick.publish("", "q", "1")
	asked, release := make(chan bool, 1), make(chan bool)
	d.on("/resource", func(w http.ResponseWriter, r *http.Request) {
		asked <- true
		select {
		case <-release:
			fmt.Fprint(w, "allow")
		case <-r.Context().Done():
		}
	})
	check(t, slow.Publish("", "q", false, false, amqp.Publishing{Body: []byte("slow")}))
	receive(t, "the question", asked)

	quick.publish("", "q", "2")
	o.as("ann")
	guest := o.guest()
	guest.drain("q", "1", "2")
	close(release)
	guest.consume("q", noAck).expect("slow")
}

func TestTheCacheKeepsAnswersAsConfigured(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		ttl, refusals string
		asked         []int // for a right password twice, and a wrong one twice
	}{
		"permits":  {"3600000", "false", []int{2, 0, 1, 1}},
		"refusals": {"3600000", "true", []int{2, 0, 1, 0}},
		"expired":  {"0", "true", []int{2, 2, 1, 1}},
	} {
		run(t, name, func(t *testing.T) {
			o, d := operateWithDirectory(t, settings{
				"auth_backends.2": "cache", "auth_cache.cached_backend": "http",
				"auth_cache.cache_ttl": test.ttl, "auth_cache.cache_refusals": test.refusals,
			})
			d.on("/user", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
			equal(t, "admitted during a failure, which is never kept", o.admits("ann", password), false)
			d.intercept.Store(nil)
			d.questions()
			var asked []int
			for _, attempt := range []string{password, password, "wrong", "wrong"} {
				equal(t, "admitted", o.admits("ann", attempt), attempt == password)
				asked = append(asked, len(d.questions()))
			}
			equal(t, "questions", asked, test.asked)
		})
	}
}

func TestOneBackEndChecksPasswordsAndAnotherPermissions(t *testing.T) {
	t.Parallel()
	signed := amqp.Publishing{UserId: "another"} // needs the tag that only the directory gives
	run(t, "http, then internal", func(t *testing.T) {
		o, d := operateWithDirectory(t, settings{"auth_backends.2": "", "auth_backends.2.authn": "http", "auth_backends.2.authz": "internal"})
		equal(t, "admitted while only the directory knows her", o.admits("ann", password), false)
		o.put(object{"password_hash": "", "tags": ""}, "users", "ann")
		o.grant("ann", rights{write: `^amq\.direct$`})
		c := o.as("ann")
		c.publishMessages("amq.direct", "secret", signed)
		c.refused(c.try("amq.fanout", "", signed), o.refusal("ann", need{"write", "exchange", "amq.fanout"}))
		equal(t, "asked about more than logins", slices.ContainsFunc(d.questions(), func(q string) bool { return !strings.HasPrefix(q, "GET /user ") }), false)
	})
	run(t, "internal, then http", func(t *testing.T) {
		o, d := operateWithDirectory(t, settings{
			"auth_backends.1": "", "auth_backends.1.authn": "internal", "auth_backends.1.authz": "http", "auth_backends.2": "internal",
		})
		o.put(object{"password": "her own", "tags": ""}, "users", "ann")
		equal(t, "admitted with the directory's password", o.admits("ann", password), false)
		d.questions()
		connectOver(t, o.dial(), o.configFor("ann", "her own")).publishMessages("amq.direct", "", signed)
		equal(t, "the first question", d.questions()[0], "GET /user username=ann")
	})
}
