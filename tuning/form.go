package tuning

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// form is a kind of value, bound to the field that receives it.
type form struct {
	// accepts describes the values, for the reference page and for errors.
	accepts string
	// set stores a value; name is the NAME of a list's member. An error must
	// not quote the value, which could be a password on the wrong line.
	set func(name, value string) error
}

// errForm says that a value is not among those that its form accepts.
var errForm = errors.New("value of the wrong form")

// orZero also accepts a word, which leaves the field at zero.
func (f form) orZero(word string) form {
	return form{"`" + word + "` or " + f.accepts, func(name, value string) error {
		if strings.EqualFold(value, word) {
			return nil
		}
		return f.set(name, value)
	}}
}

// orModule also accepts a word as the name of RabbitMQ's module for it.
func (f form) orModule(prefix string) form {
	return form{f.accepts, func(name, value string) error {
		return f.set(name, strings.TrimPrefix(strings.ToLower(value), prefix))
	}}
}

// orAlias also accepts another spelling of a word.
func (f form) orAlias(alias, word string) form {
	return form{f.accepts, func(name, value string) error {
		if strings.EqualFold(value, alias) {
			value = word
		}
		return f.set(name, value)
	}}
}

// choice passes store the index of the value among words.
func choice(words []string, store func(name string, index int)) form {
	last := len(words) - 1
	accepts := "`" + words[last] + "`"
	if last > 0 {
		accepts = "`" + strings.Join(words[:last], "`, `") + "` or " + accepts
	}
	return form{accepts, func(name, value string) error {
		index := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, value) })
		if index < 0 {
			return errForm
		}
		store(name, index)
		return nil
	}}
}

func word(field *string, words ...string) form {
	return choice(words, func(_ string, i int) { *field = words[i] })
}

func boolean(field *bool) form {
	return choice([]string{"true", "false"}, func(_ string, i int) { *field = i == 0 })
}

// none stores nothing: Parse leaves out the members of the emptied list.
func none() form {
	return choice([]string{"none"}, func(string, int) {})
}

func membership(members *[]string) form {
	return choice([]string{"true", "false"}, func(name string, i int) {
		if i == 0 {
			*members = append(*members, name)
		}
	})
}

// scaled reads a whole number of units, which must come to least..most.
func scaled(digits string, unit, least, most int) (int, error) {
	if n, err := strconv.Atoi(digits); err == nil && n >= 0 && n <= most/unit && n*unit >= least {
		return n * unit, nil
	}
	return 0, errForm
}

func integer(field *int, least, most int) form {
	return form{fmt.Sprintf("%d to %d", least, most), func(_, value string) (err error) {
		*field, err = scaled(value, 1, least, most)
		return err
	}}
}

func duration(field *time.Duration, unit time.Duration, units string, least, most int) form {
	return form{fmt.Sprintf("%d to %d %s", least, most, units), func(_, value string) error {
		n, err := scaled(value, 1, least, most)
		*field = time.Duration(n) * unit
		return err
	}}
}

// byteSize reads KB, MB and GB as powers of 1024, as RabbitMQ's frame_max does.
func byteSize(field *int, least, most int) form {
	return form{fmt.Sprintf("%d to %d bytes", least, most), func(_, value string) (err error) {
		digits, unit := value, 1
		for i, suffix := range []string{"kb", "mb", "gb"} {
			if before, ok := strings.CutSuffix(strings.ToLower(value), suffix); ok {
				digits, unit = before, 1<<(10*(i+1))
			}
		}
		*field, err = scaled(digits, unit, least, most)
		return err
	}}
}

// maxBytes bounds an amount of memory or disk, so that sums of a few cannot overflow.
const maxBytes = 1 << 60

var informationUnit = regexp.MustCompile(`^([0-9]+)(?:([kmgtp])(i?)b?)?$`)

// information reads what RabbitMQ calls information units, in which MB is a
// power of 1000 and MiB one of 1024.
func information(field *int64, least int) form {
	return form{fmt.Sprintf("%d or more bytes, such as `500MB` or `2GiB`", least), func(_, value string) error {
		parts := informationUnit.FindStringSubmatch(strings.ToLower(value))
		if parts == nil {
			return errForm
		}
		digits, prefix, base, unit := parts[1], parts[2], 1000, 1
		if parts[3] != "" {
			base = 1024
		}
		if prefix != "" {
			for range strings.Index("kmgtp", prefix) + 1 {
				unit *= base
			}
		}
		n, err := scaled(digits, unit, least, maxBytes)
		*field = int64(n)
		return err
	}}
}

