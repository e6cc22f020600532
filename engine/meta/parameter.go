package meta

import (
	"encoding/json"
	"slices"

	"github.com/lepusmq/lepus/engine/route"
)

// A Parameter is a value that is kept for a component, which the state knows
// nothing of. With no virtual host and no component, it is global. As a command, it sets that.
type Parameter struct {
	VHost     string          `json:"vhost"`
	Component string          `json:"component"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
	By        Declarer        `json:"by,omitzero"`
}

// A Declarer is the user who has set a parameter. With no name, it is whoever holds the data directory.
type Declarer struct {
	Name string `json:"name"`
	// External says that a back end elsewhere has the user's permissions. Tags are those that one gave.
	External bool     `json:"external,omitzero"`
	Tags     []string `json:"tags,omitzero"`
}

// Parameters returns those of the virtual host, in order of component and name.
func (v *VHost) Parameters() []*Parameter { return sortedValues(&v.parameters) }

// GlobalParameters returns those of no virtual host, in order of name.
func (s *State) GlobalParameters() []*Parameter {
	return slices.DeleteFunc(sortedValues(&s.parameters), func(p *Parameter) bool { return p.Component == bookmarkComponent })
}

// GlobalParameter returns the one of that name, or nil.
func (s *State) GlobalParameter(name string) *Parameter {
	p, _ := s.parameters.GetString(parameterKey("", name))
	return p
}

// ClusterNameParameter is the global parameter that renames the cluster.
const ClusterNameParameter = "cluster_name"

// ClusterName returns the name that the cluster has been given, or else the configured one.
// If that is only the node's, all members go by the name of the first.
func (s *State) ClusterName(configured string) string {
	if members := s.Members(); len(members) > 0 && s.MemberNamed(configured) != nil {
		configured = members[0].Name
	}
	if p := s.GlobalParameter(ClusterNameParameter); p != nil {
		_ = json.Unmarshal(p.Value, &configured) // if it is no string, it is no name
	}
	return configured
}

func (s *State) parametersOf(vhost string) (*route.Map[*Parameter], error) {
	if vhost == "" {
		return &s.parameters, nil
	}
	v, err := s.existingVHost(vhost)
	if err != nil {
		return nil, err
	}
	return &v.parameters, nil
}

func parameterKey(component, name string) string { return component + "\x00" + name }

func (c Parameter) apply(s *State) error {
	parameters, err := s.parametersOf(c.VHost)
	switch {
	case err != nil:
		return err
	case !json.Valid(c.Value):
		return Errorf(PreconditionFailed, "the value of parameter '%s' is not JSON", c.Name)
	}
	if err := checkName("parameter", c.Name); err != nil {
		return err
	}
	parameters.Set(parameterKey(c.Component, c.Name), &c)
	if s.put(document{"parameter", c.VHost, c.Component, c.Name}, c); c.Component != bookmarkComponent {
		s.relink()
	}
	return nil
}

// DeleteParameter removes a parameter.
type DeleteParameter struct{ VHost, Component, Name string }

func (c DeleteParameter) apply(s *State) error {
	parameters, err := s.parametersOf(c.VHost)
	if err != nil {
		return err
	}
	if _, exists := parameters.GetString(parameterKey(c.Component, c.Name)); !exists {
		return Errorf(NotFound, "no parameter '%s'", c.Name)
	}
	parameters.Delete(parameterKey(c.Component, c.Name))
	s.remove(document{"parameter", c.VHost, c.Component, c.Name})
	s.relink()
	return nil
}
