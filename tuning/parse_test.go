package tuning

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// layer reads assignments written as "key=value key=value".
func layer(text string) []Assignment {
	var assignments []Assignment
	for i, field := range strings.Fields(text) {
		key, value, _ := strings.Cut(field, "=")
		assignments = append(assignments, Assignment{key, value, fmt.Sprint("line ", i+1)})
	}
	return assignments
}

func defaults() Settings {
	s := Settings{
		Listeners: []Listener{{"tcp", ":5672", false}}, Pin: "auto", Spin: "auto", Handoff: true, Steering: "auto",
		FrameMax: 131072, ChannelMax: 2047, MaxMessageSize: 16 << 20,
		Heartbeat: time.Minute, HandshakeTimeout: 10 * time.Second,
		DefaultUser: "guest", DefaultPass: "guest", DefaultVHost: "/", LoopbackUsers: []string{"guest"},
		ConsumerTimeout: 30 * time.Minute, StoreSync: true,
		MemoryWatermark: Amount{Relative: 0.6}, DiskFreeLimit: Amount{Absolute: 50_000_000},
	}
	s.TCP.NoDelay, s.Pluggable = true, defaultServices()
	s.MQTT = MQTT{
		VHost: "/", Exchange: "amq.topic", AllowAnonymous: true, CertClientID: CertName{SANType: "dns"}, DisconnectOnUnauthorized: true,
		LoginTimeout: 10 * time.Second, MaxConnectBytes: 65536, MaxPacketBytes: 16 << 20, Prefetch: 128, TopicAliases: 16,
		MailboxLimit: 1_000_000, DurableQueueType: "classic", MaxSessionExpiry: 86400,
	}
	s.Cluster = Cluster{LinkTimeout: time.Second, RetryLimit: 300, RetryInterval: 500 * time.Millisecond, GroupSize: 3}
	s.STOMP = STOMP{DefaultUser: "guest", DefaultPass: "guest", DefaultVHost: "/", TopicExchange: "amq.topic", NackRequeues: true, MaxFrameBytes: 4 << 20, LoginTimeout: 10 * time.Second}
	s.TLS.Depth, s.TLSHandshakeTimeout = 10, 5*time.Second
	s.DefaultUserTags, s.DefaultQueueType, s.PasswordHashing = []string{"administrator"}, "classic", "sha256"
	s.DefaultPermissions.Configure, s.DefaultPermissions.Read, s.DefaultPermissions.Write = ".*", ".*", ".*"
	s.AuthMechanisms, s.AuthBackends = []string{"PLAIN", "AMQPLAIN", "ANONYMOUS"}, []AuthBackend{{"internal", "internal"}}
	s.SessionMax, s.LinkMax, s.AnonymousUser, s.AnonymousPass = 64, 256, "guest", "guest"
	s.CertLoginFrom, s.CertLoginSANType = "distinguished_name", "dns"
	s.AuthHTTP.Method, s.AuthHTTP.Timeout = "get", 15*time.Second
	s.AuthCache.Backend, s.AuthCache.AuthzBackend, s.AuthCache.TTL = "internal", "internal", 15*time.Second
	s.Management.MaxBodyBytes, s.Prometheus.Path, s.Log.Console.On = 10_000_000, "/metrics", true
	host, _ := os.Hostname()
	s.NodeName = "rabbit@" + strings.Split(host, ".")[0]
	return s
}

func listensOn(addresses ...string) func(*Settings) {
	return func(s *Settings) {
		s.Listeners = nil
		for _, address := range addresses {
			network := "tcp"
			if address[0] == '/' {
				network = "unix"
			}
			s.Listeners = append(s.Listeners, Listener{network, address, false})
		}
	}
}

