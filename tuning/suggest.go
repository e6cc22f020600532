package tuning

import (
	"fmt"
	"strings"
)

// maxTypos is low enough that the key of a plugin which lepus has never heard
// of is not taken for a misspelling.
const maxTypos = 2

// maxKeyBytes is far beyond any real key, and bounds the search for a near one.
const maxKeyBytes = 512

// malformed reports a key that is a whole line gone wrong, value included.
func malformed(key string) bool { return strings.ContainsAny(key, " \t=:") }

func unknownKey(rows []setting, a Assignment) error {
	if len(a.Key) > maxKeyBytes {
		return fmt.Errorf("%s: the key is longer than %d bytes", a.Origin, maxKeyBytes)
	}
	if malformed(a.Key) {
		return fmt.Errorf("%s: a key cannot contain a blank, = or a colon", a.Origin)
	}
	if nearest := nearestKey(rows, a.Key); nearest != "" {
		return fmt.Errorf("%s: %q is not a setting that lepus supports; did you mean %q?", a.Origin, a.Key, nearest)
	}
	return fmt.Errorf("%s: %q is not a setting that lepus supports", a.Origin, a.Key)
}

// nearestKey returns the key that the user probably meant, or "".
func nearestKey(rows []setting, key string) string {
	nearest, least := "", maxTypos
	// On a tie the later row wins: a list's `none` key follows the list.
	consider := func(typed, known, suggestion string) {
		if max(len(typed)-len(known), len(known)-len(typed)) > least {
			return
		}
		if distance := editDistance(strings.ToLower(typed), known); distance <= least {
			nearest, least = suggestion, distance
		}
	}
	for _, k := range foreignKeys() {
		if known := strings.Join(k.parts, "."); !strings.HasSuffix(known, "*") {
			consider(key, known, known)
		}
	}
	stem, name := cutName(key)
	for _, row := range rows {
		consider(key, row.stem(), row.key)
		if row.key != row.stem() && name != "" {
			consider(stem, row.stem(), row.stem()+"."+name)
		}
	}
	return nearest
}

// editDistance is the Levenshtein distance between two strings of bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
