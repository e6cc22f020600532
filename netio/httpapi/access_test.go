package httpapi_test

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/netio/httpapi"
)

// The actors are letters. Each that has a user is named for its tag, and has a
// permission in the virtual host "ours" and none in "secret":
//
//	n  no credentials   r  management, with patterns that match nothing
//	u  no tag           m  management    o  monitoring      s  the socket
//	i  impersonator     p  policymaker   a  administrator
const actors = "nuirmpoas"

var userOf = map[rune]string{
	'n': "management", 'u': "untagged", 'i': "impersonator", 'r': "restricted",
	'm': "management", 'p': "policymaker", 'o': "monitoring", 'a': "administrator", 's': "management",
}

// A grant says who may use a route on their own things and on others', and whose answers tell of others' things.
type grant struct{ ours, theirs, sees string }

const managers = "rmpoas"

var (
	open          = grant{actors, actors, ""}
	harmless      = grant{managers, managers, ""}
	monitored     = grant{"oas", "oas", ""}
	administered  = grant{"as", "as", ""}
	audited       = grant{"as", "as", "as"}
	private       = grant{"s", "s", ""}
	contents      = grant{managers, managers, "as"}  // filtered to the virtual hosts that one may enter
	activity      = grant{managers, managers, "oas"} // filtered to one's own, except for monitors
	inVHost       = grant{managers, "as", "as"}
	ownActivity   = grant{managers, "oas", "oas"}
	ownSessions   = grant{managers, "oas", ""} // these connections have none to show
	ownToClose    = grant{managers, "as", ""}
	needsRights   = grant{"mpoas", "s", ""}
	readsMessages = grant{"mpoas", "s", "s"}
	policyRead    = grant{"pas", "as", "as"}
	policyWrite   = grant{"pas", "as", ""}
	linkStatus    = grant{"oas", "oas", "as"}
	globalWrite   = grant{"pas", "pas", ""}
)

const (
	policyBody = `{"pattern":"q","definition":{"max-length":7}}`
	rightsBody = `{"exchange":"x","configure":"a","write":"a","read":"a"}`
)

