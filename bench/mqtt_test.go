package bench

import (
	"log/slog"
	"testing"

	"github.com/lepusmq/lepus"
)

func TestWorkloadsPassOverMQTT(t *testing.T) {
	broker, err := lepus.Start(lepus.Config{Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
		"listeners.tcp.1": "127.0.0.1:0", "mqtt.listeners.tcp.1": "127.0.0.1:0",
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	over := target(t, "mqtt://"+broker.AddrsOf("mqtt")[0].String())
	for _, w := range []Workload{
		selectOne(t, "direct-100k", Overrides{}),
		selectOne(t, "confirm", Overrides{Queues: new(2), Consumers: new(3), Publishers: new(2)}),
		selectOne(t, "persistent", Overrides{}),
		selectOne(t, "fanout", Overrides{}),
		selectOne(t, "topic", Overrides{Bindings: new(256), Consumers: new(2)}),
		selectOne(t, "connect", Overrides{}),
	} {
		if cell := measureOne(t, over, w, brief); cell.Median == nil {
			t.Errorf("%s: %+v", w.Name, cell)
		}
	}
	if cell := measureOne(t, over, selectOne(t, "headers", Overrides{}), brief); cell.Unsupported == "" {
		t.Errorf("got %+v", cell)
	}
}

func TestEveryByteFromMQTTIsChecked(t *testing.T) {
	rig := func() (*mqttClient, []byte) {
		w := selectOne(t, "direct-16", Overrides{})
		d := &mqttDriver{run: &run{workload: w, topology: topology{exchange: "x"}}}
		checker := newChecker(w, d.topology, newScript(w, newRouting(w).routes, d))
		checker.publishers = []*publisher{{sent: 1}}
		publish, _ := checker.script.batch(0, 1, nil)
		return &mqttClient{consumer: &consumer{link: &link{bodySize: w.Size}, checker: checker, subscriptions: checker.subscriptions(0, 1)}}, append([]byte(nil), publish...)
	}
	c, good := rig()
	if err := feed(c.link, good, c.parse); err != nil || c.checker.delivered != 1 {
		t.Fatalf("%q did not pass: %v", good, err)
	}
	for i := range good {
		c, bad := rig()
		if bad[i] ^= 0x41; feed(c.link, bad, c.parse) == nil && c.checker.delivered > 0 {
			t.Errorf("a change to byte %d of %q passed", i, good)
		}
	}
}
