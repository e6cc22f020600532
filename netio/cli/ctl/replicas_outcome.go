package ctl

import (
	"cmp"
	"maps"
	"slices"
)

// The API answers a change of members or leaders with nothing, as RabbitMQ's does, so these look at the queues.

type replicaSet struct {
	VHost, Name, Type, Leader string
	Members                   []string
}

func (c *call) replicaSets() (queues []replicaSet, err error) {
	err = c.fetch("GET /queues", &queues)
	return slices.DeleteFunc(queues, func(q replicaSet) bool { return q.Members == nil }), err
}

func (c *call) printOutcome(columns []string, rows [][]any) error {
	c.answered = true
	return c.printTable(columns, rows, c.on("table-headers") && !c.on("silent"))
}

// showingSizes lists the queues whose number of members a verb has changed.
func showingSizes(run func(*call) error) func(*call) error {
	return func(c *call) error {
		before, err := c.replicaSets()
		if err != nil {
			return err
		}
		if err := run(c); err != nil {
			return err
		}
		sizes := map[[2]string]int{}
		for _, q := range before {
			sizes[[2]string{q.VHost, q.Name}] = len(q.Members)
		}
		after, err := c.replicaSets()
		var rows [][]any
		for _, q := range after {
			if size, known := sizes[[2]string{q.VHost, q.Name}]; known && size != len(q.Members) {
				rows = append(rows, []any{q.VHost, q.Name, len(q.Members), "ok"})
			}
		}
		return cmp.Or(err, c.printOutcome([]string{"vhost", "name", "size", "result"}, rows))
	}
}

// showingLeaders says how many queues of each type the nodes lead after a verb.
func showingLeaders(run func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := run(c); err != nil {
			return err
		}
		queues, err := c.replicaSets()
		counts, types := map[string]map[string]int{}, []string{}
		for _, q := range queues {
			if wanted := cmp.Or(c.get("type"), "all"); q.Leader == "" || wanted != "all" && wanted != q.Type {
				continue
			}
			if counts[q.Leader] == nil {
				counts[q.Leader] = map[string]int{}
			}
			counts[q.Leader][q.Type]++
			types = append(types, q.Type)
		}
		slices.Sort(types)
		types = slices.Compact(types)
		rows := each(slices.Sorted(maps.Keys(counts)), func(node string) []any {
			return append([]any{node}, each(types, func(kind string) any { return counts[node][kind] })...)
		})
		columns := append([]string{"Node name"}, each(types, func(kind string) string { return "Number of " + kind + " queues" })...)
		return cmp.Or(err, c.printOutcome(columns, rows))
	}
}
