package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/erlang"
	"github.com/lepusmq/lepus/tuning"
)

// A translation turns Erlang terms into the assignments of a rabbitmq.conf.
// Nested property lists make dotted keys, which are renamed as they grow.
type translation struct {
	origin      func(line int) string
	assignments []tuning.Assignment
	replaces    map[string]bool // the key of each parameter
}

// maxTermKey bounds a key, which every term below it would repeat.
const maxTermKey = 256

// erlangNames gives rabbitmq.conf's name for a key, where that differs.
var erlangNames = map[string]string{
	"rabbit": "", "auth_backend_http": "auth_http", "auth_backend_cache": "auth_cache",
	"auth_backend_ldap": "auth_ldap", "auth_backend_oauth2": "auth_oauth2",

	"tcp_listeners": "listeners.tcp", "ssl_listeners": "listeners.ssl", "definitions.local_path": "definitions.local.path",
	"definitions.ssl_options": "definitions.tls", "permit_deprecated_features": "deprecated_features.permit",
	"shovel.shovels": "shovel.static", "auth_mechanism_ssl.name_from": "ssl_cert_login_from",
	"auth_http.ssl_hostname_verification": "auth_http.ssl_options.hostname_verification",

	"management.tcp_config": "management.tcp", "management.tcp.cowboy_opts": "management.tcp",
	"management.ssl_config": "management.ssl", "management.ssl.cowboy_opts": "management.ssl", "management.ssl.ssl_opts": "management.ssl",
	"prometheus.tcp_config": "prometheus.tcp", "prometheus.tcp.cowboy_opts": "prometheus.tcp",
	"prometheus.ssl_config": "prometheus.ssl", "prometheus.ssl.cowboy_opts": "prometheus.ssl", "prometheus.ssl.ssl_opts": "prometheus.ssl",
	"management.listener.cowboy_opts": "management.listener.server", "management.max_http_body_size": "management.http.max_body_size",
	"management.cors_allow_origins": "management.cors.allow_origins", "management.cors_max_age": "management.cors.max_age",
	"management.content_security_policy": "management.csp.policy", "management.strict_transport_security": "management.hsts.policy",
	"management.disable_management_stats": "management.disable_stats",

	"mqtt.tcp_listeners": "mqtt.listeners.tcp", "mqtt.ssl_listeners": "mqtt.listeners.ssl",
	"stomp.tcp_listeners": "stomp.listeners.tcp", "stomp.ssl_listeners": "stomp.listeners.ssl",
	"stomp.default_user.login": "stomp.default_user", "stomp.default_user.passcode": "stomp.default_pass",
	"web_mqtt.tcp_config": "web_mqtt.tcp", "web_mqtt.ssl_config": "web_mqtt.ssl",
	"web_stomp.tcp_config": "web_stomp.tcp", "web_stomp.ssl_config": "web_stomp.ssl",

	"log_root": "log.dir", "log.categories": "log", "log.console.enabled": "log.console", "log.file.file": "log.file",
	"log.file.date": "log.file.rotation.date", "log.file.size": "log.file.rotation.size",
	"log.file.count": "log.file.rotation.count", "log.file.compress": "log.file.rotation.compress",
	"erlang.ssl.protocol_version": "erlang.ssl.versions",
}

// keyedByText are the parameters whose property lists have binaries for names.
var keyedByText = []string{"default_users", "default_limits", "default_policies"}

func subkey(key, name string) string {
	key = strings.TrimPrefix(member(key, name), ".")
	if renamed, ok := erlangNames[key]; ok {
		return renamed
	}
	return key
}

