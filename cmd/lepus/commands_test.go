package main

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/bench"
	"github.com/lepusmq/lepus/netio/cli/migrate"
)

func TestFlagsAndDefaultsReachTheirCommand(t *testing.T) {
	t.Setenv("LEPUS_DATA_DIR", "/env")
	running := bench.Options{Duration: 2 * time.Second, Warmup: 500 * time.Millisecond, Repeats: 1, Timeout: 10 * time.Second}
	comparing := bench.Options{Duration: 300 * time.Millisecond, Warmup: 200 * time.Millisecond, Repeats: 20, Timeout: 10 * time.Second}
	for line, want := range map[string]command{
		"serve --set a=1,2 --set=-b=3 --check": &serveCommand{brokerFlags{Set: []string{"a=1,2", "-b=3"}}, true},
		"detach":                               &detachCommand{salvageCommand{"/env"}},
		"salvage --data-dir d":                 &salvageCommand{"d"},
		"bench run a b":                        &benchRunCommand{[]string{"a", "b"}, benchFlags{Options: running}},
		"bench --acks --no-acks --no-confirms --confirms a -w x,y -w z --pid 1,0 --rate 0 --save a,b": &benchRunCommand{[]string{"a"}, benchFlags{
			Options: running, Workload: []string{"x", "y", "z"}, PID: []int{1, 0}, Output: benchOutput{Save: []string{"a,b"}},
			Load: bench.Overrides{Acks: new(false), Confirms: new(true), Rate: new(0)},
		}},
		"bench compare a b": &benchCompareCommand{
			Old: "a", New: "b", Gate: bench.Gate{Confidence: 0.95, Tolerance: 0.05}, ClientCPU: 1, Flags: benchFlags{Options: comparing},
		},
		"bench --size 010 a":    &benchRunCommand{[]string{"a"}, benchFlags{Options: running, Load: bench.Overrides{Size: new(10)}}},
		"tune --pid 010":        &tuneCommand{PID: 10},
		"bench --json report r": &benchReportCommand{"r", benchOutput{JSON: true}},
		"migrate --from u --to-key k --queue a,b": &migrateCommand{migrate.Options{
			From: migrate.End{URL: "u"}, To: migrate.End{KeyFile: "k"}, DataDir: "/env", Queues: []string{"a,b"},
			Steps: []migrate.Step{migrate.Definitions, migrate.Messages}, Parallel: 8,
		}},
	} {
		if got, err := parse(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
}

func TestWhatWouldNotBeHonouredIsRefusedWithoutItsPassword(t *testing.T) {
	const url = `amqp://ann:"secret@ secret@host`
	for want, lines := range map[string][][]string{
		"unknown flag: -test.": {{"serve", "-test.v"}},
		"the first argument":   {{"", "ctl", "ping"}, {"--help=false", "admin"}},
		" is empty":            {{"serve", "--config", ""}, {"bench", "-f", "", url}, {"migrate", "--from", url, "--to="}},
		`not "links\nlinks"`:   {{"migrate", "--from", url, "--steps", "links\nlinks"}},
		"unknown flag: -f":     {{"migrate", "-from=" + url}},
		"two dashes":           {{"serve", "---set=default_pass=secret"}},
		"too many arguments":   {{"serve", "--set", "default_pass", "secret"}, {"bench", "compare", url, url, url}},
		`"amqp://***@host"`:    {{url}, {"bench", "--pid", url}, {"bench", "-d", url}},
	} {
		for _, line := range lines {
			if _, err := parse(line); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%q: got %v, want %s", line, err, want)
			}
		}
	}
}
