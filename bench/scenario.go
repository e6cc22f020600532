package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"gopkg.in/ini.v1"
)

// Scenarios are the workloads and goals of a file. The zero value has none.
type Scenarios struct {
	Workloads []Workload
	Goals     []Goal
}

const mostScenarioBytes = 1 << 20

// readAtMost returns a file's bytes.
func readAtMost(path string, most int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, most+1))
	if int64(len(text)) > most {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, most>>20)
	}
	return text, err
}

// ReadScenarios reads an INI file that has a section for each workload.
func ReadScenarios(path string) (Scenarios, error) {
	text, err := readAtMost(path, mostScenarioBytes)
	if err != nil {
		return Scenarios{}, err
	}
	s, err := parseScenarios(text)
	if err != nil {
		return Scenarios{}, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// afterSection finds text that the INI library would pass over.
var afterSection = regexp.MustCompile(`(?m)^[\x{FEFF}\t ]*\[.*\][\t ]*[^\s;#]`)

func parseScenarios(text []byte) (s Scenarios, _ error) {
	if !utf8.Valid(text) || bytes.ContainsRune(text, 0) {
		return s, errors.New("it is not UTF-8 text")
	} else if !bytes.ContainsRune(text, '\n') && bytes.ContainsRune(text, '\r') {
		return s, errors.New("its lines end in CR alone: save it with LF or CRLF")
	} else if at := afterSection.FindIndex(text); at != nil {
		return s, fmt.Errorf("line %d has more after its [workload]", 1+bytes.Count(text[:at[0]], []byte("\n")))
	}
	file, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys: true, AllowShadows: true, AllowDuplicateShadowValues: true, AllowNonUniqueSections: true, IgnoreContinuation: true,
	}, text)
	if err != nil {
		return s, err
	}
	sections := file.Sections()
	if keys := sections[0].KeyStrings(); len(keys) > 0 {
		return s, fmt.Errorf("%q comes before the first [workload]", keys[0])
	} else if len(sections) == 1 {
		return s, errors.New("it has no [workload]")
	}
	for _, section := range sections[1:] {
		if err := s.add(section); err != nil {
			return s, fmt.Errorf("[%s]: %w", section.Name(), err)
		}
	}
	for _, g := range s.Goals {
		if indexOf(s.Workloads, g.OtherWorkload) < 0 {
			return s, fmt.Errorf("[%s]: a goal names the workload %q, which the file lacks", g.Workload, g.OtherWorkload)
		}
	}
	return s, nil
}

// isName reports whether a text can name a workload or a broker.
func isName(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune("_.+-", r)
	})
}

func (s *Scenarios) add(section *ini.Section) error {
	name, known := strings.ToLower(strings.TrimSpace(section.Name())), s.known()
	if !isName(name) || utf8.RuneCountInString(name) > 64 || groups[name] != nil {
		return errors.New("a name is up to 64 letters, digits and _.+-, and not that of a group")
	}
	var load Overrides
	var goals []string
	like, brokers, usual := "direct-16", "", indexOf(known, name) >= 0
	if usual {
		like = name
	}
	for _, key := range section.Keys() {
		switch values := key.ValueWithShadows(); {
		case len(values) == 0:
			return fmt.Errorf("%s has no value", key.Name())
		case key.Name() == "goal":
			goals = values
		case len(values) > 1:
			return fmt.Errorf("%s is given twice", key.Name())
		case key.Name() == "brokers":
			brokers = strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(values[0]), ",", " ")), " ")
		case key.Name() == "like" && usual:
			return errors.New("a workload has that name already, so it cannot be like another")
		case key.Name() == "like":
			like = strings.ToLower(values[0])
		default:
			if err := load.set(key.Name(), strings.ToLower(values[0])); err != nil {
				return err
			}
		}
	}
	at := indexOf(known, like)
	if at < 0 {
		return fmt.Errorf("like: no workload is called %q", like)
	}
	w, err := load.apply(known[at])
	if w.Brokers = brokers; err != nil {
		return err
	} else if !usual {
		w.Name = name
	}
	if w.Name != like {
		w.Baseline = "" // which has another load
	}
	if indexOf(s.Workloads, w.Name) >= 0 {
		return errors.New("it is in the file twice")
	}
	s.Workloads = append(s.Workloads, w)
	for _, text := range goals {
		g, err := parseGoal(w, text)
		if err != nil {
			return fmt.Errorf("goal %q: %w", text, err)
		}
		s.Goals = append(s.Goals, g)
	}
	return nil
}

// set gives a value to the field that has the key's name.
func (o *Overrides) set(key, text string) (err error) {
	field := reflect.ValueOf(o).Elem().FieldByNameFunc(func(name string) bool { return strings.ToLower(name) == key })
	if !field.IsValid() {
		return fmt.Errorf("unknown key %q: the keys are like, brokers, goal and the flags that describe a load", key)
	}
	value, want := reflect.New(field.Type().Elem()), ""
	switch to := value.Interface().(type) {
	case *string:
		*to = text
	case *int:
		want = "a whole number in plain digits"
		*to, err = strconv.Atoi(text)
	case *bool:
		want = "true or false"
		*to, err = strconv.ParseBool(text)
	case *time.Duration:
		want = "a time such as 20ms"
		*to, err = time.ParseDuration(text)
	}
	if field.Set(value); err != nil {
		return fmt.Errorf("%s must be %s, not %q", key, want, text)
	}
	return nil
}
