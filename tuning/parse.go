package tuning

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxFaults bounds the faults that one call of Parse reports.
const maxFaults = 20

// Assignment gives a value to a key.
type Assignment struct {
	Key, Value string
	Origin     string // where the user wrote it, such as a file and line
}

// match is an assignment with the row of the table that it belongs to.
type match struct {
	Assignment
	row  *setting
	name string // a list member's NAME
}

// Parse turns layers of assignments into settings. A later layer wins over an
// earlier one and, inside a layer, a later assignment over an earlier one.
// With no layers it returns the defaults.
//
// A key of RabbitMQ's that the table lacks becomes a Notice, or an error if
// passing over it would be unsafe. Any other key is an error.
// Errors never contain a value.
func Parse(layers ...[]Assignment) (Settings, error) {
	d := newDraft()
	rows := table(d)

	var matches []match
	var faults []error
	for _, layer := range layers {
		var ordinary, prevailing []match
		for _, a := range layer {
			switch m, known := find(rows, a); {
			case !known && len(faults) < maxFaults:
				if err := d.foreign(rows, a); err != nil {
					faults = append(faults, err)
				}
			case known && (emptiesList(rows, m.row) || strings.HasSuffix(m.row.key, absoluteSuffix)):
				prevailing = append(prevailing, m)
			case known:
				ordinary = append(ordinary, m)
			}
		}
		// As in RabbitMQ, `none` and an absolute amount win wherever they stand in their file.
		matches = slices.Concat(matches, ordinary, prevailing)
	}

	for _, m := range matches {
		d.origins[m.row.stem()] = m.Origin
	}
	for _, m := range slices.Concat(presets(rows, matches), winners(matches)) {
		if err := m.apply(); err != nil && len(faults) < maxFaults {
			faults = append(faults, err)
		}
	}
	if len(faults) > 0 {
		return Settings{}, errors.Join(faults...)
	}
	if err := d.finish(); err != nil {
		return Settings{}, err
	}
	return d.Settings, nil
}

// find ignores letter case, except in a member's name.
func find(rows []setting, a Assignment) (match, bool) {
	for i := range rows {
		before, after, isList := strings.Cut(rows[i].key, listSuffix)
		key, name := a.Key, ""
		if end := len(key) - len(after); isList && end > 0 && strings.EqualFold(key[end:], after) {
			key, name = cutName(key[:end])
		}
		if strings.EqualFold(key, before) && isList == (name != "") {
			return match{a, &rows[i], strings.ReplaceAll(name, `\.`, ".")}, true
		}
	}
	return match{}, false
}

// cutName splits a key at its last dot that is not escaped.
func cutName(key string) (stem, name string) {
	for i := len(key) - 1; i > 0; i-- {
		if key[i] == '.' && key[i-1] != '\\' {
			return key[:i], key[i+1:]
		}
	}
	return key, ""
}

func emptiesList(rows []setting, row *setting) bool {
	return slices.ContainsFunc(rows, func(list setting) bool { return list.key == row.key+listSuffix })
}

// stem is the key that a list shares with the setting that empties it, and an
// absolute amount with its relative twin.
func (s *setting) stem() string {
	for _, suffix := range []string{listSuffix, absoluteSuffix, relativeSuffix} {
		if stem, ok := strings.CutSuffix(s.key, suffix); ok {
			return stem
		}
	}
	return s.key
}

// presets returns the default of each setting that no match mentions. So, as
// in RabbitMQ, configuring any member of a list replaces its default member,
// unless that is one that stays.
func presets(rows []setting, matches []match) []match {
	var defaults []match
	for i := range rows {
		row := &rows[i]
		mentioned := slices.ContainsFunc(matches, func(m match) bool {
			return m.row.stem() == row.stem() && (!row.presetStays || m.name == "" || m.name == row.presetName)
		})
		if row.preset != "" && !mentioned {
			defaults = append(defaults, match{Assignment{row.key, row.preset, "default"}, row, row.presetName})
		}
	}
	return defaults
}

// winners returns, in order, the matches that no later one overrides.
func winners(matches []match) []match {
	type slot struct{ stem, name string }
	taken := map[slot]bool{}
	var kept []match
	for _, m := range slices.Backward(matches) {
		own, whole := slot{m.row.stem(), m.name}, slot{m.row.stem(), ""}
		if !taken[own] && !taken[whole] {
			kept = append(kept, m)
		}
		taken[own] = true
	}
	slices.Reverse(kept)
	return kept
}

func (m match) apply() error {
	err := m.row.form.set(m.name, m.Value)
	if errors.Is(err, errForm) {
		err = errors.New("expected " + strings.ReplaceAll(m.row.form.accepts, "`", ""))
		if strings.HasPrefix(m.Value, `"`) {
			err = fmt.Errorf("%w, without double quotes", err)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %q: %w", m.Origin, m.Key, err)
	}
	return nil
}
