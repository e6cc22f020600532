package lepus

import (
	"bytes"
	"crypto/md5"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/meta"
)

// An httpUser has their name as their password.
type httpUser struct {
	t          testing.TB
	base, name string
}

func (u httpUser) send(method, path, contentType, body string) (int, string) {
	u.t.Helper()
	request, err := http.NewRequest(method, u.base+path, strings.NewReader(body))
	must(u.t, err)
	if request.Close = true; u.name != "" {
		request.SetBasicAuth(u.name, u.name)
	}
	request.Header.Set("Content-Type", contentType)
	response, err := http.DefaultClient.Do(request)
	must(u.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(u.t, err)
	return response.StatusCode, string(answer)
}

func (u httpUser) expect(want int, method, path, body string) string {
	u.t.Helper()
	status, answer := u.send(method, path, "application/json", body)
	if status != want {
		u.t.Fatalf("%s %s as %q: got %d %s, want %d", method, path, u.name, status, answer, want)
	}
	return answer
}

func (u httpUser) export() string { return u.expect(200, "GET", "/api/definitions", "") }

func (u httpUser) define(text string) {
	u.t.Helper()
	u.expect(204, "POST", "/api/definitions", text)
}

// overHTTP starts a broker with a management port, and returns its guest.
func overHTTP(t testing.TB, config Config) (*Broker, httpUser) {
	config.Settings["management.tcp.ip"], config.Settings["management.tcp.port"] = "127.0.0.1", "0"
	b := started(t, config)
	return b, httpUser{t, b.ManagementURL(), "guest"}
}

// shop is written as an export has it, but with its sections in the worst order.
const shop = `{
"bindings": [
  {"vhost":"shop","source":"amq.headers","destination":"orders","destination_type":"exchange","routing_key":"","arguments":{"a":1,"b":1.0,"c":[true,{"d":"é"}]}},
  {"vhost":"shop","source":"orders","destination":"paid","destination_type":"queue","routing_key":"paid.#","arguments":{}}],
"queues": [{"vhost":"shop","name":"paid","durable":true,"auto_delete":false,"arguments":{"x-max-length":9007199254740993,"x-queue-type":"quorum"}}],
"exchanges": [{"vhost":"shop","name":"orders","type":"topic","durable":true,"auto_delete":false,"internal":true,"arguments":{}}],
"policies": [{"vhost":"shop","name":"ttl","pattern":"^(?!amq\\.)","apply-to":"queues","priority":2,"definition":{"message-ttl":5}}],
"parameters": [
  {"vhost":"shop","component":"federation-upstream-set","name":"all","value":[{"upstream":"a"}]},
  {"vhost":"shop","component":"shovel","name":"s","value":{"src-uri":"amqp://u:secret@","src-queue":"paid","dest-uri":"amqp://"}},
  {"vhost":"shop","component":"vhost-limits","name":"limits","value":{"max-queues":2}},
  {"vhost":"shop","component":"operator_policy","name":"cap","value":{"pattern":"","apply-to":"queues","priority":0,"definition":{"max-length":7}}}],
"global_parameters": [{"name":"cluster_name","value":"shop"}],
"topic_permissions": [{"vhost":"shop","user":"till","exchange":"orders","write":"^{username}","read":""}],
"permissions": [{"vhost":"shop","user":"till","configure":"","write":".*","read":"^paid$"}],
"users": [{"name":"till","password_hash":"","hashing_algorithm":"rabbit_password_hashing_sha512","tags":["monitoring"],"limits":{"max-channels":3}}],
"vhosts": [{"name":"shop","description":"d","tags":["a"],"metadata":{"description":"d","tags":["a"],"default_queue_type":"quorum","protected_from_deletion":true}}]
}`

func sectionsIn(t *testing.T, text string) map[string]any {
	decoder, sections := json.NewDecoder(strings.NewReader(text)), map[string]any{}
	decoder.UseNumber()
	must(t, decoder.Decode(&sections))
	return sections
}

func TestDefinitionsExportAsTheyWereImported(t *testing.T) {
	for name, text := range map[string]string{"clean": shop, "from Windows": "\uFEFF" + strings.ReplaceAll(shop, "\n", "\r\n\r\n\t")} {
		t.Run(name, func(t *testing.T) {
			b, guest := overHTTP(t, overTCP(nil))
			guest.define(text)
			first := guest.export()
			got := sectionsIn(t, first)
			for section, objects := range sectionsIn(t, shop) {
				for _, want := range objects.([]any) {
					if !slices.ContainsFunc(got[section].([]any), func(o any) bool { return reflect.DeepEqual(o, want) }) {
						t.Errorf("%s lacks %v: %v", section, want, got[section])
					}
				}
			}
			if q, _ := b.engine.State.VHost("shop").FindQueue("paid"); q.Behaviour().MaxLength != 7 || q.Behaviour().TTL != 5 {
				t.Errorf("the policies do not apply: %+v", q.Behaviour().Config)
			}
			_, other := overHTTP(t, overTCP(nil))
			if other.define(first); other.export() != first {
				t.Errorf("another broker exports\n%s\nafter importing\n%s", other.export(), first)
			}
		})
	}
}

func TestBadDefinitionsNameTheObjectAndChangeNothing(t *testing.T) {
	_, guest := overHTTP(t, overTCP(nil))
	before := guest.export()
	for _, c := range []struct{ old, new, want string }{
		{`"destination":"paid"`, `"destination":"gone"`, `bindings[1] source="orders" destination="gone" vhost="shop": no queue 'gone'`},
		{`"destination_type":"queue"`, `"destination_type":"q"`, "destination_type must be"},
		{`paid.#`, strings.Repeat("k", 256), "the routing key is longer"},
		{`9007199254740993`, `"5"`, `queues[0] name="paid" vhost="shop": invalid arg 'x-max-length'`},
		{`"vhost":"shop","name":"paid"`, `"name":"paid"`, `queues[0] name="paid": vhost is missing`},
		{`"max-queues":2`, `"max-queues":0`, "queue limit"},
		{`"type":"topic"`, `"type":7`, `exchanges[0] name="orders" vhost="shop": Type cannot be of type number`},
		{`"pattern":"^(?!amq\\.)",`, ``, `policies[0] name="ttl" vhost="shop": pattern is missing`},
		{`"max-length":7`, `"dead-letter-exchange":"x"`, `parameters[3] name="cap"`},
		{`,"dest-uri":"amqp://"`, ``, `parameters[1] name="s"`},
		{`"read":"^paid$"`, `"read":"("`, `permissions[0] user="till" vhost="shop": invalid pattern`},
		{`"password_hash":""`, `"password_hash":"secret!"`, `users[0] name="till": not_base64`},
		{`"password_hash":""`, `"password_hash":1`, `users[0] name="till": password_hash cannot be of type number`},
		{`"policies": [`, `"policies": [,`, "line 7 is not JSON"},
		{`"policies": [`, `"policies": {}, "other": [`, "policies: it must be an array"},
		{`"policies": [`, `"policies": [7, `, "policies[0]: it cannot be of type number"},
		{"é", "\xe9", "not UTF-8"},
	} {
		var answer struct{ Reason string }
		must(t, json.Unmarshal([]byte(guest.expect(400, "POST", "/api/definitions", strings.Replace(shop, c.old, c.new, 1))), &answer))
		if !strings.Contains(answer.Reason, c.want) || strings.Contains(answer.Reason, "secret") {
			t.Errorf("got %s, want %s", answer.Reason, c.want)
		}
		if after := guest.export(); after != before {
			t.Fatalf("%s left %s", answer.Reason, after)
		}
	}
}

func TestDefinitionsOfUsersInEveryForm(t *testing.T) {
	b, guest := overHTTP(t, overTCP(nil))
	old, long := md5.Sum([]byte("saltpw")), sha512.Sum512([]byte("saltpw"))
	hash := func(sum []byte) string { return base64.StdEncoding.EncodeToString(append([]byte("salt"), sum...)) }
	for i, c := range []struct {
		version, fields, tags string
		logsIn                bool
	}{
		{"3.5.7", `"password_hash":"` + hash(old[:]) + `","tags":"a, b"`, "a b", true},
		{"3.13.0", `"password_hash":"` + hash(old[:]) + `","tags":""`, "", false},
		{"3.5.7", `"password_hash":"` + hash(long[:]) + `","hashing_algorithm":"rabbit_password_hashing_sha512","tags":["a"]`, "a", true},
		{"3.5.7", `"password":"pw","limits":[]`, "", true},
		{"2.4.1", `"password":"pw","administrator":true`, "administrator", true},
		{"", `"tags":[]`, "", false},
	} {
		name := fmt.Sprint("user", i)
		guest.define(fmt.Sprintf(`{"users":[{"name":%q,"password":"pw"}]}`, name))
		guest.define(fmt.Sprintf(`{"rabbit_version":%q,"users":[{"name":%q,%s}]}`, c.version, name, c.fields))
		logsIn, tags := b.engine.State.Authenticate(name, []byte("pw")) != nil, strings.Join(b.engine.State.User(name).Tags, " ")
		if logsIn != c.logsIn || tags != c.tags {
			t.Errorf("%+v: logs in %v, with tags %q", c, logsIn, tags)
		}
	}
}

func TestDefinitionsLeaveQueuesAndExchangesThatExist(t *testing.T) {
	_, guest := overHTTP(t, overTCP(nil))
	guest.define(shop)
	before := guest.export()
	guest.define(`{"users":null,"vhosts":[{"name":"shop"}],"queues":[{"vhost":"shop","name":"paid","durable":false},{"vhost":"shop","name":"amq.gen-1"}],
		"exchanges":[{"vhost":"shop","name":"orders","type":"fanout"},{"vhost":"shop","name":"amq.own","type":"topic"}],
		"bindings":[{"vhost":"shop","source":"orders","destination":"amq.gen-1","destination_type":"queue"}]}`)
	if after := guest.export(); after != before {
		t.Errorf("got %s, want %s", after, before)
	}
}

func TestExportHasOnlyWhatRabbitMQCanImport(t *testing.T) {
	b, guest := overHTTP(t, overTCP(nil))
	for _, spec := range []meta.QueueSpec{{Name: "lost-exclusive", Owner: 9}, {Name: "amq.gen-lost"}, {Name: "lost\xff"}} {
		must(t, b.engine.Change(meta.DeclareQueue{VHost: "/", QueueSpec: spec, ServerNamed: true},
			meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "amq.fanout", Destination: spec.Name, Asker: meta.Operator}}))
	}
	guest.define(`{"policies":[{"vhost":"/","name":"ha","pattern":"","definition":{"ha-mode":"all"}}]}`)
	export := guest.export()
	if strings.Contains(export, "lost") || !strings.Contains(export, `"definition":{"queue-version":2},"priority":0,"mirroring":{"ha-mode":"all"}`) {
		t.Error(export)
	}
	if guest.define(export); guest.export() != export {
		t.Errorf("importing it made %s", guest.export())
	}
}

