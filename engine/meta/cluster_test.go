package meta

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// An agreement is a cluster whose nodes apply each entry at once.
type agreement struct {
	t     *testing.T
	nodes []*State
	down  link.NodeID
	disk  *storetest.Disk // of the state that was restored last
}

func (a *agreement) Reaches(node link.NodeID) bool { return node != a.down }

func (a *agreement) Propose(e *Entry, then func(Effects, error)) {
	encoded, err := e.Append(nil)
	var outcome error
	for i, s := range a.nodes {
		if e, _ = ReadEntry(encoded); e == nil {
			then(Effects{}, fmt.Errorf("the entry does not come back: %w", err))
			return
		}
		if _, refusal := s.Commit(e); i == 0 {
			outcome = refusal
		} else if fmt.Sprint(refusal) != fmt.Sprint(outcome) {
			a.t.Errorf("%+v: one node says %v, and another %v", e.Command, outcome, refusal)
		}
	}
	then(Effects{}, outcome)
}

func (a *agreement) must(errs ...error) {
	a.t.Helper()
	for _, err := range errs {
		if err != nil {
			a.t.Fatal(err)
		}
	}
}

func (a *agreement) restored(id link.NodeID, records map[uint64][]byte) *State {
	a.disk = new(storetest.Disk)
	files, err := store.Open(store.Options{FS: a.disk, Log: slog.New(slog.DiscardHandler)})
	a.must(err)
	files.Catalog.Import(maps.Clone(records))
	s := New(int(id))
	s.Self, s.Proposer = id, a
	a.must(s.Restore(files.Catalog, nil))
	_, err = files.Recover(1, nil)
	a.must(err)
	a.t.Cleanup(func() { a.must(files.Close()) })
	return s
}

func (a *agreement) view(s *State) *store.View {
	view, err := s.catalog.View()
	a.must(err, view.Index())
	a.t.Cleanup(view.Close)
	return view
}

func (a *agreement) records(s *State) map[uint64][]byte {
	records, err := storetest.Records(s.catalog)
	a.must(err)
	return records
}

// install gives a state the snapshot of the first node.
func (a *agreement) install(s *State) []Effects {
	old := a.view(s)
	piece, _, err := a.view(a.nodes[0]).AppendPiece(nil, 0, ForeignKeys, math.MaxInt)
	a.must(err)
	draft, err := s.catalog.NewDraft()
	a.must(err, draft.AddPiece(piece), draft.Sync(), s.catalog.Replace(draft, []store.Change{{Key: ForeignKeys}}))
	all, err := s.Install(old, a.view(s))
	a.must(err)
	return all
}

func (a *agreement) apply(on int, commands ...Command) {
	a.t.Helper()
	for _, c := range commands {
		_, err := a.nodes[on].Apply(c)
		a.must(err)
	}
}

// agree returns a cluster of which the first three nodes are simulated.
func agree(t *testing.T, members link.NodeID) *agreement {
	a := &agreement{t: t}
	a.nodes = append(a.nodes, a.restored(1, map[uint64][]byte{}))
	a.must(a.nodes[0].Found(Member{1, "n1", "", true}))
	for id := link.NodeID(2); id <= members; id++ {
		a.apply(0, Member{id, fmt.Sprint("n", id), "", true})
	}
	a.apply(0, AddVHost{"/"})
	a.nodes = append(a.nodes, a.restored(2, a.records(a.nodes[0])), a.restored(3, a.records(a.nodes[0])))
	return a
}

// portray says all that is in a state and must be the same on every node.
func portray(s *State) string {
	var b strings.Builder
	say := func(things ...any) { text, _ := json.Marshal(things); fmt.Fprintln(&b, string(text)) }
	say(s.lastKey, s.LastNodeID(), s.Members(), s.Users(), s.GlobalParameters(), len(s.PlacedQueues()), len(s.durable), len(s.owned), len(s.documents))
	for _, m := range s.Members() {
		say(fmt.Sprint(s.loads[m.ID]))
	}
	for _, v := range s.VHosts() {
		say(v.Spec(), v.Permissions(), v.TopicPermissions(), v.Parameters(), v.Policies(), v.holders, v.RetainedSize())
		for _, c := range v.Clients() {
			say(c)
		}
		for _, r := range (&RetainedSearch{Filter: "#"}).Step(nil, v, 0) {
			say(fmt.Sprint(*r))
		}
		for _, x := range v.Exchanges() {
			if say(x.key, x.Name, x.Kind, x.Durable, x.AutoDelete, x.Governance(), fmt.Sprint(s.BindingsFrom(x))); x.delay != nil {
				say(x.delay.Placement())
			}
		}
		for _, q := range sortedValues(&v.queues) {
			say(q.key, fmt.Sprint(q.QueueSpec), q.Placement(), q.Behaviour(), q.inbound.Len())
		}
	}
	return b.String()
}

