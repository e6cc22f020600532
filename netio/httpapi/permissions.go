package httpapi

import (
	"cmp"

	"github.com/lepusmq/lepus/engine/meta"
)

func showPermission(o object, p *meta.Permission) object {
	return append(o, object{{"user", p.User}, {"vhost", p.VHost}, {"configure", p.Configure}, {"write", p.Write}, {"read", p.Read}}...)
}

func showTopicPermission(o object, p *meta.TopicPermission) object {
	return append(o, object{{"user", p.User}, {"vhost", p.VHost}, {"exchange", p.Exchange}, {"write", p.Write}, {"read", p.Read}}...)
}

// names reports whether the path has that value for a segment, or has no such segment.
func (c *call) names(segment, value string) bool { return cmp.Or(c.arg(segment), value) == value }

func (c *call) namesUnknownUser() bool {
	return c.arg("user") != "" && c.state.User(c.arg("user")) == nil
}

func (c *call) listPermissions() (any, error) {
	if c.namesUnknownUser() {
		return nil, errNotFound
	}
	var found []*meta.Permission
	for _, v := range c.scope() {
		for _, p := range v.Permissions() {
			if c.names("user", p.User) {
				found = append(found, p)
			}
		}
	}
	return list(c, found, showPermission)
}

func (c *call) getPermission() (any, error) {
	if p := c.vhost.Permission(c.arg("user")); p != nil {
		return showPermission(nil, p), nil
	}
	return nil, errNotFound
}

// grant issues a command that gives the user in the path a permission.
func (c *call) grant(command meta.Command, existed bool) (any, error) {
	err := c.Engine.Change(command)
	if meta.Refused(err, meta.NotFound) {
		err = errNoVHostOrUser
	}
	return putStatus(existed), err
}

func (c *call) putPermission() (any, error) {
	var p meta.Permission
	if err := c.decode(&p, "configure", "write", "read"); err != nil {
		return nil, err
	}
	p.VHost, p.User = c.vhost.Name, c.arg("user")
	return c.grant(p, c.vhost.Permission(p.User) != nil)
}

func (c *call) deletePermission() (any, error) {
	if c.vhost.Permission(c.arg("user")) == nil {
		return nil, errNotFound
	}
	return noContent, c.Engine.Change(meta.ClearPermission{VHost: c.vhost.Name, User: c.arg("user")})
}

func (c *call) topicPermissions() (found []*meta.TopicPermission) {
	for _, v := range c.scope() {
		for _, p := range v.TopicPermissions() {
			if c.names("user", p.User) && c.names("exchange", p.Exchange) {
				found = append(found, p)
			}
		}
	}
	return found
}

func (c *call) listTopicPermissions() (any, error) {
	if c.namesUnknownUser() {
		return nil, errNotFound
	}
	return list(c, c.topicPermissions(), showTopicPermission)
}

func (c *call) getTopicPermissions() (any, error) {
	if len(c.topicPermissions()) == 0 {
		return nil, errNotFound
	}
	return c.listTopicPermissions()
}

func (c *call) putTopicPermission() (any, error) {
	var p meta.TopicPermission
	if err := c.decode(&p, "exchange", "write", "read"); err != nil {
		return nil, err
	}
	p.VHost, p.User = c.vhost.Name, c.arg("user")
	return c.grant(p, c.vhost.TopicPermission(p.User, p.Exchange) != nil)
}

func (c *call) deleteTopicPermissions() (any, error) {
	if len(c.topicPermissions()) == 0 {
		return nil, errNotFound
	}
	return noContent, c.Engine.Change(meta.ClearTopicPermissions{VHost: c.vhost.Name, User: c.arg("user"), Exchange: c.arg("exchange")})
}
