package tuning

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
)

// maxNotices bounds the notices that one call of Parse keeps.
const maxNotices = 1000

// Notice tells the operator of a setting that was accepted and has no effect.
type Notice struct {
	Origin, Key, Reason string
	// Warning is set if the operator may miss what the setting asks for. It is
	// clear if the setting concerns only Erlang or RabbitMQ's internals.
	Warning bool
}

// draft is settings under construction. Beside them it holds the values that
// mean something only together with others, until finish combines them.
type draft struct {
	Settings
	origins map[string]string // where each key that the user gave, by its stem, was last given

	mechanisms map[string]string
	backends   map[int]AuthBackend
	cached     string

	managementTCP, managementTLS, managementOld endpoint
	prometheusTCP, prometheusTLS                endpoint
	oldIsTLS, managementByDefault               bool

	revocationSources map[string]*revocationSource
	plugs             []*plug
	discovery         string

	defaultLevel slog.Level
	logDir       string
}

func newDraft() *draft {
	return &draft{origins: map[string]string{}, mechanisms: map[string]string{}, backends: map[int]AuthBackend{}, plugs: newPlugs(),
		revocationSources: map[string]*revocationSource{}}
}

func (d *draft) finish() error {
	d.finishLog()
	d.finishPlugins()
	return errors.Join(d.finishRevocation(), d.finishListeners(), d.finishServices(), d.finishMechanisms(), d.finishBackends(), d.finishHTTP(), d.finishCluster())
}

func (d *draft) given(key string) bool {
	_, ok := d.origins[key]
	return ok
}

// firstGiven returns the first of the keys that the user gave, or nothing.
func (d *draft) firstGiven(keys ...string) string {
	if i := slices.IndexFunc(keys, d.given); i >= 0 {
		return keys[i]
	}
	return ""
}

// conflict blames a key that the user gave for not fitting with others.
func (d *draft) conflict(key, cause string) error {
	return fmt.Errorf("%s: %q: %s", d.origins[key], key, cause)
}

func (d *draft) notice(n Notice) {
	if len(d.Notices) < maxNotices {
		d.Notices = append(d.Notices, n)
	}
}

func (d *draft) warn(origin, key, reason string) { d.notice(Notice{origin, key, reason, true}) }
