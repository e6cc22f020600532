package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Kind is what a workload counts.
type Kind string

// The kinds of workload.
const (
	Deliveries  Kind = "deliveries"
	Connections Kind = "connections"
	Binds       Kind = "binds"
)

// A Workload is the load of one row in a report. Only Bindings applies to
// [Binds], and nothing to [Connections].
type Workload struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Exchange is direct, fanout, topic or headers. A fanout copies each message
	// to every queue; with the others, messages go to the queues in turn.
	Exchange string `json:"exchange,omitempty"`
	// Bindings is how many a topic or headers exchange starts with.
	Bindings int `json:"bindings,omitempty"`
	// Size is that of a body, in bytes.
	Size int `json:"size,omitempty"`
	// Rate is publishes a second, over all publishers. 0 is unpaced.
	Rate int `json:"rate,omitempty"`
	// Publishers and Consumers count connections. Consumers divide the queues
	// among them, and compete if there are fewer queues.
	Publishers int `json:"publishers,omitempty"`
	Consumers  int `json:"consumers,omitempty"`
	Queues     int `json:"queues,omitempty"`
	// Window fixes how many deliveries may be outstanding. 0 adapts it to the broker.
	Window     int  `json:"window,omitempty"`
	Prefetch   int  `json:"prefetch,omitempty"`
	Confirms   bool `json:"confirms,omitempty"`
	Acks       bool `json:"acks,omitempty"`
	Persistent bool `json:"persistent,omitempty"`
}

// Workloads returns the named workloads.
func Workloads() []Workload {
	all := []Workload{
		{Name: "direct-16", Size: 16},
		{Name: "direct-1k", Size: 1024},
		{Name: "direct-100k", Size: 100_000},
		{Name: "confirm", Size: 200, Confirms: true, Acks: true},
		{Name: "persistent", Size: 200, Confirms: true, Acks: true, Persistent: true},
		{Name: "topic", Size: 16, Exchange: "topic", Bindings: 4000, Queues: 16},
		{Name: "headers", Size: 16, Exchange: "headers", Bindings: 1000, Queues: 16},
		{Name: "fanout", Size: 64, Exchange: "fanout", Queues: 12, Consumers: 12},
		{Name: "latency-20k", Size: 16, Rate: 20_000},
		{Name: "latency-500k", Size: 16, Rate: 500_000},
	}
	for i := range all {
		w := &all[i]
		w.Kind, w.Publishers, w.Consumers, w.Queues = Deliveries, 1, max(w.Consumers, 1), max(w.Queues, 1)
		if w.Exchange == "" {
			w.Exchange = "direct"
		}
	}
	return append(all,
		Workload{Name: "connect", Kind: Connections},
		Workload{Name: "bind", Kind: Binds},
		Workload{Name: "bind-100k", Kind: Binds, Bindings: 100_000})
}

// Overrides replace the values of a [Workload]. Nil leaves a value alone.
type Overrides struct {
	Exchange                                        *string
	Bindings, Size, Rate                            *int
	Publishers, Consumers, Queues, Window, Prefetch *int
	Confirms, Acks, Persistent                      *bool
}

