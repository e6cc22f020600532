package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"
)

// formats are the ways to save a report, by the file's extension.
var formats = map[string]func(*Report, io.Writer) error{
	".json": (*Report).WriteJSON,
	".txt":  (*Report).writeBenchmarks,
	".html": (*Report).writePage,
	".svg":  (*Report).writeHeadline,
}

func formatOf(path string) (func(*Report, io.Writer) error, error) {
	if write := formats[strings.ToLower(filepath.Ext(path))]; write != nil {
		return write, nil
	}
	return nil, fmt.Errorf("--save %s: the name must end in one of %s", path, strings.Join(slices.Sorted(maps.Keys(formats)), ", "))
}

// CheckSavePath finds before a run what would make [Report.Save] fail after it.
func CheckSavePath(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	_, err := formatOf(path)
	return err
}

// Save writes the report in the format that the path's extension names.
func (r *Report) Save(path string) error {
	write, err := formatOf(path)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := write(r, &text); err != nil {
		return fmt.Errorf("--save %s: %w", path, err)
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}

// WriteJSON writes all that [Load] needs to give the report again.
func (r *Report) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

const mostReportBytes = 256 << 20

// Load reads a report that was saved as JSON.
func Load(path string) (*Report, error) {
	text, err := readAtMost(path, mostReportBytes)
	if err != nil {
		return nil, err
	}
	r, err := parseReport(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not the JSON of lepus bench: %w", path, err)
	}
	return r, nil
}

func parseReport(text []byte) (*Report, error) {
	r := new(Report)
	switch err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), r); {
	case err != nil:
		return nil, err
	case len(r.Brokers) == 0:
		return nil, errors.New("it names no broker")
	case slices.ContainsFunc(r.Rows, func(row Row) bool { return len(row.Cells) != len(r.Brokers) }):
		return nil, errors.New("a row does not have a cell for each broker")
	case r.Gate != nil && len(r.Brokers) != 2:
		return nil, errors.New("a comparison does not have two brokers")
	case r.Gate != nil:
		return r, r.Gate.validate()
	}
	return r, nil
}

// writeBenchmarks writes every run in Go's benchmark format, with the broker as a configuration key.
func (r *Report) writeBenchmarks(out io.Writer) error {
	writer := benchfmt.NewWriter(out)
	for i, broker := range r.Brokers {
		result := benchfmt.Result{Iters: 1}
		for _, pair := range [][2]string{{"goos", "linux"}, {"goarch", r.Machine.Arch}, {"cpu", r.Machine.CPU}, {"kernel", r.Machine.Kernel}, {"broker", broker}} {
			result.Config = append(result.Config, benchfmt.Config{Key: pair[0], Value: []byte(strings.Join(strings.Fields(pair[1]), " ")), File: true})
		}
		for _, row := range r.Rows {
			// Without the generator's one thread at the end, readers would take the 16 of direct-16 for that number.
			result.Name = benchfmt.Name("Load/" + strings.Join(strings.Fields(row.Workload.Name), "/") + "-1")
			for _, sample := range row.Cells[i].Samples {
				result.Values = nil
				for _, m := range row.Workload.metrics() {
					if value := m.of(&sample); value > 0 {
						result.Values = append(result.Values, benchfmt.Value{Value: value, Unit: strings.Join(strings.Fields(m.unit), "-")})
					}
				}
				if result.Values == nil {
					continue
				} else if err := writer.Write(&result); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
