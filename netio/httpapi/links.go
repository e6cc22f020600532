package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/bridge"
)

// links returns those that the user may see, of all virtual hosts or of the one in the path.
func (c *call) links(shovels bool) []bridge.Status {
	entered := map[string]bool{"": c.vhost == nil && c.isAdministrator()} // a static shovel is in none
	for _, v := range c.enteredVHosts() {
		entered[v.Name] = true
	}
	return slices.DeleteFunc(c.Links.Statuses(), func(s bridge.Status) bool { return s.Kind.IsShovel() != shovels || !entered[s.VHost] })
}

// federationLinks can be narrowed to those of one queue or exchange.
func (c *call) federationLinks() []bridge.Status {
	all := c.links(false)
	for _, kind := range []string{string(bridge.FederatedExchange), string(bridge.FederatedQueue)} {
		if name := c.query.Get(kind); name != "" {
			all = slices.DeleteFunc(all, func(s bridge.Status) bool { return string(s.Kind) != kind || s.Name != name })
		}
	}
	return all
}

func (c *call) listShovels() (any, error) { return list(c, c.links(true), showShovel) }

func (c *call) listFederationLinks() (any, error) {
	return list(c, c.federationLinks(), showFederationLink)
}

func (c *call) listDownFederationLinks() (any, error) {
	return list(c, slices.DeleteFunc(c.federationLinks(), func(s bridge.Status) bool { return !isDown(s) }), showFederationLink)
}

// findShovel returns the parameter of the one in the path, or nil.
func (c *call) findShovel() *meta.Parameter {
	c.r.SetPathValue("component", bridge.ShovelComponent)
	return c.findParameter()
}

// getShovel gives passwords only to those who could also read the parameter.
func (c *call) getShovel() (any, error) {
	p := c.findShovel()
	if p == nil {
		return nil, errNotFound
	} else if c.isPolicymaker() {
		return showParameter(nil, p), nil
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(p.Value, &keys); err != nil {
		return nil, err
	}
	for _, name := range []string{"src-uri", "dest-uri"} {
		keys[name] = maskedURIs(keys[name])
	}
	masked := *p
	masked.Value = quoted(keys)
	return showParameter(nil, &masked), nil
}

// maskedURIs takes one, or a list.
func maskedURIs(value json.RawMessage) json.RawMessage {
	if one := ""; json.Unmarshal(value, &one) == nil {
		return quoted(bridge.Masked(one))
	}
	var all []string
	_ = json.Unmarshal(value, &all) // it was checked
	for i, uri := range all {
		all[i] = bridge.Masked(uri)
	}
	return quoted(all)
}

func (c *call) deleteShovel() (any, error) {
	p := c.findShovel()
	if p == nil {
		return noContent, nil // as in RabbitMQ
	}
	protection := bridge.ProtectionOf(p.Value)
	if !protection.Protected {
		return c.deleteParameter()
	}
	reason := fmt.Sprintf("Cannot delete protected shovel '%s' in virtual host '%s'.", p.Name, p.VHost)
	if protection.Owner != "" {
		reason += " It belongs to " + protection.Owner + "."
	}
	return nil, &problem{http.StatusMethodNotAllowed, "Protected", reason + " Delete its parameter, as delete_shovel --force does."}
}

// restartShovel takes a path with no virtual host to mean a static one.
func (c *call) restartShovel() (any, error) {
	found := c.restartLink(true, func(s bridge.Status) bool { return s.VHost == c.arg("vhost") && s.Name == c.arg("name") })
	// One that is defined and has no status is about to start as it is.
	_, defined := c.Settings.StaticShovels[c.arg("name")]
	if c.vhost != nil {
		defined = c.findShovel() != nil
	}
	if !found && !defined {
		return nil, errNotFound
	}
	return noContent, nil
}

// restartFederationLink passes over the node in the path: an ID is the same on all, and the link may have moved.
func (c *call) restartFederationLink() (any, error) {
	if !c.restartLink(false, func(s bridge.Status) bool { return s.ID == c.arg("id") }) {
		return nil, errNotFound
	}
	return noContent, nil
}

func (c *call) restartLink(isShovel bool, isMeant func(bridge.Status) bool) (found bool) {
	all := c.links(isShovel)
	i := slices.IndexFunc(all, isMeant)
	return i >= 0 && c.Links.Restart(all[i].ID)
}