// accessTable has, for each route, what stands for {name} in its path, its body, and its grant.
var accessTable = map[string]struct {
	name, body string
	grant
}{
	"POST /api/login":                        {"", `{"username":"{actor}","password":"{password}"}`, harmless},
	"DELETE /api/login":                      {grant: open},
	"GET /api/auth":                          {grant: open},
	"GET /api/auth/hash_password/{password}": {grant: administered},
	"GET /api/whoami":                        {grant: harmless},
	"GET /api/overview":                      {grant: harmless},
	"GET /api/version":                       {grant: harmless},
	"GET /api/cluster-name":                  {grant: harmless},
	"PUT /api/cluster-name":                  {"", `{"name":"other"}`, administered},
	"GET /api/extensions":                    {grant: harmless},
	"GET /api/plugins":                       {grant: monitored},
	"GET /api/feature-flags":                 {grant: harmless},
	"PUT /api/feature-flags/{name}/enable":   {"quorum_queue", "", administered},
	"GET /api/deprecated-features":           {grant: harmless},
	"GET /api/deprecated-features/used":      {grant: harmless},

	"GET /metrics/{view...}":        {grant: grant{"oas", "oas", "oas"}},
	"GET /api/definitions":          {grant: audited},
	"POST /api/definitions":         {"", `{"users":[{"name":"{user}","password":"new","tags":"administrator"}]}`, administered},
	"POST /api/review-definitions":  {"", `{"exchanges":[{"vhost":"{vhost}","name":"x","type":"headers"}]}`, audited},
	"GET /api/definitions/{vhost}":  {grant: audited},
	"POST /api/definitions/{vhost}": {"", `{"queues":[{"name":"new","durable":true,"auto_delete":false}]}`, administered},

	"GET /api/cores":                          {grant: monitored},
	"GET /api/nodes":                          {grant: monitored},
	"GET /api/nodes/{node}":                   {grant: monitored},
	"GET /api/nodes/{node}/memory":            {grant: monitored},
	"PUT /api/nodes/{node}/memory-watermark":  {"", `{"relative":0.9}`, private},
	"PUT /api/nodes/{node}/plugins/{name}":    {"rabbitmq_stomp", "", private},
	"DELETE /api/nodes/{node}/plugins/{name}": {"rabbitmq_stomp", "", private},
	"PUT /api/nodes/{node}/disk-free-limit":   {"", `{"absolute":2}`, private},
	"POST /api/nodes/{node}/stop":             {grant: private},
	"GET /debug/pprof/{profile...}":           {grant: administered},

	"GET /api/shovels":                                               {grant: linkStatus},
	"GET /api/shovels/{vhost}":                                       {grant: linkStatus},
	"GET /api/shovels/vhost/{vhost}/{name}":                          {"s", "", grant{"oas", "as", "as"}},
	"DELETE /api/shovels/vhost/{vhost}/{name}":                       {"s", "", policyWrite},
	"DELETE /api/shovels/vhost/{vhost}/{name}/restart":               {"s", "", policyWrite},
	"DELETE /api/shovels/static/{name}/restart":                      {"fixed", "", administered},
	"GET /api/federation-links":                                      {grant: linkStatus},
	"GET /api/federation-links/state/down":                           {grant: linkStatus},
	"GET /api/federation-links/{vhost}":                              {grant: linkStatus},
	"GET /api/federation-links/{vhost}/state/down":                   {grant: linkStatus},
	"DELETE /api/federation-links/vhost/{vhost}/{id}/{node}/restart": {grant: policyWrite},

	"GET /api/connections":                    {grant: activity},
	"GET /api/connections/username/{user}":    {grant: ownActivity},
	"DELETE /api/connections/username/{user}": {grant: ownToClose},
	"GET /api/connections/{name}":             {"{connection}", "", ownActivity},
	"DELETE /api/connections/{name}":          {"{connection}", "", ownToClose},
	"GET /api/connections/{name}/channels":    {"{connection}", "", ownActivity},
	"GET /api/connections/{name}/sessions":    {"{connection}", "", ownSessions},
	"GET /api/vhosts/{vhost}/connections":     {grant: inVHost},
	"GET /api/channels":                       {grant: activity},
	"GET /api/channels/{name}":                {"{connection}%20(1)", "", ownActivity},
	"GET /api/vhosts/{vhost}/channels":        {grant: inVHost},
	"GET /api/consumers":                      {grant: activity},
	"GET /api/consumers/{vhost}":              {grant: activity},

	"GET /api/exchanges":                                     {grant: contents},
	"GET /api/exchanges/{vhost}":                             {grant: inVHost},
	"GET /api/exchanges/{vhost}/{name}":                      {"x", "", inVHost},
	"PUT /api/exchanges/{vhost}/{name}":                      {"new", "", needsRights},
	"DELETE /api/exchanges/{vhost}/{name}":                   {"x", "", needsRights},
	"POST /api/exchanges/{vhost}/{name}/publish":             {"x", `{"routing_key":"k","properties":{},"payload":"","payload_encoding":"string"}`, needsRights},
	"POST /api/exchanges/{vhost}/{name}/explain":             {"x", `{"routing_key":"k"}`, inVHost},
	"GET /api/exchanges/{vhost}/{name}/bindings/source":      {"x", "", inVHost},
	"GET /api/exchanges/{vhost}/{name}/bindings/destination": {"x", "", inVHost},

	"GET /api/queues":                            {grant: contents},
	"GET /api/queues/detailed":                   {grant: contents},
	"GET /api/queues/{vhost}":                    {grant: inVHost},
	"GET /api/queues/{vhost}/{name}":             {"q", "", inVHost},
	"PUT /api/queues/{vhost}/{name}":             {"new", "", needsRights},
	"DELETE /api/queues/{vhost}/{name}":          {"q", "", needsRights},
	"DELETE /api/queues/{vhost}/{name}/contents": {"q", "", needsRights},
	"GET /api/queues/{vhost}/{name}/bindings":    {"q", "", inVHost},
	"POST /api/queues/{vhost}/{name}/get":        {"q", `{"ackmode":"ack_requeue_false","count":1,"encoding":"auto"}`, readsMessages},
	"GET /api/queues/{vhost}/{name}/peek":        {"q", "", readsMessages},
	"POST /api/queues/{vhost}/{name}/move":       {"q", `{"destination":"consumed"}`, needsRights},

	"GET /api/bindings":         {grant: contents},
	"GET /api/bindings/{vhost}": {grant: inVHost},
	"GET /api/bindings/{vhost}/e/{source}/{kind}/{destination}":          {grant: inVHost},
	"POST /api/bindings/{vhost}/e/{source}/{kind}/{destination}":         {"", `{"routing_key":"new"}`, needsRights},
	"GET /api/bindings/{vhost}/e/{source}/{kind}/{destination}/{key}":    {grant: inVHost},
	"DELETE /api/bindings/{vhost}/e/{source}/{kind}/{destination}/{key}": {grant: needsRights},

	"GET /api/vhosts":                                {grant: activity},
	"GET /api/vhosts/{vhost}":                        {grant: audited},
	"PUT /api/vhosts/{name}":                         {"{vhost}", `{"description":"new"}`, administered},
	"DELETE /api/vhosts/{vhost}":                     {grant: administered},
	"POST /api/vhosts/{vhost}/deletion/protection":   {grant: administered},
	"DELETE /api/vhosts/{vhost}/deletion/protection": {grant: administered},
	"POST /api/vhosts/{vhost}/start/{node}":          {grant: administered},
	"GET /api/vhost-limits":                          {grant: activity},
	"GET /api/vhost-limits/{vhost}":                  {grant: ownActivity},
	"PUT /api/vhost-limits/{vhost}/{name}":           {"max-queues", `{"value":99}`, administered},
	"DELETE /api/vhost-limits/{vhost}/{name}":        {"max-queues", "", administered},

	"GET /api/users":                        {grant: audited},
	"GET /api/users/without-permissions":    {grant: audited},
	"POST /api/users/bulk-delete":           {"", `{"users":["{user}"]}`, administered},
	"GET /api/users/{user}":                 {grant: audited},
	"PUT /api/users/{user}":                 {"", `{"tags":"administrator"}`, administered},
	"DELETE /api/users/{user}":              {grant: administered},
	"POST /api/users/{user}/authenticate":   {"", `{"password":"right"}`, private},
	"GET /api/user-limits":                  {grant: activity},
	"GET /api/user-limits/{user}":           {grant: ownActivity},
	"PUT /api/user-limits/{user}":           {"", `{"value":{"max-channels":99}}`, administered},
	"PUT /api/user-limits/{user}/{name}":    {"max-channels", `{"value":99}`, administered},
	"DELETE /api/user-limits/{user}/{name}": {"max-channels", "", administered},

	"GET /api/permissions":                                    {grant: audited},
	"GET /api/users/{user}/permissions":                       {grant: audited},
	"GET /api/vhosts/{vhost}/permissions":                     {grant: audited},
	"GET /api/permissions/{vhost}/{user}":                     {grant: audited},
	"PUT /api/permissions/{vhost}/{user}":                     {"", rightsBody, administered},
	"DELETE /api/permissions/{vhost}/{user}":                  {grant: administered},
	"GET /api/topic-permissions":                              {grant: audited},
	"GET /api/users/{user}/topic-permissions":                 {grant: audited},
	"GET /api/vhosts/{vhost}/topic-permissions":               {grant: audited},
	"GET /api/topic-permissions/{vhost}/{user}":               {grant: audited},
	"GET /api/topic-permissions/{vhost}/{user}/{exchange}":    {grant: audited},
	"PUT /api/topic-permissions/{vhost}/{user}":               {"", rightsBody, administered},
	"DELETE /api/topic-permissions/{vhost}/{user}":            {grant: administered},
	"DELETE /api/topic-permissions/{vhost}/{user}/{exchange}": {grant: administered},

	"GET /api/policies":                            {grant: contents},
	"GET /api/policies/{vhost}":                    {grant: inVHost},
	"GET /api/policies/{vhost}/{name}":             {"p", "", policyRead},
	"PUT /api/policies/{vhost}/{name}":             {"p", policyBody, policyWrite},
	"DELETE /api/policies/{vhost}/{name}":          {"p", "", policyWrite},
	"GET /api/operator-policies":                   {grant: contents},
	"GET /api/operator-policies/{vhost}":           {grant: inVHost},
	"GET /api/operator-policies/{vhost}/{name}":    {"p", "", audited},
	"PUT /api/operator-policies/{vhost}/{name}":    {"p", policyBody, administered},
	"DELETE /api/operator-policies/{vhost}/{name}": {"p", "", administered},

	"GET /api/parameters":                                {grant: grant{"pas", "pas", "as"}},
	"GET /api/parameters/{component}":                    {grant: grant{"pas", "pas", "as"}},
	"GET /api/parameters/{component}/{vhost}":            {grant: policyRead},
	"GET /api/parameters/{component}/{vhost}/{name}":     {"p", "", policyRead},
	"PUT /api/parameters/{component}/{vhost}/{name}":     {"p", `{"value":{"uri":"amqp://127.0.0.1:1","max-hops":2}}`, policyWrite},
	"DELETE /api/parameters/{component}/{vhost}/{name}":  {"p", "", policyWrite},
	"PUT /api/parameters/vhost-limits/{vhost}/{name}":    {"limits", `{"value":{"max-queues":99}}`, administered},
	"DELETE /api/parameters/vhost-limits/{vhost}/{name}": {"limits", "", administered},
	"GET /api/global-parameters":                         {grant: globalWrite},
	"GET /api/global-parameters/{name}":                  {"p", "", globalWrite},
	"PUT /api/global-parameters/{name}":                  {"p", `{"value":2}`, globalWrite},
	"DELETE /api/global-parameters/{name}":               {"p", "", globalWrite},

	"POST /api/queues/quorum/replicas/on/{node}/grow":          {grant: administered},
	"DELETE /api/queues/quorum/replicas/on/{node}/shrink":      {grant: administered},
	"POST /api/queues/quorum/{vhost}/{name}/replicas/add":      {"q", "", administered},
	"DELETE /api/queues/quorum/{vhost}/{name}/replicas/delete": {"q", "", administered},
	"POST /api/rebalance/queues":                               {grant: administered},
	"POST /api/nodes/{node}/drain":                             {grant: private},
	"POST /api/nodes/{node}/revive":                            {grant: private},

	"GET /api/aliveness-test/{vhost}":                               {grant: ownToClose},
	"GET /api/healthchecks/node":                                    {grant: harmless},
	"GET /api/healthchecks/node/{node}":                             {grant: harmless},
	"GET /api/health/checks/alarms":                                 {grant: harmless},
	"GET /api/health/checks/local-alarms":                           {grant: harmless},
	"GET /api/health/checks/certificate-expiration/{within}/{unit}": {grant: harmless},
	"GET /api/health/checks/port-listener/{port}":                   {grant: harmless},
	"GET /api/health/checks/protocol-listener/{protocols}":          {grant: harmless},
	"GET /api/health/checks/below-node-connection-limit":            {grant: harmless},
	"GET /api/health/checks/ready-to-serve-clients":                 {grant: harmless},
	"GET /api/health/checks/is-in-service":                          {grant: harmless},
	"GET /api/health/checks/virtual-hosts":                          {grant: harmless},
	"GET /api/health/checks/metadata-store/initialized":             {grant: harmless},
	"GET /api/health/checks/metadata-store/initialized/with-data":   {grant: harmless},
	"GET /api/health/checks/node-is-quorum-critical":                {grant: harmless},
}

