package front

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
)

// Change applies a command that [access.ToChange] knows, and then calls done. If the user
// may not, it only returns the error, which may be [ErrAsking].
func (c *Client) Change(command meta.Command, done func(error)) error {
	err := c.Permit(access.ToChange(command)...)
	if err == nil {
		c.Session.Change(command, done)
	}
	return err
}

// ToDeclare returns what declaring a queue in the session's virtual host needs.
func (c *Client) ToDeclare(spec meta.QueueSpec) []access.Question {
	return access.ToDeclareQueue(meta.DeclareQueue{VHost: c.VHost(), QueueSpec: spec})
}
