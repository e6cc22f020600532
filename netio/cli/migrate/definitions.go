package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/definitions"
)

// An export is the part of the source's definitions that is to be copied.
type export struct {
	// version decides the algorithm of old password hashes.
	version  any
	sections map[string][]settings
}

// isLink reports whether an object makes a broker move messages by itself. A federation policy does nothing without its upstreams.
func isLink(section string, o settings) bool {
	component := o.text("component")
	return section == "parameters" && (component == "shovel" || strings.HasPrefix(component, "federation"))
}

// describe gives only the names in an object, since the rest may be secret.
func describe(section string, o settings) string {
	words := []string{strings.ReplaceAll(strings.TrimSuffix(strings.Replace(section, "policies", "policy", 1), "s"), "_", " ")}
	if component := o.text("component"); component != "" {
		words[0] = component
	}
	for _, part := range [][2]string{{"name", "%q"}, {"user", "of %q"}, {"source", "from %q"}, {"destination", "to %q"}, {"vhost", "in %q"}} {
		if name, given := o[part[0]].(string); given {
			words = append(words, fmt.Sprintf(part[1], name))
		}
	}
	return strings.Join(words, " ")
}

// readDefinitions exports the source's, and keeps what is selected.
func (m *migration) readDefinitions(ctx context.Context) error {
	var file cli.Object
	if err := m.from.call(ctx, cli.Request{Route: "GET /definitions"}, &file); err != nil {
		return err
	}
	d := &m.definitions
	d.version, d.sections = file["rabbit_version"], map[string][]settings{}
	for section, value := range file {
		objects, _ := value.([]any)
		for _, o := range objects {
			if o, ok := o.(cli.Object); ok {
				d.sections[section] = append(d.sections[section], o)
			}
		}
	}
	for _, name := range m.VHosts {
		if !slices.ContainsFunc(d.sections["vhosts"], func(o settings) bool { return o.text("name") == name }) {
			return fmt.Errorf("%s has no virtual host %q", m.from.where, name)
		}
	}
	if len(m.VHosts) > 0 {
		m.selectVHosts()
	}
	return nil
}

func (d *export) remove(unwanted func(section string, o settings) bool) {
	for section, objects := range d.sections {
		d.sections[section] = slices.DeleteFunc(objects, func(o settings) bool { return unwanted(section, o) })
	}
}

// selectVHosts keeps those virtual hosts, what is in them, and the users who may enter them.
func (m *migration) selectVHosts() {
	members := map[string]bool{}
	for _, o := range slices.Concat(m.definitions.sections["permissions"], m.definitions.sections["topic_permissions"]) {
		members[o.text("user")] = members[o.text("user")] || m.selectsVHost(o.text("vhost"))
	}
	m.definitions.remove(func(section string, o settings) bool {
		switch section {
		case "vhosts":
			return !m.selectsVHost(o.text("name"))
		case "users":
			return !members[o.text("name")]
		}
		return !m.selectsVHost(o.text("vhost"))
	})
}

// leaveOut removes what belongs to the source alone, or would do harm on the target.
func (m *migration) leaveOut() {
	queues, internal := byName(m.from.queues), map[queueName]bool{}
	for _, o := range m.definitions.sections["exchanges"] {
		internal[queueName{o.text("vhost"), o.text("name")}] = o.text("type") == "x-federation-upstream"
	}
	m.definitions.remove(func(section string, o settings) bool {
		named := func(key string) queueName { return queueName{o.text("vhost"), o.text(key)} }
		isKept := func(key string) bool { q := queues[named(key)]; return q != nil && q.keeper() != "" }
		switch name := o.text("name"); section {
		case "queues":
			spellOutType(o, queues[named("name")])
			return isKept("name")
		case "exchanges":
			return internal[named("name")]
		case "bindings":
			toQueue := o.text("destination_type") == "queue"
			return internal[named("source")] || toQueue && isKept("destination") || !toQueue && internal[named("destination")]
		case "users":
			if m.to.api.User != nil && name == m.to.api.User.Username() {
				m.report.left.add("It keeps the password and tags that it has on the target, since it is the login of --to", describe(section, o))
				return true
			}
			return name == moverName
		case "permissions":
			return o.text("user") == moverName
		case "global_parameters":
			if name == meta.ClusterNameParameter {
				m.report.left.add("Federation tells brokers apart by their names", describe(section, o))
			}
			return name == meta.ClusterNameParameter || strings.HasPrefix(name, "internal") || strings.HasPrefix(name, "imported_definition")
		}
		return false
	})
}

// spellOutType is for an old export, which names none for a classic queue. The virtual host's default may be another.
func spellOutType(definition settings, q *queue) {
	if arguments, ok := definition["arguments"].(cli.Object); ok && arguments["x-queue-type"] == nil && q != nil && q.Type != "" {
		arguments["x-queue-type"] = q.Type
	}
}

func (d *export) file() cli.Object {
	file := cli.Object{"rabbit_version": d.version}
	for section, objects := range d.sections {
		file[section] = objects
	}
	return file
}

// review has lepus rehearse the import, and then leaves out what it refuses.
func (m *migration) review(ctx context.Context) (err error) {
	var findings []definitions.Finding
	d := &m.definitions
	switch {
	case m.imagined:
		findings, err = definitions.Review(meta.New(1), []byte(cli.JSON(d.file(), "")), "sha256")
	case m.to.isLepus():
		err = m.to.call(ctx, cli.Request{Route: "POST /review-definitions", Body: d.file()}, &findings)
	}
	for _, f := range findings {
		objects := d.sections[f.Section]
		if f.Index >= len(objects) || objects[f.Index] == nil { // it is about the file
			continue
		}
		what := describe(f.Section, objects[f.Index])
		if !f.Refused {
			m.report.different.add(f.Reason, what)
			continue
		}
		m.report.refused.add(f.Reason, what)
		m.refusedWork = m.refusedWork || m.does(stepOf(f.Section, objects[f.Index]))
		objects[f.Index] = nil
	}
	d.remove(func(_ string, o settings) bool { return o == nil })
	return err
}

func stepOf(section string, o settings) Step {
	if isLink(section, o) {
		return Links
	}
	return Definitions
}

// copyDefinitions imports those of one step.
func (m *migration) copyDefinitions(ctx context.Context, step Step) error {
	part, count := export{m.definitions.version, maps.Clone(m.definitions.sections)}, 0
	for section, objects := range part.sections {
		part.sections[section] = slices.DeleteFunc(slices.Clone(objects), func(o settings) bool { return stepOf(section, o) != step })
		count += len(part.sections[section])
	}
	if err := m.to.call(ctx, cli.Request{Route: "POST /definitions", Body: part.file()}, nil); err != nil {
		return fmt.Errorf("copy the %s: %w", step, err)
	}
	m.say("Copied the %s: %s.", step, counted(count, "object"))
	return nil
}

func byName(queues []*queue) map[queueName]*queue {
	found := make(map[queueName]*queue, len(queues))
	for _, q := range queues {
		found[q.queueName] = q
	}
	return found
}