// try has an actor use a route on its own things or on others'.
func (w *world) try(pattern string, actor rune, theirs bool) answer {
	c, vhost, user := w.as(userOf[actor], "right"), "ours", userOf[actor]
	switch actor {
	case 'n':
		c = w.as("", "")
	case 's':
		c = w.root
	}
	if theirs {
		vhost, user = "secret", "secret-user"
	}
	_, port, _ := strings.Cut(w.broker.Addrs()[0].String(), ":")
	row := accessTable[pattern]
	return c.do(strings.NewReplacer(
		"{vhost}", vhost, "{user}", user, "{connection}", w.connections[user], "{actor}", userOf[actor], "{password}", cmp.Or(c.password, "none"),
		"{id}", w.links[vhost], "{node}", node, "{view...}", "per-object", "{profile...}", "threadcreate", "{source}", "x", "{kind}", "q", "{destination}", "q", "{key}", "k",
		"{exchange}", "amq.topic", "{component}", "federation-upstream", "{within}", "1", "{unit}", "days", "{port}", port, "{protocols}", "amqp",
	).Replace(strings.ReplaceAll(pattern, "{name}", row.name) + " " + row.body))
}

func TestEveryRouteHasARowInTheAccessTable(t *testing.T) {
	patterns := httpapi.Patterns()
	for _, pattern := range patterns {
		if _, ok := accessTable[pattern]; !ok {
			t.Errorf("%s has no row", pattern)
		}
	}
	for pattern := range accessTable {
		if !slices.Contains(patterns, pattern) {
			t.Errorf("%s has no route", pattern)
		}
	}
}

