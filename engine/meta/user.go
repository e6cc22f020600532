package meta

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/json"
	"hash"
	"slices"
)

const saltSize = 4

// A Hashing is a way to hash passwords: "sha256", "sha512" or "md5".
type Hashing string

var hashings = map[Hashing]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New, "md5": md5.New}

// Hash returns a hash for [User.PasswordHash], with a new salt.
func (h Hashing) Hash(password string) []byte {
	salt := make([]byte, saltSize)
	_, _ = rand.Read(salt) // never fails
	return h.withSalt(salt, []byte(password))
}

func (h Hashing) withSalt(salt, password []byte) []byte {
	sum := hashings[h]()
	sum.Write(salt)
	sum.Write(password)
	return sum.Sum(slices.Clone(salt))
}

// A User may log in. One that the state has returned never changes.
type User struct {
	Name string `json:"name"`
	// PasswordHash is RabbitMQ's: a salt, then the hash of the salt and the
	// password. If it is empty, no password is right.
	PasswordHash []byte   `json:"password_hash"`
	Hashing      Hashing  `json:"hashing"`
	Tags         []string `json:"tags"`
	// Limits may have MaxConnections and MaxChannels.
	Limits Limits `json:"limits"`
}

// Limits are bounds by their names. One that is absent or negative is none.
type Limits map[string]int64

// The limits.
const (
	MaxConnections = "max-connections"
	MaxChannels    = "max-channels"
	MaxQueues      = "max-queues"
)

// UnmarshalJSON refuses a limit that is null, which encoding/json would read as zero: the tightest there is.
func (l *Limits) UnmarshalJSON(text []byte) error {
	var given map[string]*int64
	if err := json.Unmarshal(text, &given); err != nil || given == nil {
		return err
	}
	*l = Limits{}
	for name, limit := range given {
		if limit == nil {
			return Errorf(PreconditionFailed, "the limit '%s' must be an integer, not null", name)
		}
		(*l)[name] = *limit
	}
	return nil
}

// Reached reports whether there is no room beyond count, and the limit.
func (l Limits) Reached(name string, count int64) (limit int64, reached bool) {
	limit, set := l[name]
	return limit, set && limit >= 0 && count >= limit
}

func (l Limits) check(names ...string) error {
	for name := range l {
		if !slices.Contains(names, name) {
			return Errorf(PreconditionFailed, "unknown limit '%s'", name)
		}
	}
	return nil
}

// User returns the user of that name, or nil.
func (s *State) User(name string) *User {
	u, _ := s.users.GetString(name)
	return u
}

// Users returns all users, in order of name.
func (s *State) Users() []*User { return sortedValues(&s.users) }

// PutUser adds or replaces a user.
type PutUser struct{ User }

func (c PutUser) apply(s *State) error {
	if err := checkName("user", c.Name); err != nil {
		return err
	}
	if hashings[c.Hashing] == nil {
		return Errorf(PreconditionFailed, "unknown password hashing '%s'", c.Hashing)
	}
	if err := c.Limits.check(MaxConnections, MaxChannels); err != nil {
		return err
	}
	s.users.Set(c.Name, &c.User)
	s.put(document{kind: "user", name: c.Name}, c)
	s.accessVersion.Add(1)
	return nil
}

// DeleteUser removes a user with all their permissions, and ends their connections.
type DeleteUser struct{ Name string }

func (c DeleteUser) apply(s *State) error {
	if s.User(c.Name) == nil {
		return noUser(c.Name)
	}
	s.users.Delete(c.Name)
	s.remove(document{kind: "user", name: c.Name})
	for _, v := range s.vhosts.All() {
		s.revoke(v, c.Name)
		s.revokeTopics(v, c.Name, func(string) bool { return true })
	}
	s.effects.DeletedUser = c.Name
	s.accessVersion.Add(1)
	return nil
}

func noUser(name string) error { return Errorf(NotFound, "no user '%s'", name) }

// nobody stands in for a user who is unknown or has no password, so that
// refusing one takes as long as refusing a wrong password.
var nobody = &User{Hashing: "sha256", PasswordHash: make([]byte, saltSize+sha256.Size)}

// Authenticate returns the user with that name and password, or nil.
func (s *State) Authenticate(name string, password []byte) *User {
	user := s.User(name)
	if user == nil || len(user.PasswordHash) <= saltSize {
		user = nobody
	}
	if subtle.ConstantTimeCompare(user.Hashing.withSalt(user.PasswordHash[:saltSize], password), user.PasswordHash) != 1 || user == nobody {
		return nil
	}
	return user
}
