package admin

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"gopkg.in/ini.v1"

	"github.com/lepusmq/lepus/netio/cli"
)

type options struct {
	config, section, host, pathPrefix, baseURI string
	username, password, vhost, declareVhost    string
	keyFile, certFile, caFile, format, sort    string
	port                                       uint16
	timeoutSeconds                             uint32
	depth                                      int
	tls, anyHostname, insecure, quiet, reverse bool
	bashCompletion, version, help              bool
}

func (o *options) flagSet() *pflag.FlagSet {
	f := cli.NewFlagSet()
	f.StringVarP(&o.config, "config", "c", "", "Take options from this `file` (default: ~/.rabbitmqadmin.conf).")
	f.StringVarP(&o.section, "node", "N", "default", "The `section` of that file.")
	f.StringVarP(&o.host, "host", "H", "localhost", "The broker's `host`.")
	f.Uint16VarP(&o.port, "port", "P", 15672, "The `port` of its HTTP API.")
	f.StringVar(&o.pathPrefix, "path-prefix", "", "The `path` that comes before /api.")
	f.StringVarP(&o.baseURI, "base-uri", "U", "", "The scheme, login, host and port as one `URI`.")
	f.StringVarP(&o.vhost, "vhost", "V", "", "The `name` of the virtual host (default: all for list, otherwise /).")
	f.StringVarP(&o.username, "username", "u", "guest", "The `name` to log in with.")
	f.StringVarP(&o.password, "password", "p", "guest", "The `password` to log in with.")
	f.BoolVarP(&o.quiet, "quiet", "q", false, "Leave out informational messages.")
	f.BoolVarP(&o.tls, "ssl", "s", false, "Connect with TLS.")
	f.StringVar(&o.keyFile, "ssl-key-file", "", "The client's key, in a PEM `file`.")
	f.StringVar(&o.certFile, "ssl-cert-file", "", "The client's certificate, in a PEM `file`.")
	f.StringVar(&o.caFile, "ssl-ca-cert-file", "", "Trust the authorities in this PEM `file` too.")
	f.BoolVar(&o.anyHostname, "ssl-disable-hostname-verification", false, "Accept a trusted certificate of any host.")
	f.BoolVarP(&o.insecure, "ssl-insecure", "k", false, "Accept any certificate.")
	f.Uint32VarP(&o.timeoutSeconds, "request-timeout", "t", 120, "Give up after this many `seconds`.")
	f.StringVarP(&o.format, "format", "f", "table", "The output's `format`: "+strings.Join(formatNames(), ", ")+".")
	f.StringVarP(&o.sort, "sort", "S", "", "Sort a list by this `column`.")
	f.BoolVarP(&o.reverse, "sort-reverse", "R", false, "Reverse the order.")
	f.IntVarP(&o.depth, "depth", "d", 1, "Show this `number` of levels of nested objects.")
	f.BoolVar(&o.bashCompletion, "bash-completion", false, "Print the completion script for bash.")
	f.BoolVar(&o.version, "version", false, "Print the version of rabbitmqadmin that this stands in for.")
	f.BoolVarP(&o.help, "help", "h", false, "Show help.")
	return f
}

func (o *options) timeout() time.Duration { return time.Duration(o.timeoutSeconds) * time.Second }

// configure lets the file fill in what the flags leave open, and the base URI override both.
func (c *call) configure(flags *pflag.FlagSet) error {
	path := cmp.Or(c.config, filepath.Join(os.Getenv("HOME"), ".rabbitmqadmin.conf"))
	text, err := c.env.ReadText(path)
	if err != nil && (c.config != "" || !errors.Is(err, os.ErrNotExist)) {
		return misused("Could not read config file '%s'", path)
	}
	if err := c.applyFile(text, flags); err != nil {
		return misused("%s: %v", path, err)
	}
	return c.applyBaseURI()
}

func (o *options) applyFile(text []byte, flags *pflag.FlagSet) error {
	// As in Python's configparser, a value runs to the end of its line, quotes and all.
	file, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys: true, IgnoreInlineComment: true, IgnoreContinuation: true, PreserveSurroundedQuote: true,
	}, text)
	if err != nil {
		return errors.New("expected [section] and key = value lines") // the library would quote a line, and so a password
	}
	section, err := file.GetSection(o.section)
	if err != nil {
		if o.section == "default" {
			return nil
		}
		return fmt.Errorf("there is no section '%s'", o.section)
	}
	for _, key := range append(section.Keys(), file.Section(ini.DefaultSection).Keys()...) {
		name, value := strings.ReplaceAll(key.Name(), "_", "-"), strings.ReplaceAll(key.Value(), "%%", "%")
		switch name {
		case "declare-vhost":
			o.declareVhost = cmp.Or(o.declareVhost, value)
			continue
		case "hostname":
			name = "host"
		case "verbose":
			name, value = "quiet", strconv.FormatBool(strings.EqualFold(value, "false"))
		}
		if flags.Lookup(name) == nil {
			return fmt.Errorf("%s is not an option", key.Name())
		}
		if !flags.Changed(name) {
			if err := flags.Set(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *options) applyBaseURI() error {
	if o.baseURI == "" {
		return nil
	}
	uri, err := url.Parse(o.baseURI)
	if err != nil || uri.Scheme != "http" && uri.Scheme != "https" || uri.Hostname() == "" || strings.Trim(uri.Path, "/") != "" {
		return misuse("--base-uri must be http[s]://[user:password@]host[:port]; a path goes in --path-prefix")
	}
	o.host, o.tls = uri.Hostname(), o.tls || uri.Scheme == "https"
	if uri.Port() != "" {
		port, err := strconv.ParseUint(uri.Port(), 10, 16)
		if err != nil {
			return misuse("the port of --base-uri is out of range")
		}
		o.port = uint16(port)
	}
	o.username = cmp.Or(uri.User.Username(), o.username)
	if password, ok := uri.User.Password(); ok {
		o.password = password
	}
	return nil
}

func (o *options) newClient() (client cli.Client, err error) {
	base := url.URL{Scheme: "http", Host: net.JoinHostPort(o.host, strconv.Itoa(int(o.port))), Path: strings.Trim(o.pathPrefix, "/")}
	transport := &http.Transport{}
	if o.tls {
		base.Scheme = "https"
		transport.TLSClientConfig, err = o.tlsConfig()
	} else if o.keyFile+o.certFile+o.caFile != "" {
		err = misuse("the --ssl-*-file options need --ssl, without which the password would travel in the clear")
	}
	return cli.Client{Base: base.String(), User: url.UserPassword(o.username, o.password), Transport: transport}, err
}

func (o *options) tlsConfig() (*tls.Config, error) {
	config, err := cli.TLS(o.caFile, o.certFile, o.keyFile)
	if err != nil {
		return nil, err
	}
	config.InsecureSkipVerify = o.insecure || o.anyHostname
	if o.anyHostname && !o.insecure {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			chain := x509.NewCertPool()
			for _, certificate := range state.PeerCertificates[1:] {
				chain.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: chain})
			return err
		}
	}
	return config, nil
}
