package bench

import (
	"log/slog"
	"testing"

	"github.com/lepusmq/lepus"
)

func TestPlainFlowsPassOverSTOMP(t *testing.T) {
	broker, err := lepus.Start(lepus.Config{DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
		"listeners.tcp.1": "127.0.0.1:0", "stomp.listeners.tcp.1": "127.0.0.1:0",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = broker.Close() })
	target, err := parseTarget("stomp://" + broker.AddrsOf("stomp")[0].String())
	if err != nil {
		t.Fatal(err)
	}
	for name, overrides := range map[string]Overrides{
		"direct-16": {Queues: new(20), Publishers: new(2), Consumers: new(3)}, "direct-100k": {}, "fanout": {}, "connect": {},
		"confirm": {Consumers: new(2), Prefetch: new(10)}, "persistent": {}, "topic": {Bindings: new(64)},
	} {
		t.Run(name, func(t *testing.T) {
			if cell := measureOne(t, target, selectOne(t, name, overrides), brief); cell.Median == nil {
				t.Error(cell.Error, cell.Unsupported)
			}
		})
	}
}