func (t *translation) applications(list erlang.Term) error {
	const shape = "a list of {application, [{parameter, value}]}"
	if list.Kind != erlang.List {
		return t.expected(list, shape)
	}
	for _, item := range list.Items {
		name, parameters, ok := item.Property()
		if !ok || parameters.Kind != erlang.List {
			return t.expected(item, shape)
		}
		application := subkey("", strings.TrimPrefix(name, "rabbitmq_"))
		if slices.Contains(erlangApplications, name) {
			application = "erlang." + name
		}
		for _, parameter := range parameters.Items {
			name, value, ok := parameter.Property()
			if !ok {
				return t.expected(parameter, "{parameter, value}")
			}
			key := subkey(application, name)
			t.replaces[key] = true
			if err := t.value(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// erlangApplications are the parts of OTP and the libraries that RabbitMQ runs on.
var erlangApplications = strings.Fields(`amqp_client aten cowboy crypto inets kernel khepri lager mnesia os_mon osiris
	public_key ra ranch sasl ssl stdlib syslog sysmon_handler`)

func (t *translation) expected(at erlang.Term, what string) error {
	return fmt.Errorf("%s: expected %s", t.origin(at.Line), what)
}

func (t *translation) set(key, value string, at erlang.Term) {
	t.assignments = append(t.assignments, tuning.Assignment{Key: key, Value: value, Origin: t.origin(at.Line)})
}

// orderedMember names the members of a list so that they sort in its order.
func orderedMember(key string, i int) string { return fmt.Sprintf("%s.%03d", key, i+1) }

func (t *translation) value(key string, v erlang.Term) error {
	tag, tagged, isTagged := v.Property()
	switch {
	case len(key) > maxTermKey:
		return t.expected(v, "shorter names")
	case key == "vm_memory_high_watermark" || key == "disk_free_limit":
		t.amount(key, v)
	case key == "auth_cache.cached_backend":
		t.backend(key, v)
	case isTagged && tag == "encrypted":
		return fmt.Errorf("%s: %q: encrypted values are not supported; give the value itself", t.origin(v.Line), key)
	case isTagged && strings.HasSuffix(key, ".formatter"):
		t.set(key, map[string]string{"rabbit_logger_json_fmt": "json", "rabbit_logger_text_fmt": "plaintext"}[tag], v)
		if len(tagged.Items) > 0 {
			t.set(key+".plaintext.format", tagged.String(), v)
		}
	case v.Kind == erlang.List && strings.HasPrefix(key, "default_users.") && strings.HasSuffix(key, ".tags"):
		var tags []string
		for _, item := range v.Items {
			tags = append(tags, termText(item))
		}
		t.set(key, strings.Join(tags, ","), v)
	case v.Kind == erlang.List || v.Kind == erlang.Map:
		return t.list(key, v)
	default:
		t.set(key, termText(v), v)
	}
	return nil
}

// termText spells a term as rabbitmq.conf would.
func termText(v erlang.Term) string {
	if v.Scalar() {
		return v.Text
	}
	if v.Kind == erlang.Tuple && len(v.Items) == 4 && v.Items[0].Kind == erlang.Number { // an IPv4 address
		return strings.ReplaceAll(strings.Trim(v.String(), "{}"), ",", ".")
	}
	return v.String()
}

func (t *translation) amount(key string, v erlang.Term) {
	tag, tagged, isTagged := v.Property()
	switch {
	case isTagged:
		t.set(key+"."+strings.TrimPrefix(tag, "mem_"), termText(tagged), v)
	case key == "disk_free_limit":
		t.set(key+".absolute", termText(v), v)
	default:
		t.set(key+".relative", termText(v), v)
	}
}

func (t *translation) backend(key string, v erlang.Term) {
	if authn, authz, isPair := v.Property(); isPair {
		t.set(key+".authn", authn, v)
		t.set(key+".authz", termText(authz), v)
	} else {
		t.set(key, termText(v), v)
	}
}

func (t *translation) list(key string, v erlang.Term) error {
	switch empty := len(v.Items) == 0; {
	case empty && (key == "auth_backends" || key == "auth_mechanisms"):
		return t.expected(v, "at least one of "+key)
	case empty && strings.HasSuffix(key, "listeners.tcp"):
		t.set(key, "none", v)
	case empty && (key == "prometheus.tcp" || key == "web_mqtt.tcp" || key == "web_stomp.tcp"):
		t.set(key+".listener", "none", v)
	case key == "loopback_users":
		t.set(member(key, "guest"), "false", v)
	case key == "default_user_tags":
		t.set(member(key, "administrator"), "false", v)
	case key == "default_permissions" && len(v.Items) != 3:
		return t.expected(v, "three patterns: configure, write and read")
	}
	hasProperties := slices.ContainsFunc(v.Items, func(item erlang.Term) bool { _, _, ok := item.Property(); return ok })
	parameter, _, _ := strings.Cut(key, ".")
	for i, item := range v.Items {
		if slices.Contains(keyedByText, parameter) && item.Kind == erlang.Tuple && len(item.Items) == 2 && item.Items[0].Scalar() {
			item.Items[0].Kind = erlang.Atom
		}
		name, value, isProperty := item.Property()
		switch {
		case key == "loopback_users" || key == "default_user_tags":
			t.set(member(key, termText(item)), "true", item)
		case key == "default_permissions":
			t.set(member(key, []string{"configure", "write", "read"}[i]), termText(item), item)
		case key == "auth_backends":
			t.backend(orderedMember(key, i), item)
		case strings.Contains(key, "listeners.") && item.Kind == erlang.Tuple && len(item.Items) >= 2:
			t.set(orderedMember(key, i), listenAddress(termText(item.Items[0]), termText(item.Items[1])), item)
		case isProperty && key == "shovel.static":
			t.set(member(key, name), value.String(), item)
		case isProperty:
			if err := t.value(subkey(key, name), value); err != nil {
				return err
			}
		case item.Kind == erlang.Atom && hasProperties:
			t.set(subkey(key, item.Text), "true", item)
		default:
			t.set(orderedMember(key, i), termText(item), item)
		}
	}
	return nil
}
