package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/lepusmq/lepus/netio/cli"
)

const (
	connectTime = 15 * time.Second
	// answerTime allows for RabbitMQ's import of many quorum queues.
	answerTime = 15 * time.Minute
)

// An End says how to reach a broker.
type End struct {
	// URL is that of the management API.
	URL string
	// Password counts if the URL has none.
	Password string
	// AMQP is a URI that takes the place of the listener that the API names.
	AMQP                      string
	CAFile, CertFile, KeyFile string
}

// A broker is one end of a migration.
type broker struct {
	flag  string // "--from" or "--to"
	where string // for the user, with no password
	api   cli.Client
	end   End
	host  string   // empty for the broker in a data directory
	amqp  *url.URL // as given, until the survey completes it

	survey
}

// parseURL never quotes its text, which may hold a password.
func parseURL(flag, text string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		return nil, fmt.Errorf("%s is no URL; a password in it needs %%XX for characters such as / ? # and %%", flag)
	case !slices.Contains(schemes, u.Scheme) || u.Hostname() == "":
		return nil, fmt.Errorf("%s must start with %s:// and name a host", flag, strings.Join(schemes, ":// or "))
	}
	return u, nil
}

func newBroker(flag string, end End, dataDir string, env cli.Env) (b *broker, err error) {
	b = &broker{flag: flag, end: end}
	secure, err := cli.TLS(end.CAFile, end.CertFile, end.KeyFile)
	if err != nil {
		return nil, err
	}
	if end.AMQP != "" {
		if b.amqp, err = parseURL(flag+"-amqp", end.AMQP, "amqp", "amqps"); err != nil {
			return nil, err
		} else if strings.Trim(b.amqp.Path, "/")+b.amqp.RawQuery != "" {
			return nil, fmt.Errorf("%s-amqp takes no virtual host and no query", flag)
		}
	}
	b.api.Transport = &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTime}).DialContext, TLSClientConfig: secure,
		TLSHandshakeTimeout: connectTime, ResponseHeaderTimeout: answerTime,
	}
	if end.URL == "" {
		b.where, b.api.Base = dataDir, "http://localhost"
		b.api.Transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return cli.DialSocket(ctx, dataDir) }
		return b, nil
	}
	u, err := parseURL(flag, end.URL, "http", "https")
	if err != nil {
		return nil, fmt.Errorf("%w, as in http://admin@mq.example:15672, where the management API is", err)
	}
	if u.Scheme == "http" && end.CAFile+end.CertFile+end.KeyFile != "" && (b.amqp == nil || b.amqp.Scheme == "amqp") {
		return nil, fmt.Errorf("the certificates of %s need an https URL, without which the password would travel in the clear", flag)
	}
	// A URL from the browser's address bar will do.
	base := url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/api")}
	b.where, b.host, b.api.Base = base.String(), u.Hostname(), base.String()
	b.api.User, err = b.login(u.User, end.Password, env)
	return b, err
}

// login completes what a URL gives.
func (b *broker) login(given *url.Userinfo, password string, env cli.Env) (*url.Userinfo, error) {
	_, hasPassword := given.Password()
	stdin, isFile := env.Stdin.(*os.File)
	switch {
	case hasPassword:
		return given, nil
	case given == nil:
		return url.UserPassword("guest", cmp.Or(password, "guest")), nil
	case password != "":
		return url.UserPassword(given.Username(), password), nil
	case !isFile || !term.IsTerminal(int(stdin.Fd())):
		return nil, fmt.Errorf("%s has no password; put it in $LEPUS_%s_PASSWORD", b.flag, strings.ToUpper(b.flag[2:]))
	}
	fmt.Fprintf(env.Stderr, "Password of %s at %s: ", cli.Printable(given.Username()), b.where)
	typed, err := term.ReadPassword(int(stdin.Fd()))
	fmt.Fprintln(env.Stderr)
	return url.UserPassword(given.Username(), string(typed)), err
}

// call makes a request, whose route has a placeholder for each of the names, and decodes any answer into the result.
func (b *broker) call(ctx context.Context, r cli.Request, result any, names ...string) error {
	r.Value = func(string) (name string) { name, names = names[0], names[1:]; return name }
	answer, err := b.api.Do(ctx, r)
	if err == nil && result != nil {
		err = cli.ParseJSON(answer, result)
	}
	switch _, notJSON := errors.AsType[*json.SyntaxError](err); {
	case err == nil:
		return nil
	case cli.Refused(err, http.StatusUnauthorized):
		return fmt.Errorf("%s: the password is wrong, or %q is no administrator (%w)", b.where, b.api.User.Username(), err)
	case notJSON:
		return fmt.Errorf("%s does not answer as the management API does", b.where)
	}
	return fmt.Errorf("%s: %s: %w", b.where, r.Route, err)
}

// findAMQP chooses a listener of the node that answers. It has TLS if the API does.
func (b *broker) findAMQP() error {
	if b.amqp != nil {
		return nil
	}
	protocols := []string{"amqp", "amqp/ssl"}
	if strings.HasPrefix(b.api.Base, "https:") {
		protocols = protocols[1:]
	}
	for _, protocol := range protocols {
		for _, l := range b.overview.Listeners {
			if l.Protocol != protocol || l.Node != b.overview.Node || l.Port == 0 {
				continue
			}
			host := cmp.Or(b.host, l.IP)
			if net.ParseIP(host).IsUnspecified() {
				host = "localhost"
			}
			b.amqp = &url.URL{Scheme: strings.Replace(protocol, "/ssl", "s", 1), Host: net.JoinHostPort(host, strconv.Itoa(l.Port))}
			return nil
		}
	}
	return fmt.Errorf("%s has no TCP listener for %s; name one with %s-amqp", b.where, strings.Join(protocols, " or "), b.flag)
}