// Select returns the named workloads with the overrides applied. Without names
// it returns them all, or, if there are overrides, the one that those describe.
func Select(names []string, o Overrides) ([]Workload, error) {
	all := Workloads()
	if len(names) == 0 {
		if o == (Overrides{}) {
			return all, nil
		}
		all[0].Name, names = "custom", []string{"custom"}
	}
	var selected []Workload
	for _, name := range names {
		i := slices.IndexFunc(all, func(w Workload) bool { return w.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("no workload is called %q: choose from %s", name, strings.Join(WorkloadNames(), ", "))
		}
		w, err := o.apply(all[i])
		if err != nil {
			return nil, fmt.Errorf("workload %s: %w", name, err)
		}
		selected = append(selected, w)
	}
	return selected, nil
}

// WorkloadNames returns the names that [Select] takes.
func WorkloadNames() (names []string) {
	for _, w := range Workloads() {
		names = append(names, w.Name)
	}
	return names
}

// apply adds the overrides to the name too, so that a report cannot pass a changed workload off as the usual one.
func (o Overrides) apply(w Workload) (Workload, error) {
	err := errors.Join(
		override(&w, "exchange", &w.Exchange, o.Exchange),
		override(&w, "bindings", &w.Bindings, o.Bindings),
		override(&w, "size", &w.Size, o.Size),
		override(&w, "rate", &w.Rate, o.Rate),
		override(&w, "publishers", &w.Publishers, o.Publishers),
		override(&w, "consumers", &w.Consumers, o.Consumers),
		override(&w, "queues", &w.Queues, o.Queues),
		override(&w, "window", &w.Window, o.Window),
		override(&w, "prefetch", &w.Prefetch, o.Prefetch),
		override(&w, "confirms", &w.Confirms, o.Confirms),
		override(&w, "acks", &w.Acks, o.Acks),
		override(&w, "persistent", &w.Persistent, o.Persistent))
	if err != nil {
		return w, err
	}
	if w.Kind == Deliveries {
		if o.Consumers == nil {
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

func override[T any](w *Workload, flag string, value, given *T) error {
	if given == nil {
		return nil
	}
	if w.Kind == Connections || w.Kind == Binds && flag != "bindings" {
		return fmt.Errorf("--%s does not apply to a workload that counts %s", flag, w.Kind)
	}
	*value = *given
	w.Name += fmt.Sprintf(" %s=%v", flag, *given)
	return nil
}

// matches reports whether the exchange matches patterns, and so takes any number of bindings.
func (w Workload) matches() bool { return w.Exchange == "topic" || w.Exchange == "headers" }

// copies returns the deliveries that one publish makes.
func (w Workload) copies() int {
	if w.Exchange == "fanout" {
		return w.Queues
	}
	return 1
}

const mostBindings = 1_000_000

func (w Workload) validate() error {
	switch w.Kind {
	case Connections:
		return nil
	case Binds:
		return within("bindings", w.Bindings, 0, mostBindings)
	case Deliveries:
	default:
		return fmt.Errorf("unknown kind %q", w.Kind)
	}
	err := errors.Join(
		within("size", w.Size, idSize, 128<<20),
		within("rate", w.Rate, 0, 1_000_000_000),
		within("publishers", w.Publishers, 1, 10_000),
		within("consumers", w.Consumers, 1, 10_000),
		within("queues", w.Queues, 1, 100_000),
		within("window", w.Window, 0, 1_000_000),
		within("prefetch", w.Prefetch, 0, 65535))
	switch {
	case err != nil:
		return err
	case !w.matches() && w.Exchange != "direct" && w.Exchange != "fanout":
		return fmt.Errorf("--exchange must be direct, fanout, topic or headers, not %q", w.Exchange)
	case w.Prefetch > 0 && !w.Acks:
		return errors.New("--prefetch limits unacknowledged deliveries, so it needs --acks")
	case w.Window > 0 && w.Window < w.Publishers*w.copies():
		return fmt.Errorf("--window must be at least %d, to hold a message from each publisher", w.Publishers*w.copies())
	case w.Publishers*max(w.Queues, w.Consumers) > 1_000_000:
		return errors.New("--publishers times --queues or --consumers must not exceed 1000000")
	case w.matches() && (w.Bindings < w.Queues || w.Bindings > mostBindings):
		return within("bindings", w.Bindings, w.Queues, mostBindings)
	case !w.matches() && w.Bindings != 0:
		return errors.New("--bindings needs a topic or headers exchange")
	case w.Size*max(w.Publishers*w.copies(), w.Consumers, w.Queues, w.Bindings) > 1<<30:
		return errors.New("--size is too large: one message for each connection, queue or binding would exceed 1 GiB")
	}
	return nil
}

func within(flag string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("--%s must be from %d to %d, not %d", flag, least, most, n)
	}
	return nil
}