// In these cases, | separates layers.
var accepted = map[string]func(*Settings){
	"": func(*Settings) {},

	"listeners.tcp.1=5673":                                       listensOn(":5673"),
	"listeners.tcp.a=0 listeners.tcp.b=0":                        listensOn(":0", ":0"),
	"listeners.tcp.1=127.0.0.1:1 listeners.tcp.2=::1:5672":       listensOn("127.0.0.1:1", "[::1]:5672"),
	"listeners.tcp.1=:::5672 listeners.tcp.2=[::1]:1":            listensOn("[::]:5672", "[::1]:1"),
	"listeners.tcp.1=fe80::1%lo:5672":                            listensOn("[fe80::1%lo]:5672"),
	"listeners.unix.1=/a":                                        listensOn(":5672", "/a"),
	"listeners.tcp=none listeners.tcp.1=1 listeners.unix.1=/a":   listensOn("/a"),
	"listeners.tcp=none | listeners.tcp.1=1":                     listensOn(":1"),
	"listeners.tcp.1=1 | listeners.tcp=none listeners.unix.1=/a": listensOn("/a"),
	"listeners.tcp.1=1 listeners.tcp.2=2 | listeners.tcp.1=3":    listensOn(":2", ":3"),

	"tuning.cores=256":                   func(s *Settings) { s.Cores = 256 },
	"tuning.cores=2 | tuning.cores=auto": func(*Settings) {},
	"Tuning.Pin=FALSE":                   func(s *Settings) { s.Pin = "false" },
	"tuning.spin=Always":                 func(s *Settings) { s.Spin = "always" },
	"tuning.handoff=false":               func(s *Settings) { s.Handoff = false },
	"tuning.steering=cbpf":               func(s *Settings) { s.Steering = "cbpf" },
	"frame_max=4096":                     func(s *Settings) { s.FrameMax = 4096 },
	"frame_max=8KB":                      func(s *Settings) { s.FrameMax = 8192 },
	"frame_max=0 | frame_max=1mb":        func(s *Settings) { s.FrameMax = 1 << 20 },
	"channel_max=0":                      func(s *Settings) { s.ChannelMax = 0 },
	"heartbeat=5 heartbeat=010":          func(s *Settings) { s.Heartbeat = 10 * time.Second },
	"heartbeat=0":                        func(s *Settings) { s.Heartbeat = 0 },
	"handshake_timeout=250":              func(s *Settings) { s.HandshakeTimeout = 250 * time.Millisecond },
	"max_message_size=536870912":         func(s *Settings) { s.MaxMessageSize = 512 << 20 },
	"consumer_max_per_channel=3":         func(s *Settings) { s.ConsumerMaxPerChannel = 3 },
	"default_user=Ann":                   func(s *Settings) { s.DefaultUser = "Ann" },
	"default_pass=a=b":                   func(s *Settings) { s.DefaultPass = "a=b" },
	"default_vhost=v":                    func(s *Settings) { s.DefaultVHost = "v" },
	"loopback_users=none":                func(s *Settings) { s.LoopbackUsers = nil },
	"loopback_users.guest=false":         func(s *Settings) { s.LoopbackUsers = nil },
	`loopback_users.Ann\.Lee=true`:       func(s *Settings) { s.LoopbackUsers = []string{"guest", "Ann.Lee"} },
	"log.console.level=warning":          func(s *Settings) { s.Log.Console.Level, s.Log.Console.LevelSet = slog.LevelWarn, true },
	"log.console.level=info":             func(s *Settings) { s.Log.Console.LevelSet = true },
	"tcp_listen_options.backlog=9":       func(s *Settings) { s.TCP.Backlog = 9 },
	"tcp_listen_options.sndbuf=4096":     func(s *Settings) { s.TCP.SendBuffer = 4096 },
	"tcp_listen_options.recbuf=4096":     func(s *Settings) { s.TCP.ReceiveBuffer = 4096 },
	"tcp_listen_options.nodelay=false":   func(s *Settings) { s.TCP.NoDelay = false },
	"tcp_listen_options.keepalive=true":  func(s *Settings) { s.TCP.KeepAlive = true },

	"consumer_timeout=31622400000":             func(s *Settings) { s.ConsumerTimeout = 366 * 24 * time.Hour },
	"store.sync=false":                         func(s *Settings) { s.StoreSync = false },
	"store.memory_budget=0":                    func(*Settings) {},
	"store.memory_budget=8MiB":                 func(s *Settings) { s.MemoryBudget = 8 << 20 },
	"total_memory_available_override_value=2G": func(s *Settings) { s.TotalMemory = 2e9 },
	"disk_free_limit.absolute=3Ti":             func(s *Settings) { s.DiskFreeLimit.Absolute = 3 << 40 },
	"disk_free_limit.absolute=1kB":             func(s *Settings) { s.DiskFreeLimit.Absolute = 1000 },
	"disk_free_limit.relative=1.5":             func(s *Settings) { s.DiskFreeLimit = Amount{Relative: 1.5} },
	"vm_memory_high_watermark.relative=0":      func(s *Settings) { s.MemoryWatermark = Amount{} },
	"vm_memory_high_watermark.absolute=77":     func(s *Settings) { s.MemoryWatermark = Amount{Absolute: 77} },

	"disk_free_limit.absolute=1 disk_free_limit.relative=2":   func(s *Settings) { s.DiskFreeLimit = Amount{Absolute: 1} },
	"disk_free_limit.absolute=1 | disk_free_limit.relative=2": func(s *Settings) { s.DiskFreeLimit = Amount{Relative: 2} },

	"listeners.ssl.1=5671 ssl_options.certfile=c ssl_options.cacertfile=a ssl_options.verify=verify_peer": func(s *Settings) {
		s.Listeners = append(s.Listeners, Listener{"tcp", ":5671", true})
		s.TLS = TLSOptions{CertFile: "c", KeyFile: "c", CACertFile: "a", Verify: true, FailIfNoPeerCert: true, Depth: 10}
	},
	"management.ssl.certfile=c management.ssl.versions.1=tlsv1.2 management.ssl.ciphers.1=ECDHE-RSA-AES256-GCM-SHA384 management.ssl.ciphers.2=DHE-RSA-AES128-SHA": func(s *Settings) {
		s.Management.Listeners = []HTTPListener{{Address: ":15671", TLS: &TLSOptions{
			CertFile: "c", KeyFile: "c", Depth: 10, Versions: []uint16{tls.VersionTLS12}, Ciphers: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384},
		}}}
	},
	"auth_backends.10=internal auth_backends.2.authn=rabbit_auth_backend_cache auth_backends.2.authz=internal": func(s *Settings) {
		s.AuthBackends = []AuthBackend{{"cache", "internal"}, {"internal", "internal"}}
	},
	"management.default_listener=true listeners.tcp.1=1": func(s *Settings) {
		listensOn(":1")(s)
		s.Management.Listeners = []HTTPListener{{Address: ":15672", Optional: true}}
	},
	"enabled_plugins.rabbitmq_prometheus=true": func(s *Settings) {
		s.Plugins, s.Prometheus.Listeners = []string{"rabbitmq_prometheus"}, []HTTPListener{{Address: ":15692"}}
	},
	"log.dir=/d log.file=f log.default.level=error log.console.level=debug": func(s *Settings) {
		s.Log = Log{LogOutput{true, false, slog.LevelDebug, true}, LogOutput{true, false, slog.LevelError, true}, "/d/f"}
	},

	"default_policies.operator.p.expires=1d2m3 default_consumer_prefetch={false,250}": func(s *Settings) {
		s.Quotas = Quotas{Prefetch: 250, OperatorPolicies: map[string]*Provision{"p": {ApplyTo: "all", Values: map[string]int64{"expires": 86_520_003}}}}
	},
	`ssl_options.verify=verify_peer ssl_options.crl_check=peer ssl_options.crl_cache={ssl_crl_cache,{internal,[{http,70},{dir,"/d"}]}}`: func(s *Settings) {
		s.TLS.Verify, s.TLS.Revocation = true, Revocation{"peer", []string{"/d"}, 70 * time.Millisecond}
	},

	"management.default_listener=true":                       func(s *Settings) { s.Management.Listeners = []HTTPListener{{Address: ":15672"}} },
	"management.tcp.port=0 management.tcp.ip=::1":            func(s *Settings) { s.Management.Listeners = []HTTPListener{{Address: "[::1]:0"}} },
	"management.tcp.port=1 management.listener.port=1":       func(s *Settings) { s.Management.Listeners = []HTTPListener{{Address: ":1"}} },
	"management.path_prefix=a/b/":                            func(s *Settings) { s.Management.PathPrefix = "/a/b" },
	"auth_mechanisms.2=plain auth_mechanisms.1=EXTERNAL":     func(s *Settings) { s.AuthMechanisms = []string{"EXTERNAL", "PLAIN"} },
	"auth_cache.cached_backend.authn=http":                   func(s *Settings) { s.AuthCache.Backend, s.AuthCache.AuthzBackend = "http", "http" },
	"password_hashing_module=rabbit_password_hashing_sha512": func(s *Settings) { s.PasswordHashing = "sha512" },
	"default_user_tags.management=true":                      func(s *Settings) { s.DefaultUserTags = []string{"management"} },
	"load_definitions=a management.load_definitions=a":       func(s *Settings) { s.Definitions = []string{"a"} },
}

