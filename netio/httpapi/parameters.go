package httpapi

import (
	"cmp"
	"encoding/json"
	"slices"
	"sort"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

// limitsParameter is the one parameter of [definitions.LimitsComponent].
const limitsParameter = "limits"

func quoted(value any) json.RawMessage {
	encoded, _ := json.Marshal(value) // given only strings, limits and what was JSON
	return encoded
}

func showParameter(o object, p *meta.Parameter) object {
	if o = append(o, member{"name", p.Name}, member{"value", p.Value}); p.VHost != "" {
		o = append(o, member{"vhost", p.VHost}, member{"component", p.Component})
	}
	return o
}

// globalParameters adds those that RabbitMQ always has.
func (s *Server) globalParameters() []*meta.Parameter {
	all := append(s.Engine.State.GlobalParameters(),
		&meta.Parameter{Name: meta.ClusterNameParameter, Value: quoted(s.clusterName())},
		&meta.Parameter{Name: "cluster_tags", Value: json.RawMessage("[]")})
	sort.SliceStable(all, func(i, j int) bool { return all[i].Name < all[j].Name })
	return slices.CompactFunc(all, func(a, b *meta.Parameter) bool { return a.Name == b.Name })
}

func (s *Server) clusterName() string {
	return s.Engine.State.ClusterName(cmp.Or(s.Settings.ClusterName, s.Settings.NodeName))
}

func parametersOf(v *meta.VHost) []*meta.Parameter {
	all := v.Parameters()
	if limits := v.Spec().Limits; len(limits) > 0 {
		all = append(all, &meta.Parameter{VHost: v.Name, Component: definitions.LimitsComponent, Name: limitsParameter, Value: quoted(limits)})
	}
	return all
}

func (c *call) listParameters() (any, error) {
	var all []*meta.Parameter
	for _, v := range c.enteredVHosts() {
		all = append(all, parametersOf(v)...)
	}
	return list(c, slices.DeleteFunc(all, func(p *meta.Parameter) bool { return !c.names("component", p.Component) }), showParameter)
}

func (c *call) listParametersOfNoVHost() (any, error) {
	return list(c, c.globalParameters(), showParameter)
}

// findParameter returns the one in the path, which is global if that has no virtual host.
func (c *call) findParameter() *meta.Parameter {
	all := c.globalParameters()
	if c.vhost != nil {
		all = parametersOf(c.vhost)
	}
	for _, p := range all {
		if p.Component == c.arg("component") && p.Name == c.arg("name") {
			return p
		}
	}
	return nil
}

func (c *call) getParameter() (any, error) {
	if p := c.findParameter(); p != nil {
		return showParameter(nil, p), nil
	}
	return nil, errNotFound
}

func (c *call) setParameter(p meta.Parameter) error {
	err := definitions.CheckParameter(c.ctx, p, c.user)
	if p.By = c.user.Declarer(); err == nil {
		err = c.Engine.Change(p)
	}
	return invalid(err)
}

func (c *call) putParameter() (any, error) {
	var body struct{ Value json.RawMessage }
	if err := c.decode(&body, "value"); err != nil {
		return nil, err
	}
	existed := c.findParameter() != nil
	return putStatus(existed), c.setParameter(meta.Parameter{VHost: c.arg("vhost"), Component: c.arg("component"), Name: c.arg("name"), Value: body.Value})
}

func (c *call) deleteParameter() (any, error) {
	err := c.Engine.Change(meta.DeleteParameter{VHost: c.arg("vhost"), Component: c.arg("component"), Name: c.arg("name")})
	if meta.Refused(err, meta.NotFound) {
		err = errNotFound
	}
	return noContent, err
}

func (c *call) putLimitsParameter() (any, error) {
	var body struct{ Value meta.Limits }
	if err := c.decode(&body, "value"); err != nil {
		return nil, err
	}
	if c.arg("name") != limitsParameter {
		return nil, badRequest("the only parameter of %s is %s", definitions.LimitsComponent, limitsParameter)
	}
	existed := len(c.vhost.Spec().Limits) > 0
	return putStatus(existed), invalid(c.editVHost(func(spec *meta.VHostSpec) { spec.Limits = body.Value }))
}

func (c *call) deleteLimitsParameter() (any, error) {
	if c.arg("name") != limitsParameter || len(c.vhost.Spec().Limits) == 0 {
		return nil, errNotFound
	}
	return noContent, c.editVHost(func(spec *meta.VHostSpec) { spec.Limits = nil })
}
