package httpapi

import (
	"slices"
	"sort"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

// policies serves the routes of one of the two kinds.
type policies struct{ operator bool }

var (
	userPolicies     = policies{operator: false}
	operatorPolicies = policies{operator: true}
)

func showPolicy(o object, p *meta.Policy) object {
	return append(o, object{
		{"vhost", p.VHost}, {"name", p.Name}, {"pattern", p.Pattern}, {"apply-to", p.ApplyTo}, {"definition", p.Definition}, {"priority", p.Priority},
	}...)
}

func (kind policies) list(c *call) (any, error) {
	var all []*meta.Policy
	for _, v := range c.enteredVHosts() {
		all = append(all, v.Policies()...)
	}
	all = slices.DeleteFunc(all, func(p *meta.Policy) bool { return p.Operator != kind.operator })
	sort.SliceStable(all, func(i, j int) bool { return all[i].Priority < all[j].Priority })
	return list(c, all, showPolicy)
}

func (kind policies) find(c *call) *meta.Policy {
	for _, p := range c.vhost.Policies() {
		if p.Operator == kind.operator && p.Name == c.arg("name") {
			return p
		}
	}
	return nil
}

func (kind policies) get(c *call) (any, error) {
	if p := kind.find(c); p != nil {
		return showPolicy(nil, p), nil
	}
	return nil, errNotFound
}

func (kind policies) put(c *call) (any, error) {
	var body definitions.Policy
	if err := c.decode(&body, "pattern", "definition"); err != nil {
		return nil, err
	}
	policy, err := body.Command(c.vhost.Name, c.arg("name"), kind.operator)
	if err != nil {
		return nil, err
	}
	existed := kind.find(c) != nil
	return putStatus(existed), invalid(c.Engine.Change(policy))
}

func (kind policies) delete(c *call) (any, error) {
	if kind.find(c) == nil {
		return nil, errNotFound
	}
	return noContent, c.Engine.Change(meta.DeletePolicy{VHost: c.vhost.Name, Name: c.arg("name"), Operator: kind.operator})
}
