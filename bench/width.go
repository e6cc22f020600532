package bench

// widthWorkloads are the ways of using a broker that the core workloads leave out.
func widthWorkloads() []Workload {
	all := []Workload{
		{Name: "single-write", Size: 200, Batch: 1},
		{Name: "confirm-each", Size: 200, Confirms: true, Acks: true, Window: 1},
		{Name: "confirm-each-persistent", Size: 200, Confirms: true, Acks: true, Persistent: true, Window: 1},
		{Name: "prefetch-1", Size: 200, Acks: true, Prefetch: 1},
		{Name: "get", Feature: "get", Size: 200},
		{Name: "rpc", Feature: "rpc", Size: 200, Window: 2},
		{Name: "connections-10k", Feature: "paired", Size: 200, Queues: 5000, Consumers: 5000},
		{Name: "queues-10k", Size: 200, Queues: 10_000, Consumers: 10},
		{Name: "bindings-1m", Size: 16, Exchange: "topic", Bindings: 1_000_000, Queues: 16},
		{Name: "rebinding", Feature: "rebinding", Size: 16, Exchange: "topic", Bindings: 4000, Queues: 16},
		{Name: "fanout-1000", Size: 64, Exchange: "fanout", Queues: 1000, Consumers: 10},
		{Name: "headers-any", Feature: "headers-any", Size: 16, Exchange: "headers", Bindings: 1000, Queues: 16},
		{Name: "chain", Feature: "chain", Size: 16},
		{Name: "direct-10m", Size: 10_000_000, Window: 4},
		{Name: "declare-durable", Kind: Declares},
		{Name: "tls", Size: 1024, Via: "amqps"},
		{Name: "http-publish", Feature: "http", Size: 200, Publishers: 4},
	}
	for i, w := range all {
		if w.Kind == "" {
			all[i] = w.withDefaults()
		}
	}
	return all
}

// loadWorkloads are one flow at rising paces, for the curve of latency against load.
func loadWorkloads() (all []Workload) {
	for _, step := range []struct {
		name string
		rate int
	}{{"20k", 20_000}, {"100k", 100_000}, {"500k", 500_000}, {"1m", 1_000_000}, {"2m", 2_000_000}, {"4m", 4_000_000}} {
		all = append(all, Workload{Name: "latency-" + step.name, Size: 16, Rate: step.rate}.withDefaults())
	}
	return all
}
