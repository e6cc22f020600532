package front

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
)

// An Outlet is the exchange that a client last published to, kept with the
// permission from one message to the next. A publish calls [Client.Aim],
// [Client.PermitKeys] and [Client.Route].
type Outlet struct {
	exchange          *meta.Exchange
	published, routed uint64 // not yet added to the exchange's counts
	permitted         uint64 // the round of the client's permits in which the exchange was checked
	limitsKeys        bool
}

// Exchange returns the exchange that [Client.Aim] has found.
func (o *Outlet) Exchange() *meta.Exchange { return o.exchange }

// Fork returns an outlet to the same exchange, by which [Client.Route] can later send a message that is held back.
func (o *Outlet) Fork() Outlet { return Outlet{exchange: o.exchange} }

// Tally adds what has been published to the exchange's counts. The owner calls it
// when it is described, and when it is done with the outlet.
func (o *Outlet) Tally() {
	if o.published > 0 {
		o.exchange.Published.Add(o.published)
		o.exchange.Routed.Add(o.routed)
		o.published, o.routed = 0, 0
	}
}

// Aim points an outlet at an exchange, if the user may publish there. The error may be [ErrAsking].
func (c *Client) Aim(o *Outlet, exchange []byte) error {
	if x := o.exchange; x != nil && x.Name == string(exchange) && !x.Deleted() && o.permitted == c.permits.round {
		return nil
	}
	return c.aimAnew(o, exchange)
}

func (c *Client) aimAnew(o *Outlet, exchange []byte) error {
	err := c.Permit(access.OnExchange(c.VHost(), string(exchange), meta.Write))
	if err == nil {
		err = c.lookUp(o, exchange)
	}
	if err == nil {
		o.permitted, o.limitsKeys = c.permits.round, c.User.LimitsKeys(o.exchange)
	}
	return err
}

func (c *Client) lookUp(o *Outlet, exchange []byte) (err error) {
	o.Tally()
	o.permitted = 0
	if o.exchange, err = c.Session.VHost().Exchange(exchange); err == nil && o.exchange.Internal {
		return meta.Errorf(meta.AccessRefused, "cannot publish to internal %s", o.exchange)
	}
	return err
}

// PermitKeys checks the user's topic permission for a message's keys. The error may be [ErrAsking].
func (c *Client) PermitKeys(o *Outlet, keys [][]byte) error {
	if !o.limitsKeys {
		return nil
	}
	return c.permitKeys(o, keys)
}

func (c *Client) permitKeys(o *Outlet, keys [][]byte) error {
	return c.Permit(access.ToPublish(c.VHost(), o.exchange.Name, keys)...)
}

// Route returns the queues for a message, as [shard.Session.Route] does, and counts
// it. One that has no queue counts as returned if the protocol returns it, and else as dropped.
func (c *Client) Route(o *Outlet, e *meta.Envelope, traffic *shard.Traffic, returns bool) ([]*meta.Queue, error) {
	if o.exchange.Deleted() {
		if err := c.FindAgain(o); err != nil {
			return nil, err
		}
	}
	queues, err := c.Session.Route(o.exchange, e)
	if err != nil {
		return nil, err
	}
	o.Count(len(queues) > 0, traffic, returns)
	return queues, nil
}

// FindAgain points an outlet at whatever has taken the place of its exchange, which has been
// deleted since [Client.Aim]. A client may take any time over a body.
func (c *Client) FindAgain(o *Outlet) error { return c.lookUp(o, []byte(o.exchange.Name)) }

// Count is the counting of [Client.Route], for a protocol that routes in a way of its own.
func (o *Outlet) Count(routed bool, traffic *shard.Traffic, returns bool) {
	traffic.Published++
	switch o.published++; {
	case routed:
		o.routed++
	case returns:
		traffic.Returned++
	default:
		traffic.Dropped++
	}
}
