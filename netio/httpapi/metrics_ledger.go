package httpapi

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
)

// A metric is one figure of a subject. It is a counter if its name ends in _total.
type metric[T any] struct {
	name string
	// families are those that have it in the detailed view, with spaces between them.
	families string
	help     string
	value    func(T) float64
}

func (m *metric[T]) isCounter() bool { return strings.HasSuffix(m.name, "_total") }

// nameIn returns nothing if a scrape has not asked for the metric.
func (m *metric[T]) nameIn(s *scrape) string {
	switch {
	case s.view != detailed:
		return m.name
	case !slices.ContainsFunc(strings.Fields(m.families), func(f string) bool { return slices.Contains(s.families, f) }):
		return ""
	case strings.HasPrefix(m.name, "rabbitmq_cluster_"):
		return m.name
	}
	return strings.Replace(m.name, "_", "_detailed_", 1)
}

// A metricTable is the metrics of one kind of subject. Subjects with the same labels are added up.
type metricTable[T any] struct {
	labels []string
	values func(T) []string // of the labels
	// constant are labels that every series has.
	constant map[string]string
	// ofObjects says that the labels name the subject, and that the aggregated view has none.
	ofObjects bool
	// key is the same for as long as the subject's counters go on from where they were.
	key     func(T) any
	metrics []metric[T]
}

// A ledger keeps the sum of counters from going back when one of their subjects
// ends, or when a survey misses a channel that is just closing.
type ledger struct {
	highest map[any][]float64 // by subject
	sums    map[string]*labelled
}

type labelled struct {
	labels  []string
	figures []float64
}

// labelValue writes a name that is not UTF-8, which Prometheus would refuse, in quotes and with escapes.
func labelValue(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

func (l *ledger) sum(labels []string, figures int) *labelled {
	for i := range labels {
		labels[i] = labelValue(labels[i])
	}
	key := strings.Join(labels, "\xff")
	if l.sums[key] == nil {
		l.sums[key] = &labelled{labels, make([]float64, figures)}
	}
	return l.sums[key]
}

// ledgerFor returns the table's own ledger, or a new one if its series are to end with their subjects.
func (t *metricTable[T]) ledgerFor(s *scrape) *ledger {
	fresh := &ledger{sums: map[string]*labelled{}}
	if t.ofObjects && s.view != aggregated {
		return fresh
	}
	if s.scrapes.ledgers == nil {
		s.scrapes.ledgers = map[any]*ledger{}
	}
	if s.scrapes.ledgers[t] == nil {
		s.scrapes.ledgers[t] = fresh
	}
	return s.scrapes.ledgers[t]
}

// enter adds what the counters have gained, and replaces the gauges.
func (t *metricTable[T]) enter(l *ledger, subjects []T, withLabels bool) {
	if !withLabels {
		l.sum(nil, len(t.metrics)) // zero is worth saying
	}
	for _, sum := range l.sums {
		for i := range t.metrics {
			if !t.metrics[i].isCounter() {
				sum.figures[i] = 0
			}
		}
	}
	before := l.highest
	l.highest = make(map[any][]float64, len(subjects))
	for _, subject := range subjects {
		var labels []string
		if withLabels {
			labels = t.values(subject)
		}
		key, sum := t.key(subject), l.sum(labels, len(t.metrics))
		highest := before[key]
		if highest == nil {
			highest = make([]float64, len(t.metrics))
		}
		l.highest[key] = highest
		for i := range t.metrics {
			if value := t.metrics[i].value(subject); !t.metrics[i].isCounter() {
				sum.figures[i] += value
			} else if value > highest[i] {
				sum.figures[i], highest[i] = sum.figures[i]+value-highest[i], value
			}
		}
	}
}

// report adds the metrics of all the subjects that there are to a scrape.
func (t *metricTable[T]) report(s *scrape, subjects ...T) {
	if !slices.ContainsFunc(t.metrics, func(m metric[T]) bool { return m.nameIn(s) != "" }) {
		return
	}
	l, labels := t.ledgerFor(s), t.labels
	if t.ofObjects && s.view == aggregated {
		labels = nil
	}
	t.enter(l, subjects, labels != nil)
	for i, m := range t.metrics {
		name, kind := m.nameIn(s), prometheus.GaugeValue
		if name == "" {
			continue
		} else if m.isCounter() {
			kind = prometheus.CounterValue
		}
		description := prometheus.NewDesc(name, m.help, labels, t.constant)
		for _, sum := range l.sums {
			s.found = append(s.found, prometheus.MustNewConstMetric(description, kind, sum.figures[i], sum.labels...))
		}
	}
}
