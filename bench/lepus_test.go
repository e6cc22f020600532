package bench

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus"
)

func startLepus(t *testing.T) Target {
	broker, err := lepus.Start(lepus.Config{DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
		"listeners.tcp.1": "127.0.0.1:0", "management.tcp.ip": "127.0.0.1", "management.tcp.port": "0",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := broker.Close(); err != nil {
			t.Error(err)
		}
	})
	targets, err := ParseTargets([]string{"lepus=" + broker.URL(), "lepus=" + broker.ManagementURL()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return targets[0]
}

func TestEveryWorkloadPassesOnLepus(t *testing.T) {
	broker := startLepus(t)
	workloads := coreWorkloads()
	workloads[len(workloads)-1] = selectOne(t, "bind-100k", Overrides{Bindings: new(1000)})
	workloads = append(workloads,
		selectOne(t, "direct-16", Overrides{Queues: new(1000), Publishers: new(3), Consumers: new(7)}),
		selectOne(t, "confirm", Overrides{Queues: new(2), Publishers: new(3), Consumers: new(5), Prefetch: new(10)}),
		selectOne(t, "fanout", Overrides{Queues: new(1000), Confirms: new(true)}),
		selectOne(t, "topic", Overrides{Rate: new(1000), Publishers: new(2)}),
		selectOne(t, "stream", Overrides{Window: new(1)}),
		selectOne(t, "direct-16", Overrides{Size: new(idSize)}),
		selectOne(t, "direct-16", Overrides{Size: new(3 * frameMax)}))
	for _, w := range featureWorkloads() {
		w.Delay = min(w.Delay, 20*time.Millisecond)
		workloads = append(workloads, w)
	}
	for _, w := range widthWorkloads() {
		w.Size, w.Bindings, w.Queues, w.Consumers = min(w.Size, 1<<20), min(w.Bindings, 500), min(w.Queues, 50), min(w.Consumers, 50)
		if w.Via == "" {
			workloads = append(workloads, w)
		}
	}
	workloads = append(workloads, selectOne(t, "get", Overrides{Acks: new(true), Consumers: new(2)}),
		selectOne(t, "rpc", Overrides{Window: new(100)}), selectOne(t, "http-publish", Overrides{Persistent: new(true)}))
	for _, w := range workloads {
		t.Run(w.Name, func(t *testing.T) {
			if cell := measureOne(t, broker, w, brief); cell.Median == nil {
				t.Error(cell.Error, cell.Unsupported)
			}
		})
	}
}

func TestDiallingFromACPUMeasuresTheBrokersTime(t *testing.T) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	broker, options := startLepus(t), brief
	broker.PID, options.DialCPUs = os.Getpid(), &DialCPUs{cpu, cpu, cpu}
	if cell := measureOne(t, broker, selectOne(t, "connect", Overrides{}), options); cell.Median == nil || cell.Median.CPU <= 0 {
		t.Errorf("got %+v", cell)
	}
}

func TestAWrongPasswordIsExplained(t *testing.T) {
	broker := startLepus(t)
	broker.password = "secret"
	cell := measureOne(t, broker, selectOne(t, "connect", Overrides{}), brief)
	if !strings.Contains(cell.Error, "ACCESS_REFUSED") || strings.Contains(cell.Error, "secret") {
		t.Errorf("got error %q", cell.Error)
	}
}

func TestABacklogGivesBothRatesAndTheBrokersMemory(t *testing.T) {
	broker := startLepus(t)
	broker.PID = os.Getpid()
	w := selectOne(t, "backlog", Overrides{Count: new(10_001), Publishers: new(3), Queues: new(4), Acks: new(true)})
	if cell := measureOne(t, broker, w, brief); cell.Median == nil || min(cell.Median.Rate, cell.Median.PublishRate, cell.Median.PeakRSS) <= 0 {
		t.Errorf("got %+v", cell)
	}
}

func TestIdleMeasuresMemoryOnce(t *testing.T) {
	broker, options := startLepus(t), brief
	broker.PID, options.Repeats = os.Getpid(), 3
	if cell := measureOne(t, broker, selectOne(t, "idle", Overrides{Count: new(20)}), options); len(cell.Samples) != 1 || cell.Median.Rest.RSS < 1<<20 {
		t.Errorf("got %+v", cell)
	}
}

func TestPlainFlowsPassOverAMQP10(t *testing.T) {
	broker := startLepus(t)
	broker.scheme = "amqp10"
	for _, w := range []Workload{
		selectOne(t, "direct-16", Overrides{Size: new(3 * frameMax)}), selectOne(t, "topic", Overrides{}), selectOne(t, "headers", Overrides{}),
		selectOne(t, "fanout", Overrides{}), selectOne(t, "connect", Overrides{}),
		selectOne(t, "persistent", Overrides{Queues: new(2), Publishers: new(3), Consumers: new(5), Prefetch: new(10)}),
	} {
		if cell := measureOne(t, broker, w, brief); cell.Median == nil {
			t.Error(w.Name, cell.Error, cell.Unsupported)
		}
	}
}
