package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kind is what a workload counts.
type Kind string

// The kinds of workload.
const (
	Deliveries  Kind = "deliveries"
	Connections Kind = "connections"
	Binds       Kind = "binds"
	Declares    Kind = "declares"
	// Idle counts nothing. It measures the memory of a broker at rest, and of its idle connections.
	Idle Kind = "idle"
	// Backlog counts messages into queues that have no consumer, and then out again.
	Backlog Kind = "backlog"
)

// A Workload is the load of one row in a report. Only Bindings applies to
// [Binds], only Count to [Idle], and nothing to [Connections] or [Declares].
type Workload struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Brokers, unless empty, has the labels of those on which it runs, between spaces.
	Brokers string `json:"brokers,omitempty"`
	// Via is the scheme of the URL to use, if not the broker's first.
	Via string `json:"via,omitempty"`
	// Feature is what the workload adds to a plain flow, and Baseline names the workload that lacks it.
	Feature  string `json:"feature,omitempty"`
	Baseline string `json:"baseline,omitempty"`
	// Exchange is direct, fanout, topic or headers. A fanout copies each message
	// to every queue; with the others, messages go to the queues in turn.
	Exchange string `json:"exchange,omitempty"`
	// Bindings is how many a topic or headers exchange starts with.
	Bindings int `json:"bindings,omitempty"`
	// Size is that of a body, in bytes.
	Size int `json:"size,omitempty"`
	// Rate is publishes a second, over all publishers. 0 is unpaced.
	Rate int `json:"rate,omitempty"`
	// Count is how many messages a [Backlog] publishes, or how many connections are [Idle].
	Count int `json:"count,omitempty"`
	// Delay is the longest for which a message asks to be delayed.
	Delay time.Duration `json:"delay_ns,omitempty"`
	// Publishers and Consumers count connections. Consumers divide the queues
	// among them, and compete if there are fewer queues.
	Publishers int `json:"publishers,omitempty"`
	Consumers  int `json:"consumers,omitempty"`
	Queues     int `json:"queues,omitempty"`
	// Batch is the most messages in one write. 0 fills about 128 KiB.
	Batch int `json:"batch,omitempty"`
	// Window fixes how many deliveries may be outstanding. 0 adapts it to the broker.
	Window     int  `json:"window,omitempty"`
	Prefetch   int  `json:"prefetch,omitempty"`
	Confirms   bool `json:"confirms,omitempty"`
	Acks       bool `json:"acks,omitempty"`
	Persistent bool `json:"persistent,omitempty"`
}

// allWorkloads returns the named workloads.
func allWorkloads() []Workload {
	backlog := Workload{Name: "backlog", Kind: Backlog, Size: 200, Count: 1_000_000, Confirms: true}.withDefaults()
	lazy := backlog
	lazy.Name, lazy.Feature = "backlog-lazy", "lazy"
	all := coreWorkloads()
	for _, w := range slices.Concat(loadWorkloads(), featureWorkloads(), widthWorkloads()) {
		if indexOf(all, w.Name) < 0 {
			all = append(all, w)
		}
	}
	return append(all, backlog, lazy, Workload{Name: "idle", Kind: Idle, Count: 5000})
}

// withDefaults fills in what a workload that moves messages has left out.
func (w Workload) withDefaults() Workload {
	w.Kind, w.Exchange = cmp.Or(w.Kind, Deliveries), cmp.Or(w.Exchange, "direct")
	w.Publishers, w.Consumers, w.Queues = max(w.Publishers, 1), max(w.Consumers, 1), max(w.Queues, 1)
	return w
}

func coreWorkloads() []Workload {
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
	for i, w := range all {
		all[i] = w.withDefaults()
	}
	return append(all,
		Workload{Name: "connect", Kind: Connections},
		Workload{Name: "bind", Kind: Binds},
		Workload{Name: "bind-100k", Kind: Binds, Bindings: 100_000})
}

func (w Workload) runsOn(t Target) bool {
	return w.Brokers == "" || slices.ContainsFunc(strings.Fields(w.Brokers), func(label string) bool { return strings.EqualFold(label, t.Label) })
}

// matches reports whether the exchange matches patterns, and so takes any number of bindings.
func (w Workload) matches() bool { return w.Exchange == "topic" || w.Exchange == "headers" }

// copies returns the deliveries that one publish makes.
func (w Workload) copies() int {
	if w.Exchange == "fanout" || w.feature().death != "" {
		return w.Queues
	} else if w.feature().rpc {
		return 2
	}
	return 1
}

const (
	mostBindings = 1_000_000
	mostQueues   = 100_000
	mostSize     = 128 << 20
	mostWindow   = 1_000_000
	mostPending  = 100_000_000 // delayed messages
)

func (w Workload) validate() error {
	if _, known := schemes[w.Via]; !known && w.Via != "" {
		return fmt.Errorf("--via must be one of %s", strings.Join(Schemes(), ", "))
	}
	switch w.Kind {
	case Connections, Declares:
		return nil
	case Idle:
		return within("count", w.Count, 1, 1_000_000)
	case Binds:
		return within("bindings", w.Bindings, 0, mostBindings)
	case Backlog:
		if w.Rate != 0 || !w.Confirms {
			return errors.New("a backlog is published at the pace of its confirms, so it takes neither --rate nor --no-confirms")
		} else if err := within("count", w.Count, 1, 10_000_000_000); err != nil {
			return err
		}
	case Deliveries:
		if w.Count != 0 {
			return errors.New("--count applies only to idle and the backlog workloads")
		}
	default:
		return fmt.Errorf("unknown kind %q", w.Kind)
	}
	err := errors.Join(
		within("size", w.Size, idSize, mostSize),
		within("rate", w.Rate, 0, 1_000_000_000),
		within("publishers", w.Publishers, 1, 10_000),
		within("consumers", w.Consumers, 1, 10_000),
		within("queues", w.Queues, 1, mostQueues),
		within("batch", w.Batch, 0, mostWindow),
		within("window", w.Window, 0, mostWindow),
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
	case w.Publishers*max(w.Queues, w.Consumers, w.feature().classes) > 1_000_000:
		return errors.New("--publishers times --queues, --consumers or the kinds of message must not exceed 1000000")
	case w.matches() && (w.Bindings < w.Queues || w.Bindings > mostBindings):
		return within("bindings", w.Bindings, w.Queues, mostBindings)
	case !w.matches() && w.Bindings != 0:
		return errors.New("--bindings needs a topic or headers exchange")
	case w.Size*max(w.Publishers*w.copies(), w.Consumers, w.Queues, w.Bindings, w.feature().classes) > 1<<30:
		return errors.New("--size is too large: one message for each connection, queue, binding or kind of message would exceed 1 GiB")
	}
	return w.validateFeature()
}

func within(flag string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("--%s must be from %d to %d, not %d", flag, least, most, n)
	}
	return nil
}
