package bench

import (
	"reflect"
	"strings"
	"testing"
)

const scenarioText = `; orders
[orders]
like = confirm
size = 512 ; bytes
persistent = true
brokers = a, b
goal = rate >= 0.5 b direct-16
goal = cpu<=2

[direct-16]

[orders-paced]
like = orders
rate = 1000
goal = p99 <= 1.5 b
`

func TestScenariosAreReadHoweverTheyWereSaved(t *testing.T) {
	orders := Workload{Name: "orders", Brokers: "a b", Size: 512, Confirms: true, Acks: true, Persistent: true}.withDefaults()
	paced := orders
	paced.Name, paced.Brokers, paced.Rate = "orders-paced", "", 1000
	want := Scenarios{[]Workload{orders, coreWorkloads()[0], paced}, []Goal{
		{"orders", "rate", true, 0.5, "b", "direct-16"}, {"orders", "cpu", false, 2, "", "orders"}, {"orders-paced", "p99", false, 1.5, "b", "orders-paced"},
	}}
	for _, text := range []string{
		scenarioText, "\uFEFF" + scenarioText, strings.ToUpper(scenarioText), strings.TrimSpace(scenarioText),
		strings.ReplaceAll(scenarioText, "\n", " \r\n\r\n\t"), strings.ReplaceAll(scenarioText, " ", "\t"),
	} {
		if got, err := parseScenarios([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	if got, err := want.Select([]string{"orders", "bind"}, Overrides{}); err != nil || len(got) != 2 || got[0] != orders {
		t.Errorf("selected %+v, %v", got, err)
	}
}

func TestAScenarioThatCannotBeHonouredIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "no [workload]",
		"\xff\xfe[\x00":              "not UTF-8",
		"[a]\rsize = 9\r":            "CR alone",
		"size = 9\n[a]":              "before the first",
		"[a] size = 9":               "line 1 has more after its [workload]",
		"[a b]":                      "a name is",
		"[core]":                     "not that of a group",
		"[a]\n[A]":                   "in the file twice",
		"[a]\nsise = 9":              `[a]: unknown key "sise"`,
		"[a]\nsize =":                "size has no value",
		"[a]\nsize = 9\nsize = 9":    "given twice",
		"[a]\nsize = 1,000":          "plain digits",
		"[a]\nsize = 1":              "--size must be from 8",
		"[a]\nacks = maybe":          "true or false",
		"[a]\nlike = b":              `no workload is called "b"`,
		"[topic]\nlike = confirm":    "cannot be like another",
		"[bind]\nsize = 9":           "--size does not apply",
		"[a]\ngoal = rate > 1":       "want FIGURE",
		"[a]\ngoal = p50 <= 1":       "figures are rate, ",
		"[a]\ngoal = rate >= 0,5":    "not a number",
		"[a]\ngoal = rate >= 1 b c":  `the workload "c"`,
		"[a]\nsize 9":                "size 9",
		"[a]\nlike = delay\ndelay=1": "a time such as",
	} {
		_, err := parseScenarios([]byte(text))
		wantError(t, err, want)
	}
}

func TestTheComparisonHasAGoalForEachCoreWorkload(t *testing.T) {
	s, err := ReadScenarios("comparison.ini")
	wantError(t, err, "")
	aimed := map[string]bool{}
	for _, g := range s.Goals {
		aimed[g.Workload] = true
	}
	for _, w := range coreWorkloads() {
		if !aimed[w.Name] {
			t.Errorf("%s has none", w.Name)
		}
	}
}

func TestGoalsAreHeldAgainstTheSameReport(t *testing.T) {
	s, err := parseScenarios([]byte(scenarioText))
	wantError(t, err, "")
	r := &Report{Brokers: []string{"a", "B"}, Goals: s.Goals}
	r.addRow(s.Workloads[0])[0].add(Sample{Rate: 60, CPU: 3}, nil)
	r.addRow(s.Workloads[1])[1].add(Sample{Rate: 100}, nil)
	r.addRow(s.Workloads[2])[0].add(Sample{Rate: 1000, Latency: &Latency{1, 2, 3, 4}}, nil)
	const want = "orders deliveries/s 60.0 b in direct-16: 100 0.600× ≥ 0.5× met orders CPU µs each 3.00 ≤ 2 MISSED " +
		"orders-paced p99 µs 2.00 b: - - ≤ 1.5× not measured"
	if got := words(t, r.WriteTable); !strings.HasSuffix(got, want) || r.Err() != nil {
		t.Errorf("got %q and error %v", got, r.Err())
	}
}

func FuzzScenarios(f *testing.F) {
	f.Add([]byte(scenarioText))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := parseScenarios(text)
		for i := 0; i < len(s.Workloads) && err == nil; i++ {
			wantError(t, s.Workloads[i].validate(), "")
		}
	})
}