func TestNobodySeesOrChangesWhatIsNotTheirs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for pattern, row := range accessTable {
		for side, allowed := range []string{row.ours, row.theirs} {
			w.check(pattern, side == 1, allowed, row.sees)
		}
	}
}

func (w *world) check(pattern string, theirs bool, allowed, sees string) {
	if w.hasLinks = strings.Contains(pattern, "/shovels") || strings.Contains(pattern, "/federation-links"); w.hasLinks {
		w.addLinks()
		defer w.removeLinks()
	}
	writes, before := !strings.HasPrefix(pattern, "GET"), ""
	if writes {
		before = w.state()
	}
	for _, actor := range actors {
		if strings.ContainsRune(allowed, actor) {
			continue
		}
		if got := w.try(pattern, actor, theirs); got.StatusCode != http.StatusUnauthorized {
			w.Errorf("%s by %c (theirs: %v): %s %s, want a refusal", pattern, actor, theirs, got.Status, got.body)
		}
	}
	if writes && w.state() != before {
		w.Fatalf("%s (theirs: %v) was refused, and changed something", pattern, theirs)
	}
	for _, actor := range allowed {
		got := w.try(pattern, actor, theirs)
		mayShow, shows := strings.ContainsRune(sees, actor), strings.Contains(got.body, "secret")
		// Only one who is let in is told that the route is for a cluster.
		admitted := got.StatusCode/100 == 2 || strings.Contains(got.body, "this node is in no cluster")
		if !admitted || shows && !mayShow || theirs && shows != mayShow {
			w.Errorf("%s by %c (theirs: %v): %s %.300s", pattern, actor, theirs, got.Status, got.body)
		}
		// A connection may take a moment to end.
		if strings.HasPrefix(pattern, "DELETE /api/connections") || strings.HasSuffix(pattern, "/drain") || writes && w.state() != before {
			w.restore()
			before = w.state()
		} else if w.hasLinks {
			w.awaitLinks()
		}
	}
}

func TestOverviewCountsOnlyWhatOneMaySee(t *testing.T) {
	t.Parallel()
	c := newWorld(t)
	got := c.as("management", "right").want("GET /api/overview", 200,
		`{"object_totals":{"connections":1,"channels":1,"consumers":0,"queues":2,"exchanges":8},"queue_totals":{"messages":1},"message_stats":{"publish":1}}`)
	if strings.Contains(got.body, "listeners") {
		t.Error("the listeners are shown to one who is no monitor")
	}
	c.as("monitoring", "right").want("GET /api/overview", 200,
		`{"object_totals":{"connections":8,"channels":8,"consumers":1,"queues":4,"exchanges":23},"queue_totals":{"messages":2},"message_stats":{"publish":2}}`)
}
