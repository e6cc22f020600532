package bench

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Target is a broker to measure.
type Target struct {
	// Label names the broker in all output.
	Label string
	// PID is the broker's process on this machine, or 0 to leave its CPU time unmeasured.
	PID int

	scheme, host   string // for shm, host is the path of the socket
	port           uint16
	user, password string
	vhost          string
	tls            *tls.Config // nil unless the scheme is secure
	next           *Target     // the same broker under another scheme
	build          *build      // nil for a broker that is running
}

// parseTarget reads [label=]scheme://[user:password@]host[:port][/vhost].
// Its errors quote nothing, because any part of a malformed URL may be the password.
func parseTarget(text string) (Target, error) {
	t := Target{user: "guest", password: "guest", vhost: "/"}
	if label, rest, labelled := strings.Cut(text, "="); labelled && isName(label) {
		t.Label, text = label, rest
	}
	u, err := url.Parse(text)
	t.scheme, _, _ = strings.Cut(text, "://")
	scheme, known := schemes[t.scheme]
	switch {
	case !known:
		return Target{}, fmt.Errorf("want [label=]amqp://[user:password@]host[:port][/vhost], with one of the schemes %s", strings.Join(Schemes(), ", "))
	case err != nil || strings.Contains(u.EscapedPath(), "@"):
		return Target{}, errors.New("malformed: check the port, and percent-encode the user, password and vhost")
	case t.scheme == "shm":
		if err := t.locateShared(u); err != nil {
			return Target{}, err
		}
	case strings.ContainsAny(text, "?#"):
		return Target{}, errors.New("a query or fragment is not supported: percent-encode ? and #")
	case u.Hostname() == "":
		return Target{}, errors.New("the host is missing")
	}
	if t.host, t.port = cmp.Or(t.host, u.Hostname()), scheme.port; scheme.secure {
		t.tls = &tls.Config{ServerName: t.host, DynamicRecordSizingDisabled: true}
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return Target{}, errors.New("the port must be from 1 to 65535")
		}
		t.port = uint16(port)
	}
	if u.User != nil {
		t.user = u.User.Username()
		if password, ok := u.User.Password(); ok {
			t.password = password
		}
	}
	if len(u.Path) > 1 && t.scheme != "shm" {
		t.vhost = u.Path[1:]
	}
	if len(t.vhost) > 255 {
		return Target{}, errors.New("the vhost is longer than 255 bytes")
	}
	if t.Label == "" {
		t.Label = t.address()
	}
	return t, nil
}

// Schemes returns those that a URL may have.
func Schemes() []string { return slices.Sorted(maps.Keys(schemes)) }

// ParseTargets reads the URLs of one comparison. pids is empty, or has an entry for each broker.
// URLs with one label and different schemes are one broker.
func ParseTargets(urls []string, pids []int) ([]Target, error) {
	var targets []Target
	for i, text := range urls {
		t, err := parseTarget(text)
		if err != nil {
			return nil, fmt.Errorf("URL %d: %w", i+1, err)
		}
		at := slices.IndexFunc(targets, func(other Target) bool { return other.Label == t.Label })
		if at < 0 {
			targets = append(targets, t)
		} else if _, err := targets[at].via(t.scheme); err == nil {
			return nil, fmt.Errorf("URL %d: another is called %s too: write LABEL=amqp://... to tell them apart", i+1, t.Label)
		} else {
			t.next, targets[at].next = targets[at].next, &t
		}
	}
	if len(pids) > 0 && len(pids) != len(targets) {
		return nil, fmt.Errorf("--pid needs one value for each broker (0 for none): got %d for %d", len(pids), len(targets))
	}
	for i, pid := range pids {
		if _, err := processTime(pid); err != nil {
			return nil, fmt.Errorf("--pid: %w", err)
		}
		targets[i].PID = pid
	}
	return targets, nil
}

// address returns the host and port, or the path.
func (t Target) address() string {
	if t.scheme == "shm" {
		return t.host
	}
	return net.JoinHostPort(t.host, strconv.Itoa(int(t.port)))
}

// via returns the broker under that scheme, or as it is if that is empty.
func (t Target) via(scheme string) (Target, error) {
	for other := &t; other != nil; other = other.next {
		if other.scheme == scheme || scheme == "" {
			found := *other
			found.PID, found.next = t.PID, t.next
			return found, nil
		}
	}
	return Target{}, unsupported("it needs a URL of the scheme " + scheme + " under the same label")
}

// String returns the label, so that formatting a Target shows no password.
func (t Target) String() string { return t.Label }
