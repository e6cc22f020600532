package certs

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"testing"

	"github.com/lepusmq/lepus/tuning"
)

// awkward was made with openssl req. Its names below are those that RabbitMQ 4.2.5
// derives, but for the IP address, which RabbitMQ leaves as four raw bytes.
const awkward = `
MIIDXzCCAwagAwIBAgIUG+FGshU08RSqvepynPvcyvr1XxAwCgYIKoZIzj0EAwIwgekxEzARBgoJkiaJk/IsZAEZFgNvcmcxCzAJ
BgNVBAYTAkRFMSAwHgYDVQQKDBcjTcO8bGxlciwgIkEiIDxiPjsrfj1cIDEcMAgGA1UECwwBYTAQBgoJkiaJk/IsZAEBDAJ1MTEK
MAgGA1UECQwBczEMMAoGA1UEEQwDMTIzMQowCAYDVQQFEwE3MQowCAYDVQQMDAF0MQswCQYDVQQEDAJzbjELMAkGA1UEKgwCZ24x
DTALBgNVBAMMBCBvbmUxDDAKBgNVBAMMA3R3bzEcMBoGCSqGSIb3DQEJARYNYUBleGFtcGxlLm9yZzAeFw0yNzAxMDIxMTI3NDJa
Fw0yNzAxMDMxMTI3NDJaMIHpMRMwEQYKCZImiZPyLGQBGRYDb3JnMQswCQYDVQQGEwJERTEgMB4GA1UECgwXI03DvGxsZXIsICJB
IiA8Yj47K349XCAxHDAIBgNVBAsMAWEwEAYKCZImiZPyLGQBAQwCdTExCjAIBgNVBAkMAXMxDDAKBgNVBBEMAzEyMzEKMAgGA1UE
BRMBNzEKMAgGA1UEDAwBdDELMAkGA1UEBAwCc24xCzAJBgNVBCoMAmduMQ0wCwYDVQQDDAQgb25lMQwwCgYDVQQDDAN0d28xHDAa
BgkqhkiG9w0BCQEWDWFAZXhhbXBsZS5vcmcwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAASvrC8Uc7HEEwIbkwl7r35csTrXvP2f
MUjHg8aydV6uck4wWE7UtnrRmdMan3UQ0l5Gd99cZfT77VuOmVExwgeQo4GJMIGGMGUGA1UdEQReMFyCCWEuZXhhbXBsZYENbUBl
eGFtcGxlLm9yZ4IJYi5leGFtcGxlhhJTUElGRkU6Ly9FeGFtcGxlL3iHBMAAAgGgGwYKKwYBBAGCNxQCA6ANDAt1cG5AZXhhbXBs
ZTAdBgNVHQ4EFgQUsllLSRVjXO6me5r7olCIMrYb6RAwCgYIKoZIzj0EAwIDRwAwRAIgV21kFHVyIf9exvI/u3WIjvHdVUMb1Uv3
Af3JoxTPOzcCIAmo8+dV7HgdqUGvkOQ4JRaS8VgJ+OOGO76lgjJDIN7k
`

func awkwardCertificate(t testing.TB) *x509.Certificate {
	der, err := base64.StdEncoding.DecodeString(awkward)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return cert
}

func TestLoginNamesAreRabbitMQs(t *testing.T) {
	const alternative = "subject_alternative_name"
	cert := awkwardCertificate(t)
	for _, test := range []struct {
		from, kind string
		index      int
		want       string
	}{
		{"distinguished_name", "", 0, `EMAILADDRESS=a@example.org,CN=two,CN=\ one,GIVENNAME=gn,SN=sn,TITLE=t,SERIALNUMBER=7,` +
			`2.5.4.17=123,2.5.4.9=s,OU=a+UID=u1,O=\#M\C3\BCller\, \"A\" \<b\>\;\+\7E=\\\ ,C=DE,DC=org`},
		{"common_name", "", 0, " one,two"},
		{alternative, "dns", 0, "a.example"},
		{alternative, "dns", 1, "b.example"},
		{alternative, "dns", 2, ""},
		{alternative, "email", 0, "m@example.org"},
		{alternative, "uri", 0, "SPIFFE://Example/x"},
		{alternative, "ip", 0, "192.0.2.1"},
		{alternative, "other_name", 0, "upn@example"},
	} {
		settings := tuning.Settings{CertLoginFrom: test.from, CertLoginSANType: test.kind, CertLoginSANIndex: test.index}
		if got, ok := LoginName(cert, settings); ok {
			t.Errorf("without verification: got %q", got)
		}
		settings.TLS.Verify = true
		if got, ok := LoginName(cert, settings); got != test.want || ok != (test.want != "") {
			t.Errorf("%v: got %q, %v", test, got, ok)
		}
	}
}

func FuzzNames(f *testing.F) {
	cert := awkwardCertificate(f)
	f.Add(cert.RawSubject)
	f.Add(cert.Extensions[0].Value)
	f.Fuzz(func(t *testing.T, der []byte) {
		for _, b := range []byte(distinguishedName(der)) {
			if b < ' ' || b > '~' {
				t.Fatalf("the byte %#x is not escaped", b)
			}
		}
		cert := &x509.Certificate{Extensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 17}, Value: der}}}
		for kind := range generalNameTags {
			alternativeName(cert, kind, 0) // must not panic
		}
	})
}