func arguments(pairs ...any) (t field.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		if n, ok := pair[1].(int); ok {
			t = t.With(pair[0].(string), field.Int(int64(n)))
		} else {
			t = t.With(pair[0].(string), field.String(pair[1].(string)))
		}
	}
	return t
}

func policyOf(vhost, name, pattern, definition string) Policy {
	p := Policy{VHost: vhost, Name: name, Pattern: pattern}
	_ = json.Unmarshal([]byte(definition), &p.Definition)
	return p
}

func anyCommand(r *rand.Rand) Command {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	flip := func() bool { return r.IntN(2) == 0 }
	vhost, name, other := pick("/", "/", "/", "v"), pick("a", "b", "c", "d\xff"), pick("a", "b", "c")
	binding := BindingSpec{VHost: vhost, Source: pick(other, "amq.topic"), Destination: name, ToExchange: r.IntN(4) == 0, Key: pick("k", "\xfe"), Asker: Operator}
	commands := []Command{
		VHostSpec{Name: "v", Description: other}, PutUser{User{Name: other, Hashing: "md5", Tags: []string{other}}}, DeleteUser{other},
		Permission{VHost: vhost, User: other, Read: pick("a", "b")}, ClearPermission{vhost, other},
		TopicPermission{VHost: vhost, User: other, Exchange: "amq.topic", Read: pick("a", "b")}, ClearTopicPermissions{vhost, other, ""},
		policyOf(vhost, other, pick("a", "^(?!b)"), pick(`{"max-length":1}`, `{"ha-mode":"all"}`, `{"ha-mode":"exactly","ha-params":2}`)), DeletePolicy{VHost: vhost, Name: other},
		Parameter{pick("", vhost), "c", other, []byte(pick("1", "2")), Declarer{Name: other}}, DeleteParameter{pick("", vhost), "c", other},
		DeclareExchange{VHost: vhost, ExchangeSpec: ExchangeSpec{name, pick("topic", delayedKind), flip(), flip(), false, arguments(delayedTypeArgument, "direct")}},
		DeleteExchange{VHost: vhost, Name: name}, DeleteQueue{VHost: vhost, Name: name},
		DeclareQueue{VHost: vhost, QueueSpec: QueueSpec{Name: name, Durable: flip()}, Near: 2},
		DeclareQueue{VHost: vhost, QueueSpec: QueueSpec{Name: name, Owner: 3<<48 + 256, Reply: flip()}},
		DeclareQueue{VHost: vhost, QueueSpec: QueueSpec{Name: name, Durable: true, Args: arguments(queueTypeArgument, pick("quorum", "stream"))}},
		Bind{binding}, Bind{binding}, Bind{binding}, Unbind{binding},
		Retain{VHost: vhost, Retained: Retained{Topic: other, Body: []byte(pick("", "x", "yy"))}, Most: RetainedSize{2, 1 << 20}},
		Client{VHost: vhost, ID: other, Queues: []string{pick("a", "b")}, State: []byte("0"), Most: 2}, DeleteClient{vhost, other},
	}
	if r.IntN(25) == 0 {
		id := link.NodeID(4 + r.IntN(4))
		commands = []Command{DeleteVHost{"v"}, Sweep{link.NodeID(1 + r.IntN(3))}, Forget{Node: id}, Member{id, fmt.Sprint("n", id%2+4), other, true}}
	}
	return commands[r.IntN(len(commands))]
}

