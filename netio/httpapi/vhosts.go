package httpapi

import (
	"cmp"
	"maps"
	"net/http"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

func (c *call) vhostShower(vhosts []*meta.VHost) (func(object, *meta.VHost) object, error) {
	now, err := c.survey(vhosts, allNodes)
	return func(o object, v *meta.VHost) object {
		spec, sum := v.Spec(), now.vhosts[v.Name]
		metadata := c.defineMetadata(spec)
		o = append(append(o, object{
			{"name", v.Name}, {"metadata", metadata}, {"protected_from_deletion", spec.Protected},
			{"tracing", false}, {"cluster_state", c.clusterState()},
		}...), metadata...)
		return c.rates.showTraffic(c.rates.show(o, readLengths(sum.ready, sum.unacknowledged), v), readTraffic(&sum.Traffic), v)
	}, err
}

func (c *call) listVHosts() (any, error) {
	vhosts := c.visibleVHosts()
	show, err := c.vhostShower(vhosts)
	if err != nil {
		return nil, err
	}
	return list(c, vhosts, show)
}

func (c *call) getVHost() (any, error) {
	show, err := c.vhostShower(c.scope())
	if err != nil {
		return nil, err
	}
	return show(nil, c.vhost), nil
}

// putVHost keeps what the body does not mention.
func (c *call) putVHost() (any, error) {
	var body struct {
		definitions.VHost
		OldType *string `json:"defaultqueuetype"`
		Tracing definitions.Flag
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	if body.Tracing {
		return nil, badRequest("tracing is not supported")
	}
	c.edits.Lock()
	defer c.edits.Unlock()
	spec, v := meta.VHostSpec{Name: c.arg("name")}, c.state.VHost(c.arg("name"))
	if v != nil {
		spec = *v.Spec()
	}
	body.QueueType = cmp.Or(body.QueueType, body.OldType)
	body.ApplyTo(&spec)
	commands := []meta.Command{spec}
	// As in RabbitMQ, whoever makes a virtual host may do anything in it.
	if v == nil && !c.private && c.state.User(c.user.Name) != nil {
		commands = append(commands, meta.Permission{VHost: spec.Name, User: c.user.Name, Configure: ".*", Write: ".*", Read: ".*"})
	}
	return putStatus(v != nil), c.Engine.Change(commands...)
}

func (c *call) deleteVHost() (any, error) {
	c.edits.Lock()
	defer c.edits.Unlock()
	err := c.Engine.Change(meta.DeleteVHost{Name: c.vhost.Name})
	if meta.Refused(err, meta.PreconditionFailed) {
		err = &problem{http.StatusPreconditionFailed, "precondition_failed",
			"Refusing to delete virtual host '" + c.vhost.Name + "' because it is protected from deletion"}
	}
	return noContent, err
}

// editVHost changes part of the virtual host in the path.
func (c *call) editVHost(edit func(*meta.VHostSpec)) error {
	c.edits.Lock()
	defer c.edits.Unlock()
	if c.state.VHost(c.vhost.Name) != c.vhost {
		return errNotFound
	}
	spec := *c.vhost.Spec()
	edit(&spec)
	return c.Engine.Change(spec)
}

func protectVHost(protected bool) func(*call) (any, error) {
	return func(c *call) (any, error) {
		return noContent, c.editVHost(func(spec *meta.VHostSpec) { spec.Protected = protected })
	}
}

func (c *call) listVHostLimits() (any, error) {
	var all []object
	for _, v := range c.visibleVHosts() {
		if limits := v.Spec().Limits; len(limits) > 0 {
			all = append(all, object{{"vhost", v.Name}, {"value", limits}})
		}
	}
	return c.listObjects(all)
}

// limitChange returns what a PUT or a DELETE of one limit makes of all of them.
func (c *call) limitChange() (func(meta.Limits) meta.Limits, error) {
	var body struct{ Value *definitions.Integer }
	if c.r.Method == http.MethodPut {
		if err := c.decode(&body, "value"); err != nil {
			return nil, err
		}
	}
	return func(before meta.Limits) meta.Limits {
		after := meta.Limits{}
		maps.Copy(after, before)
		if delete(after, c.arg("name")); body.Value != nil {
			after[c.arg("name")] = int64(*body.Value)
		}
		return after
	}, nil
}

func (c *call) setVHostLimit() (any, error) {
	change, err := c.limitChange()
	if err != nil {
		return nil, err
	}
	return noContent, invalid(c.editVHost(func(spec *meta.VHostSpec) { spec.Limits = change(spec.Limits) }))
}
