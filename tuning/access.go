package tuning

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// AuthBackend is one link of the chain that a login is tried against. Each
// field is "internal", "http" or "cache".
type AuthBackend struct {
	Authn string // checks the password
	Authz string // then decides what the user may do
}

const backendWords = "`internal`, `http` or `cache`"

func (d *draft) accessRows() []setting {
	const day = 24 * 3600 * 1000
	return []setting{
		{key: "default_user", preset: "guest", form: shortString(&d.DefaultUser),
			meaning: "The user that the broker starts with."},
		{key: "default_pass", preset: "guest", form: password(&d.DefaultPass),
			meaning: "That user's password."},
		{key: "default_user_tags.NAME", presetName: "administrator", preset: "true", form: membership(&d.DefaultUserTags),
			meaning: "Whether that user has the tag NAME."},
		{key: "default_permissions.configure", preset: ".*", form: pattern(&d.DefaultPermissions.Configure),
			meaning: "What that user may declare and delete in the default virtual host."},
		{key: "default_permissions.read", preset: ".*", form: pattern(&d.DefaultPermissions.Read),
			meaning: "What that user may read there."},
		{key: "default_permissions.write", preset: ".*", form: pattern(&d.DefaultPermissions.Write),
			meaning: "What that user may write to there."},
		{key: "default_vhost", preset: "/", form: shortString(&d.DefaultVHost),
			meaning: "The virtual host that the broker starts with."},
		{key: "loopback_users.NAME", presetName: "guest", preset: "true", presetStays: true, form: membership(&d.LoopbackUsers),
			meaning: "Whether the user NAME may log in only from this host."},
		{key: "loopback_users", form: none(),
			meaning: "Lets every user log in from anywhere."},
		{key: "password_hashing_module", preset: "sha256",
			form:    word(&d.PasswordHashing, "sha256", "sha512", "md5").orModule("rabbit_password_hashing_"),
			meaning: "How new passwords are hashed."},

		{key: "auth_mechanisms.NAME", form: d.mechanism(),
			meaning: "A SASL mechanism to offer, in the order of the names. Without any: `PLAIN`, `AMQPLAIN` and `ANONYMOUS`."},
		{key: "anonymous_login_user", preset: "guest", form: shortString(&d.AnonymousUser),
			meaning: "The user that a client without credentials logs in as, or `none`."},
		{key: "anonymous_login_pass", preset: "guest", form: password(&d.AnonymousPass),
			meaning: "The password that it is taken to have given."},
		{key: "ssl_cert_login_from", preset: "distinguished_name",
			form:    word(&d.CertLoginFrom, "distinguished_name", "common_name", "subject_alternative_name").orAlias("subject_alt_name", "subject_alternative_name"),
			meaning: "The part of a client's certificate that `EXTERNAL` takes as the user's name."},
		{key: "ssl_cert_login_san_type", preset: "dns", form: sanType(&d.CertLoginSANType),
			meaning: "Which kind of alternative name."},
		{key: "ssl_cert_login_san_index", preset: "0", form: integer(&d.CertLoginSANIndex, 0, 65535),
			meaning: "Which name of that kind, from 0."},

		{key: "auth_backends.NAME", form: d.backend(true, true),
			meaning: "A back end to try, in the order of the numbers NAME. Without any: `internal`."},
		{key: "auth_backends.NAME.authn", form: d.backend(true, false),
			meaning: "The back end that checks the password at that place in the order."},
		{key: "auth_backends.NAME.authz", form: d.backend(false, true),
			meaning: "The back end that then decides what the user may do."},
		{key: "auth_http.http_method", preset: "get", form: word(&d.AuthHTTP.Method, "get", "post"),
			meaning: "How the `http` back end asks."},
		{key: "auth_http.user_path", form: webAddress(&d.AuthHTTP.UserPath), meaning: "Where it asks about a login."},
		{key: "auth_http.vhost_path", form: webAddress(&d.AuthHTTP.VHostPath), meaning: "Where it asks about a virtual host."},
		{key: "auth_http.resource_path", form: webAddress(&d.AuthHTTP.ResourcePath), meaning: "Where it asks about a queue or exchange."},
		{key: "auth_http.topic_path", form: webAddress(&d.AuthHTTP.TopicPath), meaning: "Where it asks about a routing key."},
		{key: "auth_http.request_timeout", preset: "15000", form: duration(&d.AuthHTTP.Timeout, time.Millisecond, "milliseconds", 1, day),
			meaning: "How long it waits for an answer."},
		{key: "auth_cache.cached_backend", form: cachedBackend(&d.cached),
			meaning: "The back end whose answers `cache` remembers; by default, `internal`."},
		{key: "auth_cache.cached_backend.authn", form: cachedBackend(&d.AuthCache.Backend), meaning: "The same, for passwords alone."},
		{key: "auth_cache.cached_backend.authz", form: cachedBackend(&d.AuthCache.AuthzBackend), meaning: "The same, for permissions alone."},
		{key: "auth_cache.cache_ttl", preset: "15000", form: duration(&d.AuthCache.TTL, time.Millisecond, "milliseconds", 0, 365*day),
			meaning: "How long it remembers an answer."},
		{key: "auth_cache.cache_refusals", preset: "false", form: boolean(&d.AuthCache.Refusals),
			meaning: "Whether it remembers refusals too."},
	}
}

