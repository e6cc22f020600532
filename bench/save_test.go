package bench

import (
	"encoding/xml"
	"io"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"
)

func written(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var text strings.Builder
	if err := write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func words(t *testing.T, write func(io.Writer) error) string {
	return strings.Join(strings.Fields(written(t, write)), " ")
}

const hostile = "<script>&\"\x01\nb"

func sampleReport() *Report {
	r := newReport([]Target{{Label: "a"}, {Label: hostile}}, &brief)
	for i, cells := 0, r.addRow(coreWorkloads()[0]); i < 2; i++ {
		cells[i].add(Sample{Rate: 4e6 / float64(1+3*i), CPU: 0.25}, nil)
	}
	for _, w := range loadWorkloads()[:2] {
		r.addRow(w)[0].add(Sample{Rate: float64(w.Rate), Latency: &Latency{10, 20, 30, 40}, Curve: []float64{5, 7, 10}}, nil)
	}
	return r
}

func TestASavedReportLoadsAsItWas(t *testing.T) {
	r, path := sampleReport(), filepath.Join(t.TempDir(), "results.JSON")
	wantError(t, r.Save(path), "")
	if got, err := Load(path); err != nil || !reflect.DeepEqual(got, r) || got.Machine.CPUs == 0 || got.Machine.Kernel == "" {
		t.Errorf("got %+v, %v", got, err)
	}
	wantError(t, CheckSavePath("results.csv"), "must end in one of .html, .json")
	wantError(t, CheckSavePath(path+"-not/results.svg"), "no such file")
}

func TestGoBenchmarkFormatReadsBack(t *testing.T) {
	var got []string
	for reader := benchfmt.NewReader(strings.NewReader(written(t, sampleReport().writeBenchmarks)), ""); reader.Scan(); {
		result := reader.Result().(*benchfmt.Result)
		_, parts := result.Name.Parts()
		rate, _ := result.Value("deliveries/s")
		got = append(got, result.GetConfig("broker")[:1]+string(parts[0])+" "+number(rate, ""))
	}
	if want := []string{"a/direct-16 4.00M", "a/latency-20k 20.0k", "a/latency-100k 100k", "</direct-16 1.00M"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestBarsAreToScaleAndNamesStayText(t *testing.T) {
	var image struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	r := sampleReport()
	wantError(t, xml.Unmarshal([]byte(written(t, r.writeHeadline)), &image), "")
	if len(image.Rects) != 3 || image.Rects[1].Width != "280.0" || image.Rects[2].Width != "70.0" ||
		!slices.Contains(image.Texts, strings.ReplaceAll(hostile, "\x01", "\uFFFD")) {
		t.Errorf("got %q", image)
	}
	page := written(t, r.writePage)
	// One chart of bars, two of latency against load, and two by percentile.
	if strings.Count(page, "<svg") != 5 || strings.Contains(page, "<script") || strings.Contains(page, "src=") || strings.Contains(page, "NaN") {
		t.Errorf("got the page\n%s", page)
	}
}

func TestEveryTextOfAReportStaysTextInThePage(t *testing.T) {
	r := sampleReport()
	r.Machine = Machine{CPU: "<i>cpu", Governor: "<i>governor", Kernel: "<i>kernel", Go: "<i>go", Version: "<i>version%s"}
	r.Brokers[0], r.Rows[0].Workload.Name, r.Rows[1].Cells[1].Error = "<i>label", "<i>workload", "<i>note"
	r.Goals = []Goal{{Workload: "<i>workload", Figure: "rate", Other: "<i>other"}}
	page := written(t, r.writePage)
	for _, text := range []string{"cpu", "governor", "kernel", "go.", "version%s", "label", "workload", "note", "other"} {
		if !strings.Contains(page, "&lt;i&gt;"+text) || strings.Contains(page, "<i>") {
			t.Fatalf("looked for %s in the page\n%s", text, page)
		}
	}
}

func TestTheMedianCurveRanksARunThatFellBehindLast(t *testing.T) {
	var c Cell
	for _, s := range []Sample{{Behind: true}, {Latency: new(Latency), Curve: []float64{1, 9}}, {Latency: new(Latency), Curve: []float64{2, 3}}} {
		c.add(s, nil)
	}
	if !slices.Equal(c.Median.Curve, []float64{2, 9}) || math.IsInf(c.Median.Latency.Max, 0) {
		t.Errorf("got %+v", c.Median)
	}
}

func FuzzSavedReport(f *testing.F) {
	f.Add([]byte(`{"brokers":["a","b"],"gate":{"confidence":0.9},"goals":[{"workload":"w","figure":"p50","other":"b","other_workload":"w"}],` +
		`"rows":[{"workload":{"name":"w","rate":1},"cells":[{"median":{"latency_curve_us":[1,2]},"samples":[{"broker_cpu_us":1}]},{"samples":[{"broker_cpu_us":2}]}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if r, err := parseReport(text); err == nil {
			written(t, r.WriteTable)
			written(t, r.writeBenchmarks)
			if page := written(t, r.writePage); strings.Contains(page, "<script") {
				t.Errorf("got the page\n%s", page)
			}
		}
	})
}
