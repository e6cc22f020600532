package httpapi

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
)

const (
	sessionTime = 8 * time.Hour
	// Beyond these, a login ends the oldest session: the user's own, or anyone's.
	mostSessionsOfUser = 64
	mostSessions       = 4096
)

// A session is a login from the web UI. It never changes.
type session struct {
	user *access.Principal
	// record is the broker's own user of that name at the login, if any.
	record   *meta.User
	loopback bool
	ends     time.Time
}

// sessions are kept by the hashes of their tokens, so that the time of a lookup tells nothing.
type sessions struct {
	mu     sync.Mutex
	byHash map[[sha256.Size]byte]*session
}

func (all *sessions) start(s *session) (token string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byHash == nil {
		all.byHash = map[[sha256.Size]byte]*session{}
	}
	all.makeRoom(mostSessionsOfUser, func(other *session) bool { return other.user.Name == s.user.Name })
	all.makeRoom(mostSessions, func(*session) bool { return true })
	token = rand.Text()
	all.byHash[sha256.Sum256([]byte(token))] = s
	return token
}

func (all *sessions) makeRoom(most int, counts func(*session) bool) {
	counted := slices.DeleteFunc(slices.Collect(maps.Values(all.byHash)), func(s *session) bool { return !counts(s) })
	if len(counted) >= most {
		oldest := slices.MinFunc(counted, func(a, b *session) int { return a.ends.Compare(b.ends) })
		maps.DeleteFunc(all.byHash, func(_ [sha256.Size]byte, s *session) bool { return s == oldest })
	}
}

func (all *sessions) find(token string, now time.Time) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byHash[sha256.Sum256([]byte(token))]; s != nil && now.Before(s.ends) {
		return s
	}
	return nil
}

func (all *sessions) end(token string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byHash, sha256.Sum256([]byte(token)))
}
