package definitions

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/bridge"
)

const (
	// HashingPrefix comes before the name of an algorithm for passwords.
	HashingPrefix = "rabbit_password_hashing_"
	// LimitsComponent is that of the parameter as which the limits of a virtual host can also be reached.
	LimitsComponent = "vhost-limits"
	// OperatorPolicyComponent is that of the parameters as which a file has operator policies.
	OperatorPolicyComponent = "operator_policy"
)

// A VHost is what a file and a request both say of a virtual host.
type VHost struct {
	Description *string
	Tags        tagList
	QueueType   *string `json:"default_queue_type"`
	Protected   *Flag   `json:"protected_from_deletion"`
}

// ApplyTo keeps what is not mentioned.
func (m *VHost) ApplyTo(spec *meta.VHostSpec) {
	spec.Description = *cmp.Or(m.Description, &spec.Description)
	spec.Protected = bool(*cmp.Or(m.Protected, new(Flag(spec.Protected))))
	if spec.DefaultQueueType = *cmp.Or(m.QueueType, &spec.DefaultQueueType); spec.DefaultQueueType == "undefined" {
		spec.DefaultQueueType = ""
	}
	if m.Tags != nil {
		spec.Tags = m.Tags
	}
}

// A User is the same for a user.
type User struct {
	Password *string
	Hash     *string `json:"password_hash"`
	Hashing  string  `json:"hashing_algorithm"`
	Tags     tagList
	Limits   meta.Limits
}

// ApplyTo keeps what the body does not mention. An empty password or hash is one that nobody can log in with.
func (body *User) ApplyTo(u *meta.User, usual string) (err error) {
	if body.Tags != nil {
		u.Tags = body.Tags
	}
	if body.Limits != nil {
		u.Limits = body.Limits
	}
	if body.Password == nil && body.Hash == nil {
		u.Hashing = cmp.Or(u.Hashing, meta.Hashing(usual))
		return nil
	}
	u.Hashing = meta.Hashing(cmp.Or(strings.TrimPrefix(strings.ToLower(body.Hashing), HashingPrefix), usual))
	password, hash := *cmp.Or(body.Password, new("")), *cmp.Or(body.Hash, new(""))
	switch {
	case !slices.Contains([]meta.Hashing{"sha256", "sha512", "md5"}, u.Hashing):
		return faultf("unknown hashing_algorithm '%s'", body.Hashing)
	case password != "" && hash != "":
		return faultf("both_password_and_password_hash_are_provided")
	case password != "":
		u.PasswordHash = u.Hashing.Hash(password)
	default:
		if u.PasswordHash, err = base64.StdEncoding.DecodeString(hash); err != nil {
			return faultf("not_base64")
		}
	}
	return nil
}

// A Policy is the same for a policy.
type Policy struct {
	Pattern    *string
	ApplyTo    string `json:"apply-to"`
	Priority   Integer
	Definition map[string]json.RawMessage
}

// Command returns the one that sets the policy.
func (p *Policy) Command(vhost, name string, operator bool) (meta.Policy, error) {
	if err := cmp.Or(need("pattern", p.Pattern != nil), need("definition", p.Definition != nil)); err != nil {
		return meta.Policy{}, err
	}
	return meta.Policy{
		VHost: vhost, Name: name, Operator: operator,
		Pattern: *p.Pattern, ApplyTo: p.ApplyTo, Priority: int64(p.Priority), Definition: p.Definition,
	}, nil
}

// CheckParameter takes no user where the virtual hosts that a link names may be yet to come.
func CheckParameter(ctx context.Context, p meta.Parameter, user *access.Principal) error {
	if p.VHost != "" {
		return bridge.Check(ctx, p, user)
	}
	if name := ""; p.Name == meta.ClusterNameParameter && (json.Unmarshal(p.Value, &name) != nil || name == "") {
		return faultf("the name of a cluster must be a string that is not empty")
	}
	return nil
}