func parse(text string) (Settings, error) {
	var layers [][]Assignment
	for part := range strings.SplitSeq(text, "|") {
		layers = append(layers, layer(part))
	}
	return Parse(layers...)
}

func TestEachSettingChangesOnlyItsField(t *testing.T) {
	for text, change := range accepted {
		want := defaults()
		change(&want)
		if got, err := parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", text, got, err, want)
		}
	}
}

var refused = map[string]string{
	"heartbeat=1 frame_max=0":                      `line 2: "frame_max": expected 4096 to 1048576 bytes`,
	"frame_max=2MB":                                "4096 to 1048576 bytes",
	"frame_max=17592186044417MB":                   "4096 to 1048576 bytes",
	"heartbeat=60s":                                "0 to 65535 seconds",
	`heartbeat="60"`:                               "seconds, without double quotes",
	"heartbeat=-1":                                 "0 to 65535 seconds",
	"channel_max=65536":                            "0 to 65535",
	"handshake_timeout=infinity":                   "1 to 2147483647 milliseconds",
	"max_message_size=536870913":                   "1 to 536870912 bytes",
	"consumer_max_per_channel=0":                   "infinity or 1 to 2147483647",
	"tuning.cores=0":                               "auto or 1 to 256",
	"tuning.pin=yes":                               "auto, true or false",
	"default_user=":                                "1 to 255 bytes",
	"default_pass=encrypted:abc":                   "give the password itself",
	"listeners.tcp=5672":                           "expected none",
	"listeners.tcp=none":                           "add a listeners.unix.NAME",
	"listeners.tcp.1=localhost:1":                  "[::1]:5672",
	"listeners.tcp.1=::1":                          "[::1]:5672",
	"listeners.tcp.1=65536":                        "[::1]:5672",
	"listeners.tcp.1=1 listeners.tcp.2=01":         "the same address",
	"listeners.unix.1=" + strings.Repeat("x", 108): "1 to 107 bytes",

	"consumer_timeout=0":                      "1 to 3153600000000 milliseconds",
	"vm_memory_high_watermark.relative=1.1":   "0.0 to 1.0",
	"vm_memory_high_watermark.relative=NaN":   "0.0 to 1.0",
	"vm_memory_high_watermark.absolute=1.5GB": "500MB or 2GiB",
	"disk_free_limit.absolute=16384PiB":       "500MB or 2GiB",
	"disk_free_limit.absolute=-1":             "500MB or 2GiB",
	"total_memory_available_override_value=0": "1 or more bytes, such as 500MB or 2GiB",

	"hearbeat=1":                    `line 1: "hearbeat" is not a setting that lepus supports; did you mean "heartbeat"?`,
	"default_psas=x":                `did you mean "default_pass"?`,
	"listener.tcp.default=1":        `did you mean "listeners.tcp.default"?`,
	"loopback_user=none":            `did you mean "loopback_users"?`,
	"listeners.unix=/a":             `did you mean "listeners.unix.NAME"?`,
	"listeners.ssl.1=5671":          "TLS needs ssl_options.certfile",
	"net_tickime=1":                 `did you mean "net_ticktime"?`,
	"ssl_options.crl_check=peer":    "it needs ssl_options.verify = verify_peer",
	"management.ssl.crl_check=peer": "only under ssl_options",
	"auth_backends.1=ldap":          "internal, http or cache",
	"auth_backends.1=http":          "vhost_path and resource_path",
	"auth_mechanisms.1=ANONYMOUS anonymous_login_user=none": "no way to log in is left",
	"listeners.tcp.long.name=1":                             "that lepus supports",

	secure + "verify=verify_peer":                                "needs ssl_options.cacertfile",
	secure + "fail_if_no_peer_cert=true":                         "needs ssl_options.verify = verify_peer",
	secure + "ciphers.1=TLS_AES_256_GCM_SHA384":                  "older versions need an ECDHE suite",
	secure + "versions.1=tlsv1.3 ssl_options.versions.2=tlsv1.1": "two that are allowed",
}