func ratio(field *float64, most float64) form {
	return form{fmt.Sprintf("0.0 to %.1f", most), func(_, value string) error {
		n, err := strconv.ParseFloat(value, 64)
		if err != nil || math.IsNaN(n) || n < 0 || n > most {
			return errForm
		}
		*field = n
		return nil
	}}
}

func shortString(field *string) form {
	return form{"text of 1 to 255 bytes", func(_, value string) error {
		if value == "" || len(value) > 255 {
			return errForm
		}
		*field = value
		return nil
	}}
}

// pattern leaves it to the user of the field to compile the expression.
func pattern(field *string) form {
	return form{"a regular expression", func(_, value string) error {
		*field = value
		return nil
	}}
}

func filePath(field *string) form {
	return form{"a path", func(_, value string) error {
		if value == "" || len(value) > 4095 || strings.Contains(value, "\x00") {
			return errForm
		}
		*field = value
		return nil
	}}
}

// paths collects what several keys name, without repeats.
func paths(field *[]string) form {
	var path string
	one := filePath(&path)
	return form{one.accepts, func(name, value string) error {
		err := one.set(name, value)
		if err == nil && !slices.Contains(*field, path) {
			*field = append(*field, path)
		}
		return err
	}}.orZero("none")
}

var nodeNames = regexp.MustCompile(`^[\w.-]+(@[\w.:-]+)?$`)

// isNodeName counts outside the pattern, where that would take 200 KiB at every start.
func isNodeName(text string) bool {
	name, host, _ := strings.Cut(text, "@")
	return nodeNames.MatchString(text) && max(len(name), len(host)) <= 127
}

func nodeName(field *string) form {
	return form{"`name` or `name@host`", func(_, value string) error {
		if !isNodeName(value) {
			return errForm
		}
		if *field = value; strings.Contains(value, "@") {
			return nil
		}
		host, err := os.Hostname()
		short, _, _ := strings.Cut(host, ".")
		*field += "@" + short
		return err
	}}
}

func password(field *string) form {
	return form{"text that is not empty", func(_, value string) error {
		switch {
		case value == "":
			return errForm
		case strings.HasPrefix(value, "encrypted:"):
			// RabbitMQ decrypts these, so the text itself is not the password.
			return errors.New("encrypted values are not supported; give the password itself")
		}
		*field = value
		return nil
	}}
}

func tcpListener(listeners *[]Listener, secure bool) form {
	return form{"a port, or an IP address and a port, such as `127.0.0.1:5672` or `[::1]:5672`", func(_, value string) error {
		colon := strings.LastIndexByte(value, ':')
		port, err := scaled(value[colon+1:], 1, 0, 65535)
		if err != nil {
			return err
		}
		address := ":" + strconv.Itoa(port)
		if colon >= 0 {
			host := value[:colon]
			if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
				host = host[1 : len(host)-1]
			}
			ip, err := netip.ParseAddr(host)
			if err != nil {
				return errForm
			}
			address = netip.AddrPortFrom(ip.Unmap(), uint16(port)).String()
		}
		return addListener(listeners, Listener{"tcp", address, secure}, port == 0)
	}}
}

func unixListener(listeners *[]Listener, network string) form {
	// sun_path holds 108 bytes, the closing NUL included.
	return form{"a path of 1 to 107 bytes", func(_, value string) error {
		if value == "" || len(value) > 107 || strings.Contains(value, "\x00") {
			return errForm
		}
		return addListener(listeners, Listener{network, value, false}, false)
	}}
}

// addListener refuses a repeated address, which SO_REUSEPORT would let through.
func addListener(listeners *[]Listener, listener Listener, mayRepeat bool) error {
	if !mayRepeat && slices.ContainsFunc(*listeners, func(l Listener) bool { return l.Address == listener.Address }) {
		return errors.New("another listener has the same address")
	}
	*listeners = append(*listeners, listener)
	return nil
}