func TestNodesAgreeWhetherTheyApplyInstallOrRestore(t *testing.T) {
	for seed := range uint64(6) {
		r, a := rand.New(rand.NewPCG(seed, 0)), agree(t, 5)
		a.nodes[1].DefaultQueueType, a.nodes[1].DefaultLocator, a.nodes[2].DefaultGroupSize = "quorum", "balanced", 1
		behind := a.restored(3, a.records(a.nodes[0]))
		for round := range 10 {
			for range r.IntN(60) {
				_, _ = a.nodes[r.IntN(3)].Apply(anyCommand(r)) // many are refused, on every node alike
			}
			a.apply(0, a.nodes[0].Misplaced(false)...)
			records, before := a.records(a.nodes[0]), behind.PlacedQueues()
			all := a.install(behind)
			for _, q := range before {
				ended := slices.ContainsFunc(all, func(e Effects) bool { return slices.Contains(e.Ended, q) })
				if stays := a.nodes[0].QueueByKey(q.key) != nil; ended == stays || stays && behind.QueueByKey(q.key) != q {
					t.Fatalf("seed %d: %s is to stay: %v, and has ended: %v", seed, q, stays, ended)
				}
			}
			for how, s := range map[string]*State{"applied": a.nodes[1], "installed": behind, "restored": a.restored(2, records)} {
				if got, want := portray(s), portray(a.nodes[0]); got != want || !reflect.DeepEqual(a.records(s), records) {
					t.Fatalf("seed %d, round %d: a node that has %s has\n%s\nin place of\n%s", seed, round, how, got, want)
				}
			}
		}
	}
}

func (a *agreement) expect(queue string, replicated bool, members ...link.NodeID) {
	a.t.Helper()
	a.apply(0, a.nodes[0].Misplaced(false)...)
	if q, exists := a.nodes[2].VHost("/").FindQueue(queue); !exists {
		a.t.Errorf("%s does not exist", queue)
	} else if p := q.Placement(); p.Replicated != replicated || !slices.Equal(p.Members, members) {
		a.t.Errorf("%s is placed as %+v", queue, *p)
	}
}

func durable(name string, pairs ...any) DeclareQueue {
	return DeclareQueue{VHost: "/", QueueSpec: QueueSpec{Name: name, Durable: true, Args: arguments(pairs...)}}
}

func TestQueuesArePlacedAsTheirArgumentsSay(t *testing.T) {
	a := agree(t, 4)
	a.down = 1
	pinned := durable("pinned")
	pinned.Home = 4
	a.apply(1, durable("local"), durable("balanced", "x-queue-leader-locator", "balanced"), durable("three", queueTypeArgument, "quorum"),
		durable("one", queueTypeArgument, "stream", "x-initial-cluster-size", 1), durable("all", queueTypeArgument, "quorum", "x-quorum-initial-group-size", 9), pinned)
	a.expect("local", false, 2)
	a.expect("balanced", false, 3)
	a.expect("three", true, 2, 4, 3)
	a.expect("one", true, 2)
	a.expect("all", true, 2, 4, 3, 1)
	a.expect("pinned", false, 4)

	a.apply(0, Forget{Node: 4})
	a.expect("three", true, 2, 3)
	if _, exists := a.nodes[0].VHost("/").FindQueue("pinned"); exists {
		t.Error("a queue has outlived its only node")
	}
}

func TestAPolicyMirrorsAQueueFromItsHome(t *testing.T) {
	a := agree(t, 3)
	a.apply(1, durable("old"), policyOf("/", "p", "", `{"ha-mode":"exactly","ha-params":2}`))
	a.expect("old", true, 2, 1)
	if q, _ := a.nodes[0].VHost("/").FindQueue("old"); !slices.Equal(q.Placement().Founders, []link.NodeID{2}) {
		t.Errorf("the group starts with %v, of which only one has the messages", q.Placement().Founders)
	}
	a.apply(1, policyOf("/", "p", "", `{"ha-mode":"nodes","ha-params":["n3"]}`), durable("new"))
	a.expect("old", true, 2, 3)
	a.expect("new", true, 3)
	a.apply(1, DeletePolicy{VHost: "/", Name: "p"})
	a.expect("old", true, 2)
	for _, definition := range []string{`{"ha-mode":"some"}`, `{"ha-mode":"exactly"}`, `{"ha-params":2}`, `{"ha-mode":"nodes","ha-params":[]}`} {
		if _, err := a.nodes[0].Apply(policyOf("/", "p", "", definition)); !Refused(err, PreconditionFailed) {
			t.Errorf("%s: %v", definition, err)
		}
	}
}

