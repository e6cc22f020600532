package httpapi

import (
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/netio/definitions"
)

func FuzzTablesSurviveJSON(f *testing.F) {
	for _, seed := range []string{`{"a":1,"b":[1.0,null,{"c":"é\n"}],"":true}`, `[]`, `{"n":9223372036854775808,"z":-0.0}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second definitions.Table
		if json.Unmarshal(text, &first) != nil {
			return
		}
		written, err := json.Marshal(table(first))
		if err != nil || field.Table(first).Check() != nil || json.Unmarshal(written, &second) != nil || string(first) != string(second) {
			t.Errorf("%s came back as %s (%v)", text, written, err)
		}
	})
}

func FuzzAnyTableIsWrittenAsJSON(f *testing.F) {
	f.Add([]byte("\x01aD\x02\x00\x00\x00\x05\x01\xffd\x7f\xf8\x00\x00\x00\x00\x00\x00\x01tT\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if field.Table(encoded).Check() != nil {
			return
		}
		if written, _ := table(encoded).MarshalJSON(); !json.Valid(written) {
			t.Errorf("%q is written as %s", encoded, written)
		}
	})
}

func FuzzPropertiesSurviveJSON(f *testing.F) {
	f.Add([]byte(`{"priority":"3","timestamp":4,"expiration":60,"headers":{"a":[]},"type":null}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second properties
		if json.Unmarshal(text, &first) != nil {
			return
		}
		written, _ := showProperties(first.AppendTo(nil)).MarshalJSON()
		if json.Unmarshal(written, &second) != nil || !reflect.DeepEqual(first.AppendTo(nil), second.AppendTo(nil)) {
			t.Errorf("%s came back as %s", text, written)
		}
	})
}

func FuzzEscapedNamesReachTheirRoute(f *testing.F) {
	f.Add("/", "a/../%2F")
	f.Fuzz(func(t *testing.T, vhost, name string) {
		r := &http.Request{Method: http.MethodDelete}
		findRoute(r, vhost)
		found, _ := findRoute(r, "api/queues/"+url.PathEscape(vhost)+"/"+url.PathEscape(name)+"/contents")
		if found == nil || r.PathValue("vhost") != vhost || r.PathValue("name") != name {
			t.Errorf("%q and %q came to %v as %q and %q", vhost, name, found, r.PathValue("vhost"), r.PathValue("name"))
		}
	})
}
