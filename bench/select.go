package bench

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Overrides replace the values of a [Workload]. Nil leaves a value alone.
type Overrides struct {
	Via, Exchange                                          *string
	Bindings, Size, Rate, Count                            *int
	Delay                                                  *time.Duration
	Publishers, Consumers, Queues, Batch, Window, Prefetch *int
	Confirms, Acks, Persistent                             *bool
}

// groups are names for several workloads.
var groups = map[string]func() []Workload{"core": coreWorkloads, "features": featureWorkloads, "width": widthWorkloads, "load": loadWorkloads}

// known returns the workloads that have names. The file's come first.
func (s Scenarios) known() []Workload { return slices.Concat(s.Workloads, allWorkloads()) }

// Select returns the named workloads and groups with the overrides applied, each workload once
// and after its baseline. Without names it returns the file's workloads, if there are any, and
// otherwise the core group or, if there are overrides, the one workload that those describe.
func (s Scenarios) Select(names []string, o Overrides) ([]Workload, error) {
	chosen, err := named(s.known(), names)
	if len(names) == 0 && s.Workloads != nil {
		chosen = s.Workloads
	} else if len(names) == 0 {
		if chosen = coreWorkloads(); o != (Overrides{}) {
			chosen[0].Name, chosen = "custom", chosen[:1]
		}
	}
	if err != nil {
		return nil, err
	}
	selected := make([]Workload, len(chosen))
	for i, w := range chosen {
		own := o
		// A baseline lacks the delay, as it lacks the rest of the feature.
		if slices.ContainsFunc(chosen, func(other Workload) bool { return other.Baseline == w.Name }) {
			own.Delay = nil
		}
		if selected[i], err = own.apply(w); err != nil {
			return nil, fmt.Errorf("workload %s: %w", w.Name, err)
		}
		if at := indexOf(chosen, w.Baseline); at >= 0 {
			selected[i].Baseline = selected[at].Name
		}
	}
	return selected, nil
}

func named(all []Workload, names []string) (chosen []Workload, _ error) {
	add := func(name string) {
		if at := indexOf(all, name); at >= 0 && indexOf(chosen, name) < 0 {
			chosen = append(chosen, all[at])
		}
	}
	for _, name := range names {
		var members []Workload
		if group := groups[name]; group != nil {
			members = group()
		} else if at := indexOf(all, name); at >= 0 {
			members = all[at : at+1]
		} else {
			return nil, fmt.Errorf("no workload is called %q: choose from %s", name, strings.Join(WorkloadNames(), ", "))
		}
		for _, w := range members {
			add(w.Baseline)
			add(w.Name)
		}
	}
	return chosen, nil
}

func indexOf(workloads []Workload, name string) int {
	return slices.IndexFunc(workloads, func(w Workload) bool { return w.Name == name })
}

// WorkloadNames returns the names that [Select] takes: the workloads, then the groups.
func WorkloadNames() (names []string) {
	for _, w := range allWorkloads() {
		names = append(names, w.Name)
	}
	return append(names, slices.Sorted(maps.Keys(groups))...)
}

// apply adds the overrides to the name too, so that a report cannot pass a changed workload off as the usual one.
func (o Overrides) apply(w Workload) (Workload, error) {
	err := errors.Join(
		override(&w, "via", &w.Via, o.Via),
		override(&w, "exchange", &w.Exchange, o.Exchange),
		override(&w, "bindings", &w.Bindings, o.Bindings),
		override(&w, "size", &w.Size, o.Size),
		override(&w, "rate", &w.Rate, o.Rate),
		override(&w, "count", &w.Count, o.Count),
		override(&w, "delay", &w.Delay, o.Delay),
		override(&w, "publishers", &w.Publishers, o.Publishers),
		override(&w, "consumers", &w.Consumers, o.Consumers),
		override(&w, "queues", &w.Queues, o.Queues),
		override(&w, "batch", &w.Batch, o.Batch),
		override(&w, "window", &w.Window, o.Window),
		override(&w, "prefetch", &w.Prefetch, o.Prefetch),
		override(&w, "confirms", &w.Confirms, o.Confirms),
		override(&w, "acks", &w.Acks, o.Acks),
		override(&w, "persistent", &w.Persistent, o.Persistent))
	if err != nil {
		return w, err
	}
	if w.Kind == Deliveries || w.Kind == Backlog {
		if o.Consumers == nil && o.Queues != nil {
			w.Consumers = max(min(w.Consumers, w.Queues), 1)
		}
		if o.Bindings == nil && w.matches() {
			w.Bindings = max(w.Bindings, w.Queues, 1000)
		} else if o.Bindings == nil {
			w.Bindings = 0
		}
	}
	return w, w.validate()
}

// onlyFlag has the kinds that move no messages, and the one part of their load that can change.
var onlyFlag = map[Kind]string{Connections: "", Declares: "", Binds: "bindings", Idle: "count"}

func override[T any](w *Workload, flag string, value, given *T) error {
	if given == nil {
		return nil
	}
	if only, few := onlyFlag[w.Kind]; few && flag != only && flag != "via" {
		return fmt.Errorf("--%s does not apply to a workload of the kind %s", flag, w.Kind)
	}
	*value = *given
	w.Name += fmt.Sprintf(" %s=%v", flag, *given)
	return nil
}
