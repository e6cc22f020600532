package bridge

import (
	"cmp"
	"fmt"
)

// A Protection keeps operators from deleting by mistake a shovel that a program has declared.
type Protection struct {
	Protected bool
	// Owner names the queue or exchange that the shovel serves, if its definition does.
	Owner string
}

// ProtectionOf returns that of a shovel's parameter, which has been checked.
func ProtectionOf(value []byte) Protection { return readProtection(keysOf(value)) }

func readProtection(k *keys) Protection {
	p := Protection{Protected: k.flag(false, "internal")}
	if _, _, given := k.value("internal_owner"); !given {
		return p
	}
	owner := &keys{table: k.object("internal_owner")}
	for _, name := range []string{"kind", "name", "virtual_host"} {
		owner.require(name)
	}
	p.Owner = fmt.Sprintf("%s '%s' in vhost '%s'", owner.choice("kind", "exchange", "queue"), owner.name("name"), owner.name("virtual_host"))
	if err := owner.done(); err != nil {
		k.err = cmp.Or(k.err, fmt.Errorf("internal_owner: %w", err))
	}
	return p
}
