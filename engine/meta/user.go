package meta

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
)

const saltSize = 4

// A User may log in.
type User struct {
	Name string
	// PasswordHash is RabbitMQ's: a salt, then the SHA-256 of the salt and the password.
	PasswordHash []byte
}

// HashPassword returns a hash for [User.PasswordHash], with a new salt.
func HashPassword(password string) []byte {
	salt := make([]byte, saltSize)
	_, _ = rand.Read(salt) // never fails
	return hashWithSalt(salt, []byte(password))
}

func hashWithSalt(salt, password []byte) []byte {
	sum := sha256.Sum256(slices.Concat(salt, password))
	return slices.Concat(salt, sum[:])
}

// PutUser adds or replaces a user.
type PutUser struct{ User }

func (c PutUser) apply(s *State) error { //nolint:unparam // it is a Command
	s.users.Set(c.Name, &c.User)
	return nil
}

// nobody stands in for an unknown user, so that refusing one takes as long as
// refusing a wrong password.
var nobody = &User{PasswordHash: make([]byte, saltSize+sha256.Size)}

// Authenticate returns the user with that name and password, or nil.
func (s *State) Authenticate(name string, password []byte) *User {
	user, known := s.users.GetString(name)
	if !known {
		user = nobody
	}
	if subtle.ConstantTimeCompare(hashWithSalt(user.PasswordHash[:saltSize], password), user.PasswordHash) != 1 || !known {
		return nil
	}
	return user
}
