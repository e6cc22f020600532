package admin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
)

// A form is a request that name=value arguments fill in.
type form struct {
	route    string
	required string // a|b takes either
	optional string // name, or name=default
}

// jsonArguments are sent as JSON values, and the others as strings.
var jsonArguments = []string{"arguments", "definition", "priority", "properties", "value"}

const (
	bindingPath = "/bindings/{vhost}/e/{source}/{destination_char}/{destination}"
	policyExtra = "priority=0 apply-to"
)

// changes holds the forms of each action, by the kind of object.
var changes = map[string]map[string]form{
	"declare": {
		"exchange":        {"PUT /exchanges/{vhost}/{name}", "name type", "auto_delete=false durable=true internal=false arguments={}"},
		"queue":           {"PUT /queues/{vhost}/{name}", "name", "auto_delete=false durable=true arguments={} node queue_type"},
		"binding":         {"POST " + bindingPath, "source destination", "destination_type=queue routing_key= arguments={}"},
		"vhost":           {"PUT /vhosts/{name}", "name", "tracing default_queue_type"},
		"user":            {"PUT /users/{name}", "name password|password_hash tags", "hashing_algorithm"},
		"permission":      {"PUT /permissions/{vhost}/{user}", "vhost user configure write read", ""},
		"parameter":       {"PUT /parameters/{component}/{vhost}/{name}", "component name value", ""},
		"policy":          {"PUT /policies/{vhost}/{name}", "name pattern definition", policyExtra},
		"operator_policy": {"PUT /operator-policies/{vhost}/{name}", "name pattern definition", policyExtra},
		"vhost_limit":     {"PUT /vhost-limits/{vhost}/{name}", "vhost name value", ""},
	},
	"delete": {
		"exchange":        {"DELETE /exchanges/{vhost}/{name}", "name", ""},
		"queue":           {"DELETE /queues/{vhost}/{name}", "name", ""},
		"binding":         {"DELETE " + bindingPath + "/{properties_key}", "source destination_type destination", "properties_key=~"},
		"vhost":           {"DELETE /vhosts/{name}", "name", ""},
		"user":            {"DELETE /users/{name}", "name", ""},
		"permission":      {"DELETE /permissions/{vhost}/{user}", "vhost user", ""},
		"parameter":       {"DELETE /parameters/{component}/{vhost}/{name}", "component name", ""},
		"policy":          {"DELETE /policies/{vhost}/{name}", "name", ""},
		"operator_policy": {"DELETE /operator-policies/{vhost}/{name}", "name", ""},
		"vhost_limit":     {"DELETE /vhost-limits/{vhost}/{name}", "vhost name", ""},
	},
	"close": {"connection": {"DELETE /connections/{name}", "name", ""}},
	"purge": {"queue": {"DELETE /queues/{vhost}/{name}/contents", "name", ""}},
}

var messageForms = map[string]form{
	"publish": {"POST /exchanges/{vhost}/{exchange}/publish", "routing_key", "payload properties={} exchange=amq.default payload_encoding=string"},
	"get":     {"POST /queues/{vhost}/{queue}/get", "queue", "count=1 ackmode=ack_requeue_true payload_file encoding=auto"},
}

// A view is something to list or show.
type view struct {
	path     string
	perVhost bool
	columns  string // if empty, all
	whole    string // the object that is shown as JSON in one column
}

var views = map[string]map[string]view{
	"list": {
		"connections":       {path: "/connections", columns: "name user channels"},
		"channels":          {path: "/channels", columns: "name user"},
		"consumers":         {path: "/consumers", perVhost: true},
		"exchanges":         {path: "/exchanges", perVhost: true, columns: "name type"},
		"queues":            {path: "/queues", perVhost: true, columns: "name messages"},
		"bindings":          {path: "/bindings", perVhost: true, columns: "source destination routing_key"},
		"users":             {path: "/users"},
		"vhosts":            {path: "/vhosts", columns: "name messages"},
		"permissions":       {path: "/permissions"},
		"nodes":             {path: "/nodes", columns: "name type mem_used"},
		"parameters":        {path: "/parameters", whole: "value"},
		"policies":          {path: "/policies", whole: "definition"},
		"operator_policies": {path: "/operator-policies", whole: "definition"},
		"vhost_limits":      {path: "/vhost-limits", whole: "value"},
	},
	"show": {"overview": {path: "/overview", columns: "rabbitmq_version cluster_name queue_totals.messages object_totals.queues"}},
}

// actions are those that no kind of object follows.
var actions = map[string]func(c *call, args []string) error{
	"publish": (*call).publish, "get": (*call).get, "export": (*call).exportFile, "import": (*call).importFile,
}

func (f form) names() (names []string) {
	for spec := range strings.FieldsSeq(strings.ReplaceAll(f.required, "|", " ") + " " + f.optional) {
		name, _, _ := strings.Cut(spec, "=")
		names = append(names, name)
	}
	return names
}

