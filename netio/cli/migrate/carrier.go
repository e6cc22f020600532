package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/amqp091"
	"github.com/lepusmq/lepus/netio/bridge"
)

// A queue has at most mostUnderWay messages under way, and fewer if they would have more than bytesUnderWay.
// That is what a crash can double.
const mostUnderWay, bytesUnderWay = 2000, 32 << 20

// uri is for package bridge.
func (b *broker) uri(vhost string) string {
	u, files := *b.amqp, url.Values{}
	for name, path := range map[string]string{"cacertfile": b.end.CAFile, "certfile": b.end.CertFile, "keyfile": b.end.KeyFile} {
		if path != "" && u.Scheme == "amqps" {
			files.Set(name, path)
		}
	}
	u.User, u.Path, u.RawPath, u.RawQuery = cmp.Or(u.User, b.api.User), "/"+vhost, "/"+url.PathEscape(vhost), files.Encode()
	return u.String()
}

// connect makes sure that the listener is this broker's. Behind mapped ports, the one that the API names may be another's.
func (b *broker) connect(ctx context.Context, vhost, name string) (*bridge.Drainer, error) {
	d, err := bridge.NewDrainer(ctx, b.uri(vhost), name)
	if err == nil && d.ClusterName() != b.overview.Cluster {
		defer d.Close()
		return nil, fmt.Errorf("%s is of the cluster %q, and %s of %q", b.amqp.Host, d.ClusterName(), b.where, b.overview.Cluster)
	}
	return d, err
}

// tryConnecting finds what would keep the messages from being read.
func (m *migration) tryConnecting(ctx context.Context) {
	obstacles := &m.report.obstacles
	if err := m.from.findAMQP(); err != nil {
		obstacles.add(err.Error())
		return
	}
	if !m.imagined {
		if err := m.to.findAMQP(); err != nil {
			obstacles.add(err.Error())
		} else if m.to.amqp.Host == m.from.amqp.Host {
			obstacles.add("Both brokers seem to have AMQP at " + m.to.amqp.Host + "; tell them apart with --from-amqp and --to-amqp")
		}
	}
	for _, vhost := range vhostsOf(slices.DeleteFunc(slices.Clone(m.queues), func(q *queue) bool { return q.Exclusive })) {
		d, err := m.from.connect(ctx, vhost, m.name)
		if err == nil {
			d.Close()
			continue
		}
		if _, refused := errors.AsType[*meta.Error](err); !refused {
			obstacles.add("The source's queues cannot be reached; name its listener with --from-amqp", err.Error())
			return
		}
		obstacles.add("The login of --from needs permissions in each virtual host of the source", err.Error())
	}
}

// A carrier is one worker, and its connection to a virtual host of the source.
type carrier struct {
	*migration
	progress *progress
	vhost    string
	source   *bridge.Drainer
}

func (c *carrier) enter(ctx context.Context, vhost string) (err error) {
	if c.source == nil || c.vhost != vhost {
		c.close()
		c.vhost = vhost
		c.source, err = c.from.connect(ctx, vhost, c.name)
	}
	return err
}

func (c *carrier) close() {
	if c.source != nil {
		c.source.Close()
		c.source = nil
	}
}

// move takes up to that many messages from a queue, or a span of a stream.
func (c *carrier) move(ctx context.Context, j *job, most int64, span *bridge.Span) (bridge.Outcome, error) {
	load := bridge.Load{
		Queue: j.Name, To: c.to.uri(j.VHost), Most: most, Pull: j.AutoDelete, Stream: span, Largest: c.to.overview.Largest,
		Window:   min(mostUnderWay, 1+bytesUnderWay/max(1, j.Bytes.value/max(1, j.Ready.value, j.left))),
		Progress: func(more int64) { c.progress.moved.Add(more) },
	}
	if c.to.isLepus() {
		load.Through = amqp091.RestoreExchange
	}
	outcome, err := c.source.Drain(ctx, load)
	j.moved, j.repeated = j.moved+outcome.Moved, j.repeated+outcome.Repeated
	return outcome, err
}
