package lepus

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

// seed imports the definitions, at every start. If there are none, it makes the
// default virtual host and user, at the first start alone.
func (b *Broker) seed() error {
	s := &b.settings
	if len(s.Definitions) > 0 {
		if err := definitions.Load(b.engine, s.Definitions, s.PasswordHashing, b.log); err != nil {
			return err
		}
		return b.engine.Change(meta.Seeded{})
	}
	if b.engine.State.IsSeeded() {
		return nil
	}
	hashing, rights := meta.Hashing(s.PasswordHashing), s.DefaultPermissions
	return b.engine.Change(
		meta.AddVHost{Name: s.DefaultVHost},
		meta.PutUser{User: meta.User{Name: s.DefaultUser, PasswordHash: hashing.Hash(s.DefaultPass), Hashing: hashing, Tags: s.DefaultUserTags}},
		meta.Permission{VHost: s.DefaultVHost, User: s.DefaultUser, Configure: rights.Configure, Write: rights.Write, Read: rights.Read},
		meta.Seeded{},
	)
}