const secure = "listeners.ssl.1=1 ssl_options.certfile=c ssl_options."

func TestKeysWithoutEffectGetOneNoticeEach(t *testing.T) {
	for text, warning := range map[string]bool{
		"net_ticktime=60":                        false,
		"Raft.wal_max_entries=1":                 false,
		"management.ssl.honor_cipher_order=true": false,
		"management.ssl.crl_check=false":         false,
		"reverse_dns_lookups=true":               true,
		"stream.listeners.tcp.1=5552":            true,
		"enabled_plugins.rabbitmq_top=true":      true,
	} {
		key, _, _ := strings.Cut(text, "=")
		s, err := parse(text)
		if n := s.Notices; err != nil || len(n) != 1 || n[0].Key != key || n[0].Origin != "line 1" || n[0].Warning != warning {
			t.Errorf("%s: got %+v, %v", text, n, err)
		}
	}
}

func TestBadSettingsAreRefusedWithTheirCause(t *testing.T) {
	for text, ending := range refused {
		if _, err := parse(text); err == nil || !strings.HasSuffix(err.Error(), ending) {
			t.Errorf("%s: got %v, want it to end in %q", text, err, ending)
		}
	}
}

func TestFaultsAreReportedTogetherUpToABound(t *testing.T) {
	for text, want := range map[string]int{"a=1 heartbeat=x b=2": 3, strings.Repeat("a=1 ", 100): maxFaults} {
		if _, err := parse(text); strings.Count(fmt.Sprint(err), "line ") != want {
			t.Errorf("want %d faults, got %v", want, err)
		}
	}
}

