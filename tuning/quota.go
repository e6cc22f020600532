package tuning

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Quotas bound what clients and operators may make. The counts are by the keys that
// RabbitMQ has for them, and one that is absent is no limit.
type Quotas struct {
	Counts     map[string]int64 // of "vhost_max", "cluster_exchange_limit", "cluster_queue_limit" and "channel_max_per_node"
	Parameters map[string]int64 // by component
	// ClosedQueueTypes are those of which no queue may be declared.
	ClosedQueueTypes []string
	// Prefetch is that of a consumer whose channel has set none.
	Prefetch int
	// DeniedFeatures are the deprecated ones that may not be used, by RabbitMQ's names.
	DeniedFeatures []string

	// VHostLimits and OperatorPolicies are for each new virtual host, by their names in the settings.
	VHostLimits, OperatorPolicies map[string]*Provision
	// Users are for each new virtual host too, by name.
	Users map[string]*DefaultUser
}

// A DefaultUser gets permissions in the new virtual hosts whose names match a pattern, and is added if need be.
type DefaultUser struct {
	VHosts                 string
	Password               string // empty if there is none
	Tags                   []string
	Configure, Read, Write string
}

// A Provision is limits, or an operator policy, for the new virtual hosts whose names match a pattern.
type Provision struct {
	VHosts          string
	Queues, ApplyTo string
	Values          map[string]int64 // by their keys in a policy or a limit
}

func (q *Quotas) rows() []setting {
	count := func(key, meaning string) setting {
		return setting{key: key, preset: "infinity", form: entry(&q.Counts, key).orZero("infinity"), meaning: meaning}
	}
	rows := []setting{
		count("channel_max_per_node", "The most channels, and sessions of AMQP 1.0, on all connections together."),
		count("vhost_max", "The most virtual hosts."),
		count("cluster_exchange_limit", "The most exchanges, with the seven that each virtual host starts with."),
		count("cluster_queue_limit", "The most queues."),
		{key: "runtime_parameters.limits.NAME", form: entry(&q.Parameters, ""), meaning: "The most parameters of the component NAME, such as `shovel`."},
		{key: "default_consumer_prefetch", form: defaultPrefetch(&q.Prefetch), meaning: "The prefetch of an AMQP 0-9-1 consumer whose channel has set none."},
	}
	for _, kind := range []string{"classic", "quorum", "stream"} {
		rows = append(rows, setting{key: "queue_types." + kind + ".enabled", preset: "true", meaning: "Whether a queue of that type may be declared.",
			form: exclusion(&q.ClosedQueueTypes, kind)})
	}
	for _, feature := range [][2]string{
		{"amqp_address_v1", "Whether AMQP 1.0 takes the addresses from before RabbitMQ 4.0."},
		{"classic_queue_mirroring", "Whether a policy with `ha-mode` may be set."},
		{"global_qos", "Whether a prefetch limit can be a channel's. If not, the flag `global` counts as clear."},
		{"queue_master_locator", "Whether a new queue may have `x-queue-master-locator`, and a policy that is set `queue-master-locator`."},
		{"transient_nonexcl_queues", "Whether a new queue may be neither durable nor exclusive, as that of a STOMP subscription to a topic is by default."},
	} {
		rows = append(rows, setting{key: "deprecated_features.permit." + feature[0], preset: "true", meaning: feature[1],
			form: exclusion(&q.DeniedFeatures, feature[0])})
	}
	return slices.Concat(rows, q.provisionRows(), q.userRows())
}

// exclusion lists a name if its setting is false.
func exclusion(excluded *[]string, name string) form {
	return choice([]string{"true", "false"}, func(_ string, i int) {
		if i == 1 {
			*excluded = append(*excluded, name)
		}
	})
}

func (q *Quotas) userRows() []setting {
	row := func(key, meaning string, of func(*DefaultUser) form) setting {
		return setting{key: "default_users.NAME." + key, meaning: meaning, form: form{of(new(DefaultUser)).accepts, func(name, value string) error {
			if q.Users == nil {
				q.Users = map[string]*DefaultUser{}
			}
			if q.Users[name] == nil {
				q.Users[name] = &DefaultUser{Configure: ".*", Read: ".*", Write: ".*"}
			}
			return of(q.Users[name]).set(name, value)
		}}}
	}
	return []setting{
		row("vhost_pattern", "The new virtual hosts in which the user NAME gets permissions; by default, all. The user is then added, unless it exists.",
			func(u *DefaultUser) form { return pattern(&u.VHosts) }),
		row("password", "The password that it is added with; by default, none.", func(u *DefaultUser) form { return password(&u.Password) }),
		row("tags", "The tags that it is added with.", func(u *DefaultUser) form {
			return form{"words with commas between them", func(_, value string) error {
				u.Tags = strings.Fields(strings.ReplaceAll(value, ",", " "))
				return nil
			}}
		}),
		row("configure", "What it may declare and delete there; by default, `.*`.", func(u *DefaultUser) form { return pattern(&u.Configure) }),
		row("read", "What it may read there; by default, `.*`.", func(u *DefaultUser) form { return pattern(&u.Read) }),
		row("write", "What it may write to there; by default, `.*`.", func(u *DefaultUser) form { return pattern(&u.Write) }),
	}
}

