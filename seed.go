package lepus

import "github.com/lepusmq/lepus/engine/meta"

// seed makes the default virtual host and user, at the first start alone.
func (b *Broker) seed() error {
	if b.engine.State.IsSeeded() {
		return nil
	}
	s, hashing := &b.settings, meta.Hashing(b.settings.PasswordHashing)
	rights := s.DefaultPermissions
	return b.engine.Change(
		meta.AddVHost{Name: s.DefaultVHost},
		meta.PutUser{User: meta.User{Name: s.DefaultUser, PasswordHash: hashing.Hash(s.DefaultPass), Hashing: hashing, Tags: s.DefaultUserTags}},
		meta.Permission{VHost: s.DefaultVHost, User: s.DefaultUser, Configure: rights.Configure, Write: rights.Write, Read: rights.Read},
		meta.Seeded{},
	)
}