func TestErrorsAndNoticesNeverContainAValue(t *testing.T) {
	secret := "encrypted:hunter2" + strings.Repeat("x", 255)
	keys := []string{"default_password", "default_pass hunter2", "default_pass:hunter2"}
	for _, row := range table(newDraft()) {
		keys = append(keys, row.key)
	}
	for _, k := range foreignKeys() {
		keys = append(keys, strings.Join(k.parts, "."))
	}
	for _, key := range keys {
		if s, err := Parse([]Assignment{{key, secret, "here"}}); strings.Contains(fmt.Sprint(s.Notices, err), "hunter2") {
			t.Errorf("%s: %v, %v", key, s.Notices, err)
		}
	}
}

func TestListsAgreeWithANaiveModel(t *testing.T) {
	words := rapid.SampledFrom([]string{"=none", ".a=true", ".a=false", ".b=true", ".b=false", ".guest=true", ".guest=false"})
	rapid.Check(t, func(t *rapid.T) {
		text, members := "", map[string]bool{"guest": true}
		for _, lines := range rapid.SliceOfN(rapid.SliceOfN(words, 1, 4), 1, 3).Draw(t, "layers") {
			for _, line := range lines {
				text += " loopback_users" + line
				name, value, _ := strings.Cut(line[1:], "=")
				members[name] = value == "true"
			}
			if text += " |"; slices.Contains(lines, "=none") {
				clear(members)
			}
		}
		s, err := parse(text)
		for _, name := range []string{"a", "b", "guest"} {
			if err != nil || slices.Contains(s.LoopbackUsers, name) != members[name] {
				t.Fatalf("%s: got %v, %v; want %v", text, s.LoopbackUsers, err, members)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for text := range accepted {
		f.Add(text)
	}
	for text := range refused {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parse(text)
		if err != nil {
			return
		}
		if len(s.Listeners) == 0 || s.Cores < 0 || s.Cores > maxLoops || s.FrameMax < 4096 || s.FrameMax > 1<<20 ||
			s.MaxMessageSize < 1 || s.HandshakeTimeout <= 0 || s.DefaultUser == "" || s.DefaultPass == "" || s.Pin == "" {
			t.Fatalf("invalid settings: %+v", s)
		}
	})
}