const backendModule = "rabbit_auth_backend_"

func cachedBackend(field *string) form {
	return word(field, "internal", "http").orModule(backendModule)
}

func (d *draft) backend(authn, authz bool) form {
	var chosen string
	words := word(&chosen, "internal", "http", "cache").orModule(backendModule)
	return form{backendWords, func(name, value string) error {
		place, err := strconv.Atoi(name)
		if err != nil {
			return errors.New("back ends are numbered, as in auth_backends.1")
		}
		if err := words.set(name, value); err != nil {
			return err
		}
		link := d.backends[place]
		if authn {
			link.Authn = chosen
		}
		if authz {
			link.Authz = chosen
		}
		d.backends[place] = link
		return nil
	}}
}

func (d *draft) mechanism() form {
	words := []string{"PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS"}
	return choice(words, func(name string, i int) { d.mechanisms[name] = words[i] })
}

func webAddress(field *string) form {
	return form{"an `http` or `https` URL", func(_, value string) error {
		if u, err := url.Parse(value); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errForm
		}
		*field = value
		return nil
	}}
}

func (d *draft) finishMechanisms() error {
	if len(d.mechanisms) == 0 {
		d.AuthMechanisms = []string{"PLAIN", "AMQPLAIN", "ANONYMOUS"}
	}
	for _, name := range slices.Sorted(maps.Keys(d.mechanisms)) {
		if mechanism := d.mechanisms[name]; !slices.Contains(d.AuthMechanisms, mechanism) {
			d.AuthMechanisms = append(d.AuthMechanisms, mechanism)
		}
	}
	if d.AnonymousUser == "none" {
		d.AnonymousUser, d.AuthMechanisms = "", slices.DeleteFunc(d.AuthMechanisms, func(name string) bool { return name == "ANONYMOUS" })
	}
	if len(d.AuthMechanisms) == 0 {
		return d.conflict("auth_mechanisms", "ANONYMOUS needs an anonymous_login_user, so no way to log in is left")
	}
	return nil
}

func (d *draft) finishBackends() error {
	if len(d.backends) == 0 {
		d.backends[1] = AuthBackend{Authn: "internal"}
	}
	var used []string
	for _, place := range slices.Sorted(maps.Keys(d.backends)) {
		link := d.backends[place]
		link = AuthBackend{cmp.Or(link.Authn, link.Authz), cmp.Or(link.Authz, link.Authn)}
		d.AuthBackends, used = append(d.AuthBackends, link), append(used, link.Authn, link.Authz)
	}
	cache := &d.AuthCache
	cache.Backend = cmp.Or(cache.Backend, d.cached, cache.AuthzBackend, "internal")
	cache.AuthzBackend = cmp.Or(cache.AuthzBackend, d.cached, cache.Backend)
	if slices.Contains(used, "cache") {
		used = append(used, cache.Backend, cache.AuthzBackend)
	}
	if h := d.AuthHTTP; slices.Contains(used, "http") && h.UserPath == "" && h.VHostPath == "" && h.ResourcePath == "" {
		return errors.New("the http back end is in use, so it needs auth_http.user_path, vhost_path and resource_path")
	}
	return nil
}

func sanType(field *string) form { return word(field, "dns", "ip", "email", "uri", "other_name") }
