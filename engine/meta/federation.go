package meta

import (
	"encoding/json"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
)

// What shovels and federation need of the metadata. The links themselves run outside the engine.

// The names that federation has on the wire.
const (
	// UpstreamKind is the type of a fanout exchange that passes only what may cross a federation link.
	UpstreamKind            = "x-federation-upstream"
	MaxHopsArgument         = "x-max-hops"
	DownstreamNameArgument  = "x-downstream-name"
	DownstreamVHostArgument = "x-downstream-vhost"
	// ReceivedFromHeader lists the links that a message has crossed, the last first.
	ReceivedFromHeader = "x-received-from"
)

// The keys by which a policy federates. It may have one of them.
const (
	UpstreamKey        = "federation-upstream"
	UpstreamSetKey     = "federation-upstream-set"
	UpstreamPatternKey = "federation-upstream-pattern"
)

// A Downstream is the receiving end of a federated exchange's link.
type Downstream struct {
	Cluster, VHost string
	MaxHops        int64
}

func downstreamOf(args field.Table) (*Downstream, error) {
	v, given := args.Get(MaxHopsArgument)
	hops, isInt := v.Int()
	switch {
	case !given:
		return nil, Errorf(PreconditionFailed, "Argument %s missing", MaxHopsArgument)
	case !isInt:
		return nil, Errorf(PreconditionFailed, "Argument %s must be of type long", MaxHopsArgument)
	}
	return &Downstream{stringArgument(args, DownstreamNameArgument), stringArgument(args, DownstreamVHostArgument), hops}, nil
}

// Admits reports whether a message with those headers has hops left, and has not come from there.
func (d *Downstream) Admits(headers field.Table) bool {
	way, _ := headers.Get(ReceivedFromHeader)
	if way.Kind != field.KindArray {
		return true
	}
	hops := int64(0)
	for range way.Elements() {
		hops++
	}
	return hops < d.MaxHops && !HasVisited(way, d.Cluster, d.VHost)
}

// HasVisited reports whether the way of a message or a binding names a virtual host of a cluster.
func HasVisited(way field.Value, cluster, vhost string) bool {
	for hop := range way.Elements() {
		name, named := hop.Table().Get("cluster-name")
		host, _ := hop.Table().Get("vhost")
		if named && string(name.Data) == cluster && string(host.Data) == vhost {
			return true
		}
	}
	return false
}

// Upstreams is how a policy chooses them: by which of its keys, with what value.
type Upstreams struct {
	Key, Value string
	pattern    pattern
}

// Matches reports whether the value of [UpstreamPatternKey] matches a name.
func (u *Upstreams) Matches(name string) bool { return u.pattern.matches(name) }

func upstreamsOf(definition map[string]json.RawMessage) (u *Upstreams, err error) {
	for _, key := range []string{UpstreamKey, UpstreamSetKey, UpstreamPatternKey} {
		raw, given := definition[key]
		if !given {
			continue
		} else if u != nil {
			return nil, Errorf(PreconditionFailed, "cannot specify %s, %s or %s together", UpstreamKey, UpstreamSetKey, UpstreamPatternKey)
		}
		v := valueOf(raw)
		if v.Kind != field.KindString {
			return nil, Errorf(PreconditionFailed, "%s is not a valid value for %s", raw, key)
		}
		if u = (&Upstreams{Key: key, Value: string(v.Data)}); key == UpstreamPatternKey {
			u.pattern, err = compile(u.Value)
		}
	}
	return u, err
}

// Upstreams returns nil unless the policy federates.
func (g Governance) Upstreams() *Upstreams {
	if g.Policy == nil {
		return nil
	}
	return g.Policy.upstreams
}

// LinksChanged has an item once something has changed that links are made from. It is for one reader.
func (s *State) LinksChanged() <-chan struct{} { return s.linksChanged }

// relink comes after the change can be seen.
func (s *State) relink() {
	select {
	case s.linksChanged <- struct{}{}:
	default:
	}
}

// relinkIf is for a queue or an exchange that has come or gone.
func (s *State) relinkIf(g Governance) {
	if g.Upstreams() != nil {
		s.relink()
	}
}

// A bindingWatcher is called with the lock held, and must not wait.
type bindingWatcher func(key string, args field.Table, added bool)

// WatchBindings calls changed for each binding that an exchange is the source of, and then,
// until stop, for each that it gains or loses. changed must not wait or issue a command.
func (s *State) WatchBindings(x *Exchange, changed func(key string, args field.Table, added bool)) (stop func()) {
	w := bindingWatcher(changed)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range x.bindings {
		changed(b.Key, b.Args, true)
	}
	x.watchers = append(x.watchers, &w)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		x.watchers = slices.DeleteFunc(x.watchers, func(other *bindingWatcher) bool { return other == &w })
	}
}

func (b *binding) announce(added bool) {
	for _, w := range b.source.watchers {
		(*w)(b.Key, b.Args, added)
	}
}

// bookmarkComponent is that of the global parameters in which a link notes what it must not forget, such as how far it has read a stream.
const bookmarkComponent = "bookmark"

// Bookmark decodes the JSON that has been kept under a name, and reports whether there is any.
func (s *State) Bookmark(name string, into any) (kept bool) {
	p, kept := s.parameters.GetString(parameterKey(bookmarkComponent, name))
	return kept && json.Unmarshal(p.Value, into) == nil
}

// SetBookmark returns the command that keeps an offset, or some names, under a name.
func SetBookmark[T int64 | map[string]string](name string, mark T) Command {
	value, _ := json.Marshal(mark) // never fails
	return Parameter{Component: bookmarkComponent, Name: name, Value: value}
}

// DeleteBookmark returns the command that undoes [SetBookmark].
func DeleteBookmark(name string) Command {
	return DeleteParameter{Component: bookmarkComponent, Name: name}
}
