package lepus

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/tuning"
)

// newState returns the empty metadata of a broker with those settings.
func newState(shards int, s *tuning.Settings) (*meta.State, error) {
	state, q := meta.New(shards), &s.Quotas
	state.DefaultQueueType = s.DefaultQueueType
	state.Quotas = meta.Quotas{Counts: q.Counts, Parameters: q.Parameters, ClosedQueueTypes: q.ClosedQueueTypes, DeniedFeatures: q.DeniedFeatures}
	for _, name := range slices.Sorted(maps.Keys(q.VHostLimits)) {
		p := q.VHostLimits[name]
		state.Quotas.Provisions = append(state.Quotas.Provisions, meta.Provision{VHosts: p.VHosts, Values: p.Values})
	}
	for _, name := range slices.Sorted(maps.Keys(q.OperatorPolicies)) {
		p := q.OperatorPolicies[name]
		policy := &meta.Policy{Name: name, Pattern: p.Queues, ApplyTo: p.ApplyTo}
		state.Quotas.Provisions = append(state.Quotas.Provisions, meta.Provision{VHosts: p.VHosts, Policy: policy, Values: p.Values})
	}
	for _, name := range slices.Sorted(maps.Keys(q.Users)) {
		u := q.Users[name]
		user := &meta.User{Name: name, Hashing: meta.Hashing(s.PasswordHashing), Tags: u.Tags}
		if u.Password != "" {
			user.PasswordHash = user.Hashing.Hash(u.Password)
		}
		rights := meta.Permission{Configure: u.Configure, Read: u.Read, Write: u.Write}
		state.Quotas.Provisions = append(state.Quotas.Provisions, meta.Provision{VHosts: u.VHosts, User: user, Permission: rights})
	}
	if err := state.Quotas.Check(); err != nil {
		return nil, fmt.Errorf("default_limits, default_policies or default_users: %w", err)
	}
	return state, nil
}
