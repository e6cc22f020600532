package httpapi

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

func showUser(o object, u *meta.User) object {
	var limits any = object{}
	if len(u.Limits) > 0 {
		limits = u.Limits
	}
	return append(o, object{
		{"name", u.Name}, {"password_hash", base64.StdEncoding.EncodeToString(u.PasswordHash)},
		{"hashing_algorithm", definitions.HashingPrefix + string(u.Hashing)}, {"tags", orEmpty(u.Tags)}, {"limits", limits},
	}...)
}

func (c *call) listUsers() (any, error) { return list(c, c.state.Users(), showUser) }

func (c *call) listUsersWithoutPermissions() (any, error) {
	vhosts := c.state.VHosts()
	return list(c, slices.DeleteFunc(c.state.Users(), func(u *meta.User) bool {
		return slices.ContainsFunc(vhosts, func(v *meta.VHost) bool { return v.Permission(u.Name) != nil })
	}), showUser)
}

func (c *call) getUser() (any, error) {
	if u := c.state.User(c.arg("user")); u != nil {
		return showUser(nil, u), nil
	}
	return nil, errNotFound
}

// checkUnprotected keeps a user with the tag "protected" from changes over the network.
func (c *call) checkUnprotected(u *meta.User) error {
	if u != nil && !c.private && slices.Contains(u.Tags, "protected") {
		return badRequest("User updates via API are disabled for this user")
	}
	return nil
}

func (c *call) putUser() (any, error) {
	var body definitions.User
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	c.edits.Lock()
	defer c.edits.Unlock()
	before := c.state.User(c.arg("user"))
	after := *cmp.Or(before, &meta.User{Name: c.arg("user")})
	if err := cmp.Or(c.checkUnprotected(before), body.ApplyTo(&after, c.Settings.PasswordHashing)); err != nil {
		return nil, err
	}
	return putStatus(before != nil), c.Engine.Change(meta.PutUser{User: after})
}

func (c *call) deleteUser() (any, error) {
	if c.state.User(c.arg("user")) == nil {
		return nil, errNotFound
	}
	return noContent, c.removeUsers(c.arg("user"))
}

func (c *call) deleteUsers() (any, error) {
	var body struct{ Users []string }
	if err := c.decode(&body, "users"); err != nil {
		return nil, err
	}
	slices.Sort(body.Users)
	return noContent, c.removeUsers(slices.Compact(body.Users)...)
}

// removeUsers passes over those that do not exist.
func (c *call) removeUsers(names ...string) error {
	c.edits.Lock()
	defer c.edits.Unlock()
	var commands []meta.Command
	for _, name := range names {
		u := c.state.User(name)
		if err := c.checkUnprotected(u); err != nil {
			return err
		} else if u != nil {
			commands = append(commands, meta.DeleteUser{Name: name})
		}
	}
	return c.Engine.Change(commands...)
}

func (c *call) hashPassword() (any, error) {
	return object{{"ok", meta.Hashing(c.Settings.PasswordHashing).Hash(c.arg("password"))}}, nil
}

// listUserLimits shows others' limits only to monitors, where RabbitMQ gives anyone the names.
func (c *call) listUserLimits() (any, error) {
	wanted := c.arg("user")
	if err := require(wanted == "" || wanted == c.user.Name || c.isMonitor(), notTheirs); err != nil {
		return nil, err
	}
	if wanted != "" && c.state.User(wanted) == nil {
		return nil, errNotFound
	}
	var all []object
	for _, u := range c.state.Users() {
		if len(u.Limits) > 0 && cmp.Or(wanted, u.Name) == u.Name && (u.Name == c.user.Name || c.isMonitor()) {
			all = append(all, object{{"user", u.Name}, {"value", u.Limits}})
		}
	}
	return c.listObjects(all)
}

func (c *call) setUserLimit() (any, error) {
	change, err := c.limitChange()
	if err != nil {
		return nil, err
	}
	return c.editUserLimits(change)
}

// setUserLimits sets several as one change, and keeps the others.
func (c *call) setUserLimits() (any, error) {
	var body struct{ Value meta.Limits }
	if err := c.decode(&body, "value"); err != nil {
		return nil, err
	}
	return c.editUserLimits(func(before meta.Limits) meta.Limits {
		after := maps.Collect(maps.All(before))
		maps.Copy(after, body.Value)
		return after
	})
}

func (c *call) editUserLimits(change func(meta.Limits) meta.Limits) (any, error) {
	c.edits.Lock()
	defer c.edits.Unlock()
	before := c.state.User(c.arg("user"))
	if before == nil {
		return nil, errNotFound
	}
	if err := c.checkUnprotected(before); err != nil {
		return nil, err
	}
	after := *before
	after.Limits = change(before.Limits)
	return noContent, invalid(c.Engine.Change(meta.PutUser{User: after}))
}
