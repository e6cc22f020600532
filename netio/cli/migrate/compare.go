package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/tuning"
)

// comparePlatforms holds the source's nodes, plugins and listeners against the target's.
func (m *migration) comparePlatforms() {
	r, from, to := &m.report, m.from, m.to
	has := to.plugins()
	if m.imagined || to.isLepus() {
		has = slices.Concat(tuning.BuiltInPlugins(), tuning.ProtocolPlugins())
	} else {
		r.different.add("RabbitMQ cannot rehearse an import, so what it refuses will show only then")
		r.different.add("RabbitMQ takes messages through its default exchange, so they get the queue's name as their routing key, and lose any CC header")
		r.different.add("RabbitMQ confirms a message in a classic queue before it is synced")
	}
	for _, plugin := range from.plugins() {
		// lepus lists all that are built in, used or not.
		if !from.isLepus() && !slices.Contains(has, plugin) {
			r.different.add("The target lacks these plugins", plugin)
		}
		if strings.HasSuffix(plugin, "_mqtt") {
			r.left.add("MQTT's retained messages and sessions stay; its clients subscribe anew")
		}
	}
	for _, n := range from.nodes {
		if !n.Running || len(n.Partitions) > 0 {
			r.left.add("Queues cannot be read on nodes that are down or cut off", n.Name)
		}
	}
	if m.imagined {
		return
	}
	for _, protocol := range from.protocols() {
		if !slices.Contains(to.protocols(), protocol) {
			r.different.add("The target has no listener for these protocols", protocol)
		}
	}
	if len(to.nodes) < len(from.nodes) {
		r.different.add(fmt.Sprintf("The source has %s and the target %d, so queues will have fewer replicas", counted(len(from.nodes), "node"), len(to.nodes)))
	}
	if m.does(Messages) {
		m.checkRoom()
	}
}

func (m *migration) checkRoom() {
	if alarmed := m.to.alarmed(); len(alarmed) > 0 {
		m.report.obstacles.add("The target has a memory or disk alarm, and takes no messages", alarmed...)
	}
	bytes := sum(m.queues, func(q *queue) int64 { return q.Bytes.value })
	for _, n := range m.to.nodes {
		if n.DiskFree.known && bytes > max(0, n.DiskFree.value-n.DiskLimit.value) {
			m.report.different.add("Unless they compress or spread over nodes, the messages will set off the disk alarm of the target", n.Name)
		}
	}
}

// exchangeState is what exchanges of some types hold beside their definitions.
var exchangeState = map[string]string{
	"x-delayed-message": "Messages that wait in a delay exchange reach the source's queues when they are due; run this again then",
	"x-consistent-hash": "A consistent-hash exchange's mapping stays, so a key's new messages may go to another queue than its old ones",
}

func (m *migration) compareContents() {
	r := &m.report
	for _, section := range []string{"exchanges", "parameters"} {
		for _, o := range m.definitions.sections[section] {
			if state := exchangeState[o.text("type")]; section == "exchanges" && state != "" {
				r.left.add(state, describe(section, o))
			} else if isLink(section, o) && !m.does(Links) {
				r.left.add("Links would compete with the source's for the same messages; --steps links copies them", describe(section, o))
			}
		}
	}
	twins := byName(m.to.queues)
	for _, q := range m.queues {
		twin, name := twins[q.queueName], "queue "+q.String()
		if twin == nil && m.does(Definitions) {
			twin = q
		}
		why := q.whyStay(twin, q.Consumers.value, m.AcceptRisk)
		if q.keeper() != "" || !q.isEmpty() && m.does(Messages) && why != "" {
			r.left.add("A queue's messages stay if "+why, name)
		} else if !q.isEmpty() && m.does(Messages) {
			r.noteContents(q, twin, name)
		}
	}
}

// noteContents is for a queue whose messages will move.
func (r *report) noteContents(q, twin *queue, name string) {
	switch {
	case q.isStream():
		r.different.add("A stream is copied: its offsets start again at 0, and its messages' ages at the time of the copy", name)
		r.left.add("The offsets that consumers of streams have stored stay")
		return
	case q.Consumers.value+q.Unacknowledged.value > 0:
		r.left.add("Clients of the source keep what they have not acknowledged, and compete for the rest", name)
	}
	if twin.limit("message-ttl").known {
		r.different.add("A message's time to live starts again", name)
	}
	if twin.limit("expires").known {
		r.different.add("A queue expires with its messages, unless a consumer comes in time", name)
	}
	if twin != q && !twin.isEmpty() {
		r.different.add("Messages go behind those that the target has already", name)
	}
}
