package percent

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzAgreesWithNetURL(f *testing.F) {
	for _, seed := range []string{"", "aZ09-._~", "a b+c:d/e?f#g@[`{", "%", "%2", "%2f%C3%A9", "%zz", "é\x00\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := Encode(text), strings.ReplaceAll(url.QueryEscape(text), "+", "%20"); got != want {
			t.Errorf("%q is encoded as %q, want %q", text, got, want)
		}
		want, err := url.PathUnescape(text)
		if got, ok := AppendDecoded(nil, []byte(text)); ok != (err == nil) || ok && string(got) != want {
			t.Errorf("%q is decoded as %q, %t; want %q, %v", text, got, ok, want, err)
		}
	})
}