func TestADelayExchangeOutlivesItsLastNode(t *testing.T) {
	a := agree(t, 3)
	bind := func(source, destination string, toExchange bool) Bind {
		return Bind{BindingSpec{VHost: "/", Source: source, Destination: destination, ToExchange: toExchange, Key: "k"}}
	}
	a.apply(2, DeclareExchange{VHost: "/", ExchangeSpec: ExchangeSpec{Name: "later", Kind: delayedKind, Args: arguments(delayedTypeArgument, "direct")}})
	a.apply(0, DeclareExchange{VHost: "/", ExchangeSpec: ExchangeSpec{Name: "front", Kind: "direct", AutoDelete: true}}, durable("q"),
		bind("front", "later", true), bind("later", "later", true), bind("later", "q", false))
	s, behind := a.nodes[0], a.restored(2, a.records(a.nodes[0]))
	old, _ := s.VHost("/").FindExchange("later")
	from, to := s.BindingsFrom(old), s.BindingsToExchange(old)

	a.apply(1, Forget{Node: 3})
	x, _ := s.VHost("/").FindExchange("later")
	if q := x.Delay(); !old.Deleted() || q.Key() == old.Delay().Key() || !slices.Equal(q.Placement().Founders, []link.NodeID{2}) {
		t.Errorf("its queue has the key %d, and is placed as %+v", q.Key(), *q.Placement())
	}
	if !reflect.DeepEqual(s.BindingsFrom(x), from) || !reflect.DeepEqual(s.BindingsToExchange(x), to) {
		t.Errorf("it has the bindings %v and %v", s.BindingsFrom(x), s.BindingsToExchange(x))
	}
	if a.install(behind); portray(behind) != portray(s) {
		t.Errorf("a node that has installed has\n%s\nin place of\n%s", portray(behind), portray(s))
	}
}

func TestEveryCommandCanBeLogged(t *testing.T) {
	known := map[string]bool{"ListOwned": true, "ListBindings": true}
	for _, c := range commandNames {
		known[reflect.TypeOf(c).Name()] = true
	}
	names, _ := filepath.Glob("*.go")
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv != nil && f.Name.Name == "apply" {
				if c, ok := f.Recv.List[0].Type.(*ast.Ident); ok && c.IsExported() && !known[c.Name] {
					t.Errorf("%s has no name in the log", c.Name)
				}
			}
		}
	}
}

// fillIn gives every exported part of a value something that is not zero.
func fillIn(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fillIn(v.Field(i))
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillIn(v.Index(0))
	case v.Kind() == reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem()
		fillIn(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("k"), value)
	case v.Kind() == reflect.String:
		v.SetString("\xff")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}

// CBOR follows the tags for JSON where it has none of its own, and so would leave out what a record does.
func TestEveryFieldOfACommandIsLogged(t *testing.T) {
	for name, zero := range commandNames {
		c := reflect.New(reflect.TypeOf(zero)).Elem()
		fillIn(c)
		want := &Entry{Command: c.Interface().(Command), Origin: 1, Members: []link.NodeID{2}, Mirrored: true, Only: 3}
		encoded, _ := want.Append(nil)
		if got, err := ReadEntry(encoded); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v comes back as %+v: %v", name, want, got, err)
		}
	}
}

func FuzzReadEntry(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		encoded, _ := (&Entry{Command: anyCommand(r), Origin: 1}).Append(nil)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if e, err := ReadEntry(b); err == nil {
			if _, err := e.Append(nil); err != nil {
				t.Error(err)
			}
		}
	})
}

// A new node starts with the members that another had when it admitted it. The leader's snapshot may be from before that.
func TestNoMemberSeemsForgottenWhileASnapshotIsInstalled(t *testing.T) {
	for _, snapshotHasIt := range []bool{false, true} {
		a, ahead := agree(t, 4), agree(t, 4)
		for _, each := range []*agreement{a, ahead} {
			each.apply(0, Forget{Node: 2, Heirs: []link.NodeID{1}})
			for i := range 8 { // so that the install reads the disk again and again
				each.apply(0, Retain{VHost: "/", Retained: Retained{Topic: fmt.Sprint(i), Body: make([]byte, 32<<10)}, Most: RetainedSize{8, 1 << 20}})
			}
		}
		joining := ahead
		if snapshotHasIt {
			joining = a
		}
		joining.apply(0, Member{5, "n5", "", false})
		s, looks := a.restored(4, ahead.nodes[0].Roll()), 0
		a.disk.Intercept(func(storetest.Op) error {
			if looks++; s.IsForgotten(5) || !s.IsForgotten(2) {
				t.Errorf("with the members %v of %d, 5 is forgotten: %t, and 2: %t", len(s.Members()), s.LastNodeID(), s.IsForgotten(5), s.IsForgotten(2))
			}
			return nil
		})
		a.install(s)
		if a.disk.Intercept(nil); looks < 8 || portray(s) != portray(a.nodes[0]) {
			t.Errorf("after %d looks, the node has\n%s", looks, portray(s))
		}
	}
}
