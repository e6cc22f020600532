package meta

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2"
)

// A Right is a kind of access to a queue or an exchange.
type Right uint8

// The rights.
const (
	Configure Right = iota
	Write
	Read
)

func (r Right) String() string { return [...]string{"configure", "write", "read"}[r] }

// AccessVersion grows with every change to users and permissions, so that an answer can be kept until then.
func (s *State) AccessVersion() uint64 { return s.accessVersion.Load() }

// A Permission lets a user into a virtual host, with a pattern of names for each
// right. As a command, it sets that.
type Permission struct {
	VHost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`

	patterns [3]pattern
}

// compileRight reads an empty pattern as one that allows no name.
func compileRight(source string) (pattern, error) { return compile(cmp.Or(source, `[^\s\S]`)) }

// Allows reports whether the user has a right to a name. The default exchange's is "amq.default".
func (c *Permission) Allows(right Right, name string) bool { return c.patterns[right].matches(name) }

// AllowsAll reports whether the right's pattern is ".*".
func (c *Permission) AllowsAll(right Right) bool { return c.patterns[right] == pattern{} }

// IsPrompt reports whether [Permission.Allows] is quick enough for a loop.
func (c *Permission) IsPrompt(right Right, name string) bool { return c.patterns[right].isPrompt(name) }

// Permission returns a user's permission, or nil.
func (v *VHost) Permission(user string) *Permission {
	p, _ := v.permissions.GetString(user)
	return p
}

// Permissions returns all, in order of user.
func (v *VHost) Permissions() []*Permission { return sortedValues(&v.permissions) }

func (s *State) userIn(vhost, user string) (*VHost, error) {
	v, err := s.existingVHost(vhost)
	if err == nil && s.User(user) == nil {
		return nil, noUser(user)
	}
	return v, err
}

func (c Permission) apply(s *State) error {
	v, err := s.userIn(c.VHost, c.User)
	for right, source := range []string{c.Configure, c.Write, c.Read} {
		if err == nil {
			c.patterns[right], err = compileRight(source)
		}
	}
	if err != nil {
		return err
	}
	v.permissions.Set(c.User, &c)
	s.put(document{"permission", c.VHost, c.User, ""}, c)
	s.accessVersion.Add(1)
	return nil
}

// ClearPermission removes a user's permission, if there is one.
type ClearPermission struct{ VHost, User string }

func (c ClearPermission) apply(s *State) error {
	v, err := s.userIn(c.VHost, c.User)
	if err == nil {
		s.revoke(v, c.User)
	}
	return err
}

func (s *State) revoke(v *VHost, user string) {
	v.permissions.Delete(user)
	s.remove(document{"permission", v.Name, user, ""})
	s.accessVersion.Add(1)
}

// A TopicPermission limits the routing keys that a user may publish with (Write)
// and bind with (Read) on one topic exchange. As a command, it sets that.
// In its patterns, {username}, {vhost} and, for a client of MQTT, {client_id} stand for those.
type TopicPermission struct {
	VHost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`

	patterns [3]pattern
}

// Allows reports whether the user has the right, Write or Read, to a routing key.
// The client's identifier is empty if it has none.
func (c *TopicPermission) Allows(right Right, key, clientID string) bool {
	source := c.source(right)
	if clientID == "" || !strings.Contains(source, clientVariable) {
		return c.patterns[right].matches(key)
	}
	// A client chooses its identifier, and with a wildcard for one would bind to the keys of all others.
	if right == Read && strings.ContainsAny(clientID, "*#") {
		return false
	}
	own, err := c.compile(source, regexp2.Escape(clientID))
	return err == nil && own.matches(key)
}

const clientVariable = "{client_id}"

func (c *TopicPermission) compile(source, client string) (pattern, error) {
	return compileRight(strings.NewReplacer("{username}", regexp2.Escape(c.User), "{vhost}", regexp2.Escape(c.VHost), clientVariable, client).Replace(source))
}

// IsPrompt reports whether [TopicPermission.Allows] is quick enough for a loop.
func (c *TopicPermission) IsPrompt(right Right, key, clientID string) bool {
	p := c.patterns[right]
	p.instructions += strings.Count(c.source(right), clientVariable) * len(clientID)
	return p.instructions <= mostInstructions && p.isPrompt(key)
}

func (c *TopicPermission) source(right Right) string {
	return [...]string{Write: c.Write, Read: c.Read}[right]
}

// TopicPermission returns a user's limits on an exchange, or nil if there are none.
func (v *VHost) TopicPermission(user, exchange string) *TopicPermission {
	all, _ := v.topicPermissions.GetString(user)
	if i := slices.IndexFunc(all, func(p *TopicPermission) bool { return p.Exchange == exchange }); i >= 0 {
		return all[i]
	}
	return nil
}

// TopicPermissions returns all, in order of user.
func (v *VHost) TopicPermissions() []*TopicPermission {
	return slices.Concat(sortedValues(&v.topicPermissions)...)
}

func (c TopicPermission) apply(s *State) error {
	v, err := s.userIn(c.VHost, c.User)
	if err == nil {
		c.patterns[Write], err = c.compile(c.Write, clientVariable)
	}
	if err == nil {
		c.patterns[Read], err = c.compile(c.Read, clientVariable)
	}
	if err != nil {
		return err
	}
	all, _ := v.topicPermissions.GetString(c.User)
	others := slices.DeleteFunc(slices.Clone(all), func(p *TopicPermission) bool { return p.Exchange == c.Exchange })
	v.topicPermissions.Set(c.User, append(others, &c))
	s.put(document{"topic permission", c.VHost, c.User, c.Exchange}, c)
	s.accessVersion.Add(1)
	return nil
}

// ClearTopicPermissions removes a user's limits on one exchange or, if that is empty, on all.
type ClearTopicPermissions struct{ VHost, User, Exchange string }

func (c ClearTopicPermissions) apply(s *State) error {
	v, err := s.userIn(c.VHost, c.User)
	if err == nil {
		s.revokeTopics(v, c.User, func(exchange string) bool { return c.Exchange == "" || exchange == c.Exchange })
	}
	return err
}

func (s *State) revokeTopics(v *VHost, user string, chosen func(exchange string) bool) {
	all, _ := v.topicPermissions.GetString(user)
	var kept []*TopicPermission
	for _, p := range all {
		if chosen(p.Exchange) {
			s.remove(document{"topic permission", v.Name, user, p.Exchange})
		} else {
			kept = append(kept, p)
		}
	}
	if len(kept) > 0 {
		v.topicPermissions.Set(user, kept)
	} else {
		v.topicPermissions.Delete(user)
	}
	s.accessVersion.Add(1)
}