func TestDefinitionsOfOneVHostMoveToAnotherAsAForm(t *testing.T) {
	b, guest := overHTTP(t, overTCP(nil))
	guest.expect(404, "POST", "/api/definitions/copy", "{}")
	guest.define(`{"vhosts":[{"name":"other"},{"name":"copy"}]}`)
	guest.expect(204, "POST", "/api/definitions/other", shop)
	if b.engine.State.User("till") != nil || b.engine.State.VHost("shop") != nil {
		t.Error("an import reached beyond its virtual host")
	}
	export := guest.expect(200, "GET", "/api/definitions/other", "")
	if strings.Contains(export, `"vhost":`) || strings.Contains(export, `"users"`) || !strings.Contains(export, "paid.#") {
		t.Error(export)
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	must(t, form.WriteField("redirect", "/"))
	must(t, form.WriteField("file", "\uFEFF"+export))
	must(t, form.Close())
	if status, answer := guest.send("POST", "/api/definitions/copy", form.FormDataContentType(), body.String()); status != 204 {
		t.Fatal(status, answer)
	}
	if got, want := guest.expect(200, "GET", "/api/definitions/copy", ""), strings.Replace(export, `"other"`, `"copy"`, 1); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDefinitionsAtBootTakeThePlaceOfGuest(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	must(t, os.Mkdir(filepath.Join(dir, "inner"), 0o700))
	write(".swap", "not JSON")
	write("1.json", shop)
	write("2.json", `{"vhosts":[{"name":"dropped"}],"queues":[{"vhost":"nowhere","name":"q"}]}`)
	config := overTCP(map[string]string{"load_definitions": dir})
	config.DataDir = t.TempDir()
	if _, err := Start(config); err == nil || !strings.Contains(err.Error(), `2.json: queues[0] name="q"`) {
		t.Fatal("got ", err)
	}

	write("2.json", `{"queues":[{"vhost":"shop","name":"second"}]}`)
	logPath := filepath.Join(t.TempDir(), "log")
	logFile, err := os.Create(logPath)
	must(t, err)
	defer logFile.Close()
	config.Logger = slog.New(slog.NewTextHandler(logFile, nil))
	must(t, started(t, config).Close())
	log, err := os.ReadFile(logPath)
	must(t, err)
	if !bytes.Contains(log, []byte("definitions imported")) || bytes.Contains(log, []byte("secret")) {
		t.Errorf("the log is %s", log)
	}

	delete(config.Settings, "load_definitions")
	state := started(t, config).engine.State
	if len(state.VHosts()) != 1 || len(state.VHost("shop").Queues()) != 2 || state.User("guest") != nil {
		t.Errorf("got %d virtual hosts and %d users", len(state.VHosts()), len(state.Users()))
	}
}

// BenchmarkImportDefinitions starts a broker from 100,000 durable bindings between 1,000 queues and 100 exchanges.
func BenchmarkImportDefinitions(b *testing.B) {
	list := func(n int, one func(i int) string) string {
		objects := make([]string, n)
		for i := range objects {
			objects[i] = `{"vhost":"/","arguments":{},` + one(i) + "}"
		}
		return strings.Join(objects, ",\n")
	}
	path := filepath.Join(b.TempDir(), "definitions.json")
	must(b, os.WriteFile(path, fmt.Appendf(nil, `{"vhosts":[{"name":"/"}],"queues":[%s],"exchanges":[%s],"bindings":[%s]}`,
		list(1000, func(i int) string { return fmt.Sprintf(`"name":"q%d"`, i) }),
		list(100, func(i int) string { return fmt.Sprintf(`"name":"x%d","type":"topic"`, i) }),
		list(100_000, func(i int) string {
			return fmt.Sprintf(`"source":"x%d","destination":"q%d","destination_type":"queue","routing_key":"region.%d.*.%d"`, i/1000, i%1000, i%37, i)
		})), 0o600))
	cpuTime := func() time.Duration {
		var used unix.Timespec
		must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
		return time.Duration(used.Nano())
	}
	before := cpuTime()
	for b.Loop() {
		broker, err := Start(overTCP(map[string]string{"load_definitions": path}))
		must(b, err)
		must(b, broker.Close())
	}
	b.ReportMetric((cpuTime()-before).Seconds()/float64(b.N), "cpu-s/op")
}
