package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/netio/access"
)

// A definition is a link that the metadata or the settings call for.
type definition struct {
	course
	Status           // as it starts
	title     string // the name of its connections
	declarers []meta.Declarer
	// version differs from that of an earlier definition with the same ID, if it must start again.
	version version
	// beside is the queue on whose node it must run, if any.
	beside *meta.Queue
	// clear, if set, removes its asset, once no definition has that. open gives it the source.
	clear func(open func(use func(broker) error) error, replaced bool) error
	asset asset
	// isSpent says that a link has had its task, which serves only one.
	isSpent bool
}

type version struct {
	text string
	of   any // what is federated
}

// An asset is what a link leaves at its source from one connection to the next.
type asset struct {
	at   []*endpoint
	name string
}

func (a asset) isAlso(other asset) bool {
	return a.name == other.name && slices.ContainsFunc(a.at, func(e *endpoint) bool {
		return slices.ContainsFunc(other.at, func(o *endpoint) bool { return e.address == o.address && e.vhost == o.vhost })
	})
}

func digest(parts ...string) [sha256.Size]byte { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

func idOf(parts ...string) string {
	sum := digest(parts...)
	return hex.EncodeToString(sum[:8])
}

func hashOf(parts ...string) uint64 {
	sum := digest(parts...)
	return binary.BigEndian.Uint64(sum[:])
}

// shortened returns a name with room for a suffix within 255 bytes, which also differs if the details do.
func shortened(name string, details ...string) string {
	const most = 250
	if len(name) <= most && len(details) == 0 {
		return name
	}
	id := " " + idOf(append(details, name)...)[:8]
	return strings.ToValidUTF8(name[:min(len(name), most-len(id))], "") + id
}

// Check reports why a parameter of a virtual host cannot be set. If a user is given, they
// must be able to enter the virtual hosts of its local ends.
func Check(ctx context.Context, p meta.Parameter, user *access.Principal) error {
	sides, err := sidesOf(p)
	if err != nil {
		return meta.Errorf(meta.PreconditionFailed, "%s in %s", err, p.Name)
	}
	for _, s := range sides {
		for _, at := range s.endpoints {
			if user != nil && at.isLocal() && user.Check(ctx, access.Enter(at.vhost)) != nil {
				return meta.Errorf(meta.PreconditionFailed, "user \"%s\" may not connect to vhost \"%s\"", user.Name, at.vhost)
			}
		}
	}
	return nil
}

func sidesOf(p meta.Parameter) (sides []side, err error) {
	switch k := keysOf(p.Value); p.Component {
	case ShovelComponent:
		d := readShovel(k, &shovel{kind: DynamicShovel}, false)
		return []side{d.from, d.to}, k.done()
	case upstreamComponent:
		u := readUpstream(k, p.VHost, p.Name)
		return []side{u.course.from}, k.done()
	case upstreamSetComponent:
		members, err := membersOf(p.Value)
		for _, k := range members {
			_, _, hasURI := k.value("uri")
			k.table = k.table.With("uri", field.String("amqp://")) // in place of the upstream's
			if u := readUpstream(k, p.VHost, k.name("upstream")); hasURI {
				sides = append(sides, u.course.from)
			}
			err = cmp.Or(err, k.done())
		}
		return sides, err
	}
	return nil, fmt.Errorf("component %s not found", p.Component)
}

// define returns all the links that there should be, on any node, by their IDs.
func (m *Manager) define() map[string]*definition {
	all, cluster := map[string]*definition{}, m.ownName()
	add := func(d *definition, kind Kind, vhost, name string, details ...string) {
		d.ID = idOf(append(details, string(kind), vhost, name)...)
		d.Kind, d.VHost, d.Name, d.Node, d.From, d.To = kind, vhost, name, m.Settings.NodeName, d.from.Side, d.to.Side
		d.From.URI, d.To.URI, d.version.text = d.from.endpoints[0].shown, d.to.endpoints[0].shown, fmt.Sprint(d.version.text, cluster, d.declarers)
		all[d.ID] = d
	}
	newShovel := func(kind Kind, vhost, name string) *shovel {
		return &shovel{kind: kind, cluster: cluster, vhost: vhost, name: name, bookmark: bookmark{engine: m.Engine}}
	}
	for name := range m.Settings.StaticShovels {
		if d, err := readStatic(m.Settings, newShovel(StaticShovel, "", name)); err == nil {
			d.title, d.declarers = "Shovel "+name, []meta.Declarer{{}}
			add(d, StaticShovel, "", name)
		}
	}
	for _, v := range m.Engine.State.VHosts() {
		known := &upstreams{vhost: v.Name, sets: map[string]*meta.Parameter{}, forChoices: map[*meta.Upstreams][]*upstream{}}
		for _, p := range v.Parameters() {
			switch p.Component {
			case upstreamComponent:
				known.named = append(known.named, p)
			case upstreamSetComponent:
				known.sets[p.Name] = p
			case ShovelComponent:
				k := keysOf(p.Value)
				if d := readShovel(k, newShovel(DynamicShovel, v.Name, p.Name), m.Settings.ShovelsPredeclared); k.err == nil {
					d.title, d.declarers, d.version = "Shovel "+p.Name, []meta.Declarer{p.By}, version{string(k.table), v}
					add(d, DynamicShovel, v.Name, p.Name)
				}
			}
		}
		if len(known.named) == 0 {
			continue
		}
		federate := func(kind Kind, name string, of any, g meta.Governance, define func(*upstream) *definition) {
			for _, u := range known.chosen(g.Upstreams()) {
				d := define(u)
				d.title = fmt.Sprintf("Federation link (upstream: %s, policy: %s)", u.name, g.Policy.Name)
				d.Upstream, d.ConsumerTag, d.declarers, d.version = u.name, u.consumerTag, u.declarers, version{u.version, of}
				add(d, kind, v.Name, name, u.name, d.from.Exchange, d.from.Queue)
			}
		}
		for _, x := range v.Exchanges() {
			if g := x.Governance(); g.Upstreams() != nil && !x.Internal {
				federate(FederatedExchange, x.Name, x, g, func(u *upstream) *definition { return u.federateExchange(m.Engine.State, x, cluster) })
			}
		}
		for _, q := range v.AppendQueues(nil) {
			_, isOwn := q.Args.Get(purposeArgument)
			if g := q.Behaviour().Governance; g.Upstreams() != nil && !isOwn && q.Kind != queue.Stream {
				federate(FederatedQueue, q.Name, q, g, func(u *upstream) *definition { return u.federateQueue(&m.demand, q) })
			}
		}
	}
	return all
}