// entry puts a count under a key or, with none, under the setting's NAME.
func entry(counts *map[string]int64, key string) form {
	var n int
	number := integer(&n, 0, maxInt32)
	return form{number.accepts, func(name, value string) error {
		if *counts == nil {
			*counts = map[string]int64{}
		}
		err := number.set(name, value)
		(*counts)[key+name] = int64(n)
		return err
	}}
}

// defaultPrefetch also takes the tuple of advanced.config, whose first part says whether the limit is a channel's.
func defaultPrefetch(field *int) form {
	number := integer(field, 0, 65535)
	return form{number.accepts + ", or `{false, N}`", func(name, value string) error {
		if inner, ok := strings.CutPrefix(strings.ReplaceAll(value, " ", ""), "{false,"); ok {
			value = strings.TrimSuffix(inner, "}")
		}
		return number.set(name, value)
	}}
}

func (q *Quotas) provisionRows() []setting {
	const limits, policies = "default_limits.vhosts.NAME.", "default_policies.operator.NAME."
	of := func(all *map[string]*Provision, name string) *Provision {
		if *all == nil {
			*all = map[string]*Provision{}
		}
		if (*all)[name] == nil {
			(*all)[name] = &Provision{ApplyTo: "all", Values: map[string]int64{}}
		}
		return (*all)[name]
	}
	text := func(all *map[string]*Provision, accepts string, field func(*Provision) *string) form {
		return form{accepts, func(name, value string) error {
			*field(of(all, name)) = value
			return nil
		}}
	}
	number := func(all *map[string]*Provision, prefix, key string, read func(*int) form, meaning string) setting {
		var n int
		inner := read(&n)
		return setting{key: prefix + key, meaning: meaning, form: form{inner.accepts, func(name, value string) (err error) {
			if n = -1; value != "-1" {
				err = inner.set(name, value)
			}
			of(all, name).Values[strings.ReplaceAll(key, "_", "-")] = int64(n)
			return err
		}}}
	}
	const expression, most, policyKey = "a regular expression", 1 << 53, "That key of its definition."
	whole := func(n *int) form { return form{"a number", integer(n, 0, most).set} }
	size := func(n *int) form { return form{"bytes", byteSize(n, 0, most).set} }
	vhosts := func(p *Provision) *string { return &p.VHosts }
	l, p := &q.VHostLimits, &q.OperatorPolicies
	return []setting{
		{key: limits + "pattern", form: text(l, expression, vhosts), meaning: "The new virtual hosts that get the limits NAME. The first NAME that matches counts."},
		number(l, limits, "max_connections", whole, "Their `max-connections`."),
		number(l, limits, "max_queues", whole, "Their `max-queues`."),
		{key: policies + "vhost_pattern", form: text(p, expression, vhosts), meaning: "The new virtual hosts that get the operator policy NAME."},
		{key: policies + "queue_pattern", form: text(p, expression, func(p *Provision) *string { return &p.Queues }), meaning: "Its pattern."},
		{key: policies + "apply_to", form: text(p, "as in a policy", func(p *Provision) *string { return &p.ApplyTo }), meaning: "What it applies to."},
		number(p, policies, "expires", milliseconds, policyKey),
		number(p, policies, "message_ttl", milliseconds, policyKey),
		number(p, policies, "max_length", whole, policyKey),
		number(p, policies, "max_length_bytes", size, policyKey),
		number(p, policies, "delivery_limit", whole, policyKey),
	}
}

// milliseconds reads a number of them, or a span with units such as 1h30m.
func milliseconds(field *int) form {
	const day = 24 * time.Hour
	return form{"milliseconds, or a span such as `1d12h`", func(_, value string) error {
		units := map[string]time.Duration{"": time.Millisecond, "ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": day, "w": 7 * day, "f": 14 * day}
		*field = 0
		rest := regexp.MustCompile(`\d{1,12}(ms|[smhdwf]|$)`).ReplaceAllStringFunc(value, func(part string) string {
			digits := strings.TrimRight(part, "smhdwf")
			n, _ := strconv.Atoi(digits)
			*field += n * int(units[part[len(digits):]].Milliseconds())
			return ""
		})
		if rest != "" || value == "" || *field < 0 {
			return errForm
		}
		return nil
	}}
}