// fill returns the fields of a form. An error quotes no value, which may be a password.
func (c *call) fill(f form, args []string) (cli.Object, error) {
	fields := cli.Object{}
	defaults := slices.DeleteFunc(strings.Fields(f.optional), func(spec string) bool { return !strings.Contains(spec, "=") })
	for i, arg := range slices.Concat(defaults, args) {
		name, text, ok := strings.Cut(arg, "=")
		var value any = text
		switch {
		case !ok:
			return nil, misused("Argument %d is not in the name=value format", i+1-len(defaults))
		case !slices.Contains(f.names(), name):
			return nil, misused(`Argument "%s" is not recognised`, name)
		case slices.Contains(jsonArguments, name):
			if err := cli.ParseJSON([]byte(text), &value); err != nil {
				return nil, misused(`Could not parse JSON of "%s": %v`, name, err)
			}
		}
		fields[name] = value
	}
	for spec := range strings.FieldsSeq(f.required) {
		if !slices.ContainsFunc(strings.Split(spec, "|"), func(name string) bool { _, ok := fields[name]; return ok }) {
			return nil, misused(`mandatory argument "%s" is required`, strings.ReplaceAll(spec, "|", `" or "`))
		}
	}
	if fields["vhost"] == nil {
		fields["vhost"] = cmp.Or(c.vhost, c.declareVhost, "/")
	}
	return fields, nil
}

func (c *call) submit(f form, fields cli.Object) ([]byte, error) {
	request := cli.Request{Route: f.route, Value: func(name string) string {
		if name == "destination_char" {
			kind := fmt.Sprint(fields["destination_type"])
			return kind[:min(1, len(kind))]
		}
		return fmt.Sprint(fields[name])
	}}
	if !strings.HasPrefix(f.route, "DELETE") {
		request.Body = fields
	}
	return c.do(request)
}

func (c *call) change(action, kind string, args []string) error {
	f := changes[action][kind]
	fields, err := c.fill(f, args)
	if err != nil {
		return err
	}
	if queueType, ok := fields["queue_type"]; ok {
		arguments, ok := fields["arguments"].(cli.Object)
		if !ok {
			return misuse("arguments must be a JSON object")
		}
		arguments["x-queue-type"] = queueType
	}
	if _, err = c.submit(f, fields); err == nil {
		c.inform("%s %sd", kind, action)
	}
	return err
}

func (c *call) view(v view, columns []string) error {
	request := cli.Request{Route: "GET " + v.path}
	if v.perVhost {
		request = c.inVhost(request.Route)
	}
	if len(columns) == 0 && c.depth == 1 && !strings.HasSuffix(c.format, "json") {
		columns = strings.Fields(v.columns)
	}
	request.Query = url.Values{}
	if len(columns) > 0 {
		request.Query.Set("columns", strings.Join(columns, ","))
	}
	if c.sort != "" {
		request.Query.Set("sort", c.sort)
	}
	if c.reverse {
		request.Query.Set("sort_reverse", "true")
	}
	body, err := c.do(request)
	if err != nil {
		return err
	}
	if strings.HasPrefix(string(body), "{") {
		body = fmt.Appendf(nil, "[%s]", strings.TrimSpace(string(body)))
	}
	return c.print(body, columns, v.whole)
}

func (c *call) publish(args []string) error {
	f := messageForms["publish"]
	fields, err := c.fill(f, args)
	if err != nil {
		return err
	}
	if fields["payload"] == nil {
		payload, err := cli.ReadAll(c.env.Stdin)
		if err != nil {
			return err
		}
		if fields["payload_encoding"] == "base64" {
			fields["payload"] = strings.Join(strings.Fields(string(payload)), "")
		} else {
			fields["payload"], fields["payload_encoding"] = base64.StdEncoding.EncodeToString(payload), "base64"
		}
	}
	fields["exchange"] = cmp.Or(fmt.Sprint(fields["exchange"]), "amq.default")
	body, err := c.submit(f, fields)
	if err != nil {
		return err
	}
	var answer struct{ Routed bool }
	if err := json.Unmarshal(body, &answer); err != nil {
		return err
	}
	if answer.Routed {
		c.inform("Message published")
	} else {
		c.inform("Message published but NOT routed")
	}
	return nil
}

func (c *call) get(args []string) error {
	f := messageForms["get"]
	fields, err := c.fill(f, args)
	if err != nil {
		return err
	}
	path, _ := fields["payload_file"].(string)
	if path == "" {
		body, err := c.submit(f, fields)
		if err != nil {
			return err
		}
		return c.print(body, nil, "")
	}
	if fields["count"] != "1" {
		return misuse("Cannot get multiple messages using payload_file")
	}
	// A message must not leave its queue for a file that cannot be written.
	if err := c.env.WriteFile(path, nil); err != nil {
		return err
	}
	fields["encoding"] = "base64"
	body, err := c.submit(f, fields)
	if err != nil {
		return err
	}
	var messages []struct{ Payload []byte }
	if err := json.Unmarshal(body, &messages); err != nil {
		return err
	}
	if len(messages) == 0 {
		return errors.New("the queue is empty")
	}
	if err := c.env.WriteFile(path, messages[0].Payload); err != nil {
		return err
	}
	return c.print(body, strings.Fields("routing_key exchange message_count payload_bytes redelivered"), "")
}

const oneArgument = misuse("Exactly one argument required")

func (c *call) exportFile(args []string) error {
	if len(args) != 1 {
		return oneArgument
	}
	definitions, err := c.do(c.inVhost("GET /definitions"))
	if err != nil {
		return err
	}
	if err = c.env.WriteFile(args[0], definitions); err == nil && args[0] != "-" {
		c.inform(`Exported definitions for %s to "%s"`, c.host, args[0])
	}
	return err
}

func (c *call) importFile(args []string) error {
	if len(args) != 1 {
		return oneArgument
	}
	definitions, err := c.env.ReadText(args[0])
	if err != nil {
		return err
	}
	request := c.inVhost("POST /definitions")
	request.Body = json.RawMessage(definitions)
	if _, err = c.do(request); err == nil {
		c.inform(`Uploaded definitions from "%s" to %s.`, args[0], c.host)
	}
	return err
}
