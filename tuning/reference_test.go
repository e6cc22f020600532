package tuning

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/settings.md")

// A section is a table of the reference page. It has the keys that match it and no later one.
type section struct {
	title, keys string
	folded      bool // keys that mean the same for different listeners share a row
}

var sections = []section{
	{title: "Node", keys: ``},
	{title: "Listeners", keys: `^(listeners|proxy_protocol)`},
	{title: "Limits and timeouts", keys: `^(\w+_max(_per_\w+)?|heartbeat|(handshake|consumer)_timeout|max_message_size|cluster_\w+_limit|default_consumer_prefetch)$|^(runtime_parameters|queue_types|deprecated_features|default_limits|default_policies)\.`},
	{title: "Memory and disk", keys: `^(store|vm_memory|disk_free|total_memory)`},
	{title: "Cores", keys: `^tuning\.`},
	{title: "Users and logins", keys: `^(default_(user|pass|permissions|vhost)|loopback_users|password_|auth_|anonymous_|ssl_cert_login)`},
	{title: "Management and metrics", keys: `^(management\.(tcp|ssl|listener|default_listener|path_prefix|http)|prometheus)`},
	{title: "MQTT", keys: `^mqtt\.`},
	{title: "STOMP", keys: `^stomp\.`},
	{title: "WebSocket", keys: `^web_`},
	{title: "Sockets", keys: `tcp_listen_options\.`, folded: true},
	{title: "TLS", keys: `^ssl_(options|handshake)|\.ssl(_opts)?\.(\w+file|password|verify|fail_if|depth|reuse|versions|ciphers)`, folded: true},
	{title: "Cluster", keys: `^(cluster\.|cluster_formation|queue_\w+_locator|quorum_queue)`},
	{title: "Log", keys: `^log\.`},
}

func TestReferencePageMatchesTheTable(t *testing.T) {
	const path = "../docs/settings.md"
	rows, want := table(newDraft()), ""
	for _, s := range slices.Backward(sections) {
		pattern := regexp.MustCompile(s.keys)
		belongs := func(row setting) bool { return pattern.MatchString(row.key) }
		want = s.render(slices.DeleteFunc(slices.Clone(rows), func(row setting) bool { return !belongs(row) })) + want
		rows = slices.DeleteFunc(rows, belongs)
	}

	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(page), "\n## ")
	want = introduction + want
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Errorf("%s is out of date; run go test ./tuning -update", path)
	}
}

func (s section) render(rows []setting) string {
	var keys, cells []string
	for _, row := range rows {
		var preset string
		switch {
		case row.presetName != "":
			preset = fmt.Sprintf("`%s = %s`", row.presetName, row.preset)
		case row.preset != "":
			preset = "`" + row.preset + "`"
		}
		key, rest := "`"+row.key+"`", fmt.Sprintf("%s | %s | %s", preset, row.form.accepts, row.meaning)
		if i := slices.Index(cells, rest); s.folded && i >= 0 {
			keys[i] += "<br>" + key
		} else {
			keys, cells = append(keys, key), append(cells, rest)
		}
	}
	text := "\n## " + s.title + "\n\n| Key | Default | Values | Meaning |\n|---|---|---|---|\n"
	for i := range keys {
		text += fmt.Sprintf("| %s | %s |\n", keys[i], cells[i])
	}
	return text
}
