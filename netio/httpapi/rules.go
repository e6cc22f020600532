package httpapi

import (
	"cmp"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
)

// A rule says who may use a route, of those who have logged in with a management
// tag. A route that lists things, or touches queues and exchanges, narrows that further.
type rule func(*call) error

// anybody needs no login.
var anybody rule

func require(allowed bool, otherwise string) error {
	if !allowed {
		return notAuthorised(otherwise)
	}
	return nil
}

func (c *call) isAdministrator() bool { return c.user.HasTag("administrator") }
func (c *call) isMonitor() bool       { return c.isAdministrator() || c.user.HasTag("monitoring") }
func (c *call) isPolicymaker() bool   { return c.isAdministrator() || c.user.HasTag("policymaker") }

func checkManager(user *access.Principal) error {
	return require(slices.ContainsFunc([]string{"administrator", "monitoring", "policymaker", "management"}, user.HasTag), "Not management user")
}

func managers(*call) error         { return nil }
func monitors(c *call) error       { return require(c.isMonitor(), "Not monitor user") }
func administrators(c *call) error { return require(c.isAdministrator(), "Not administrator user") }

// members have a permission in the virtual host of the path, or are administrators.
func members(c *call) error {
	return require(c.vhost == nil || c.mayEnter(c.vhost), "User not authorised to access virtual host")
}

// observers are members and monitors.
func observers(c *call) error {
	if c.isMonitor() {
		return nil
	}
	return members(c)
}

func memberMonitors(c *call) error { return cmp.Or(monitors(c), members(c)) }

const notTheirs = "User not authorised to access object"

func policymakers(c *call) error { return require(c.isPolicymaker() && members(c) == nil, notTheirs) }

// owners hold the data directory.
func owners(c *call) error { return require(c.private, "Only served on the broker's private socket") }

func (c *call) mayEnter(v *meta.VHost) bool {
	return c.isAdministrator() || c.user.Check(c.ctx, access.Enter(v.Name)) == nil
}

// enteredVHosts returns those whose contents the user may list: all, or the one in the path.
func (c *call) enteredVHosts() []*meta.VHost {
	return slices.DeleteFunc(c.scope(), func(v *meta.VHost) bool { return !c.mayEnter(v) })
}

// visibleVHosts returns those whose names and totals the user may see.
func (c *call) visibleVHosts() []*meta.VHost {
	if c.isMonitor() {
		return c.scope()
	}
	return c.enteredVHosts()
}

func (c *call) scope() []*meta.VHost {
	if c.vhost != nil {
		return []*meta.VHost{c.vhost}
	}
	return c.state.VHosts()
}

// permit asks what an AMQP client would be asked, which no tag is exempt from.
func (c *call) permit(questions ...access.Question) error {
	return c.user.CheckAll(c.ctx, append([]access.Question{access.Enter(c.vhost.Name)}, questions...))
}

// change applies a command that an AMQP client could issue, if the user may.
func (c *call) change(command meta.Command) error {
	if err := c.permit(access.ToChange(command)...); err != nil {
		return err
	}
	return c.Engine.Change(command)
}

// asker keeps an exclusive queue from all but administrators.
func (c *call) asker() meta.Owner {
	if c.isAdministrator() {
		return meta.Operator
	}
	return 0
}
