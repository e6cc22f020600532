package tuning

import (
	"maps"
	"regexp"
	"slices"
	"time"
)

// usualFetchTime is RabbitMQ's, for a source that gives none.
const usualFetchTime = 5 * time.Second

// Revocation says how clients' certificates are checked against revocation lists.
type Revocation struct {
	Check     string        // "true", "peer" or "best_effort"; empty for not at all
	Dirs      []string      // each file of which holds lists
	FetchTime time.Duration // zero unless lists are fetched from where the certificates say
}

// A revocationSource is one of them in the making.
type revocationSource struct {
	kind, path string
	timeout    time.Duration
}

func (d *draft) revocationRows() []setting {
	const key = "ssl_options.crl_sources.NAME"
	part := func(bind func(*revocationSource) form) form {
		return form{bind(new(revocationSource)).accepts, func(name, value string) error {
			if d.revocationSources[name] == nil {
				d.revocationSources[name] = &revocationSource{timeout: usualFetchTime}
			}
			return bind(d.revocationSources[name]).set(name, value)
		}}
	}
	return []setting{
		{key: "ssl_options.crl_check", preset: "false", form: word(&d.TLS.Revocation.Check, "true", "peer", "best_effort").orZero("false"),
			meaning: "Whether clients' certificates are checked against [revocation lists](tls.md#revocation)."},
		{key: key, form: part(func(s *revocationSource) form { return word(&s.kind, "dir", "http") }), meaning: "Where lists come from."},
		{key: key + ".path", form: part(func(s *revocationSource) form { return filePath(&s.path) }), meaning: "The directory."},
		{key: key + ".timeout", meaning: "How long a fetch may take; 5000 by default.",
			form: part(func(s *revocationSource) form {
				return duration(&s.timeout, time.Millisecond, "milliseconds", 1, maxInt32)
			})},
		{key: "ssl_options.crl_cache", meaning: "The same, as `advanced.config` has it.",
			form: form{"an Erlang term with `{dir, PATH}` or `{http, TIMEOUT}`", d.readRevocationCache}},
	}
}

func (d *draft) readRevocationCache(_, term string) error {
	sources := regexp.MustCompile(`\{dir, ?(?:<<)?"([^"\\]+)"(?:>>)?\}|\{http, ?(\d+)\}`).FindAllStringSubmatch(term, -1)
	if len(sources) == 0 {
		return errForm
	}
	for _, found := range sources {
		s := &revocationSource{kind: "dir", path: found[1]}
		if d.revocationSources[found[0]] = s; s.path == "" {
			s.kind = "http"
			if err := duration(&s.timeout, time.Millisecond, "", 1, maxInt32).set("", found[2]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *draft) finishRevocation() error {
	const key = "ssl_options.crl_check"
	r := &d.TLS.Revocation
	if r.Check == "" {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(d.revocationSources)) {
		switch s := d.revocationSources[name]; {
		case s.kind == "http" && s.path == "":
			r.FetchTime = max(r.FetchTime, s.timeout)
		case s.kind == "dir" && s.path != "":
			r.Dirs = append(r.Dirs, s.path)
		default:
			return d.conflict(key, "each of ssl_options.crl_sources must be http, or dir with a path")
		}
	}
	switch {
	case !d.TLS.Verify:
		return d.conflict(key, "it needs ssl_options.verify = verify_peer")
	case len(d.revocationSources) == 0:
		return d.conflict(key, "it needs ssl_options.crl_sources")
	}
	return nil
}
