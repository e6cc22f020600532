package access

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// An address may fail to log in as one user freeFailures times, and as anyone
// ten times that. After that its attempts, right or wrong, take turns at the
// rate at which failures are forgiven, or are refused if the line is too long.
// So one misconfigured program does not lock out the others on its host.
const (
	freeFailures     = 20
	forgivenInSecond = 2
	anyoneFactor     = 10
	longestWait      = 5 * time.Second
	mostSuspects     = 1 << 16
)

var errTooManyFailures = errors.New("too many logins from that address have failed")

type throttle struct {
	mu       sync.Mutex
	suspects map[suspect]*rate.Limiter
}

type suspect struct {
	network netip.Prefix
	user    string
	anyone  bool
}

func suspectsOf(attempt Attempt) [2]suspect {
	peer, bits := attempt.Peer.Unmap(), 32
	if peer.Is6() {
		bits = 64 // a host has at least that to choose from
	}
	network, _ := peer.Prefix(bits)
	return [2]suspect{{network, strings.Clone(attempt.User[:min(len(attempt.User), 255)]), false}, {network: network, anyone: true}}
}

// exhausted returns the limiters of an attempt that have no failure to spare.
func (t *throttle) exhausted(attempt Attempt) (limiters []*rate.Limiter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range suspectsOf(attempt) {
		if limiter := t.suspects[s]; limiter != nil && limiter.Tokens() < 1 {
			limiters = append(limiters, limiter)
		}
	}
	return limiters
}

func (t *throttle) isSlowed(attempt Attempt) bool { return len(t.exhausted(attempt)) > 0 }

// wait takes a turn, which costs as much as a failure. A login that succeeds must have
// that refunded, or a busy client would stay slowed for ever after its password is mended.
func (t *throttle) wait(ctx context.Context, attempt Attempt) (refund func(), err error) {
	limiters := t.exhausted(attempt)
	for _, limiter := range limiters {
		ctx, cancel := context.WithTimeout(ctx, longestWait)
		err := limiter.Wait(ctx)
		if cancel(); err != nil {
			return nil, errTooManyFailures
		}
	}
	return func() {
		for _, limiter := range limiters {
			limiter.ReserveN(time.Now(), -1)
		}
	}, nil
}

func (t *throttle) fail(attempt Attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.suspects == nil {
		t.suspects = map[suspect]*rate.Limiter{}
	}
	if len(t.suspects) >= mostSuspects {
		// Those with most to answer for stay, as long as they are at most half.
		maps.DeleteFunc(t.suspects, func(_ suspect, limiter *rate.Limiter) bool { return limiter.Tokens() >= 1 })
		maps.DeleteFunc(t.suspects, func(suspect, *rate.Limiter) bool { return len(t.suspects) > mostSuspects/2 })
	}
	for _, s := range suspectsOf(attempt) {
		if t.suspects[s] == nil {
			factor := 1
			if s.anyone {
				factor = anyoneFactor
			}
			t.suspects[s] = rate.NewLimiter(rate.Limit(factor*forgivenInSecond), factor*freeFailures)
		}
		t.suspects[s].Allow()
	}
}
