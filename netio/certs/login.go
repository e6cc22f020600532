package certs

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/tuning"
)

const commonName, alternativeNames = "2.5.4.3", "2.5.29.17"

// LoginName returns the user whom a client's certificate names for an EXTERNAL
// login. There is none unless the settings have certificates verified.
func LoginName(cert *x509.Certificate, settings tuning.Settings) (name string, ok bool) {
	if !settings.TLS.Verify {
		return "", false
	}
	return Name(cert, tuning.CertName{From: settings.CertLoginFrom, SANType: settings.CertLoginSANType, SANIndex: settings.CertLoginSANIndex})
}

// Name returns one of the names in a certificate, which may be nil.
func Name(cert *x509.Certificate, which tuning.CertName) (name string, ok bool) {
	if cert == nil {
		return "", false
	}
	switch which.From {
	case "distinguished_name":
		name = distinguishedName(cert.RawSubject)
	case "common_name":
		var names []string
		for _, attribute := range cert.Subject.Names {
			if attribute.Type.String() == commonName {
				names = append(names, fmt.Sprint(attribute.Value))
			}
		}
		name = strings.Join(names, ",")
	case "subject_alternative_name":
		name = alternativeName(cert, which.SANType, which.SANIndex)
	}
	return name, name != ""
}

// attributeNames are RabbitMQ's. Any other attribute goes by its number.
var attributeNames = map[string]string{
	commonName: "CN", "2.5.4.4": "SN", "2.5.4.5": "SERIALNUMBER", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "TITLE", "2.5.4.42": "GIVENNAME",
	"2.5.4.43": "INITIALS", "2.5.4.44": "GENERATIONQUALIFIER", "2.5.4.65": "PSEUDONYM",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC", "1.2.840.113549.1.9.1": "EMAILADDRESS",
}

// distinguishedName spells a certificate's RawSubject or RawIssuer as RabbitMQ does.
// [pkix.Name.String] would reorder the parts, and knows fewer of them by name.
func distinguishedName(raw []byte) string {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(raw, &sequence); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sequence) {
		var pairs []string
		for _, attribute := range set {
			value, isText := attribute.Value.(string)
			if !isText {
				return "" // or two subjects could share a name
			}
			name := attribute.Type.String()
			if known, ok := attributeNames[name]; ok {
				name = known
			}
			pairs = append(pairs, name+"="+escape(value))
		}
		parts = append(parts, strings.Join(pairs, "+"))
	}
	return strings.Join(parts, ",")
}

// escape follows RFC 4514, and puts in hexadecimal the bytes that RabbitMQ does.
func escape(value string) string {
	var out []byte
	for i, b := range []byte(value) {
		switch {
		case strings.IndexByte(`"+,;<>\`, b) >= 0, b == '#' && i == 0, b == ' ' && (i == 0 || i == len(value)-1):
			out = append(out, '\\', b)
		case b < ' ' || b >= '~':
			out = fmt.Appendf(out, `\%02X`, b)
		default:
			out = append(out, b)
		}
	}
	return string(out)
}

// generalNameTags are from RFC 5280, section 4.2.1.6.
var generalNameTags = map[string]int{"other_name": 0, "email": 1, "dns": 2, "uri": 6, "ip": 7}

// alternativeName reads the extension itself, since crypto/x509 drops other names and respells URIs.
func alternativeName(cert *x509.Certificate, kind string, index int) string {
	var names []asn1.RawValue
	for _, extension := range cert.Extensions {
		if extension.Id.String() == alternativeNames {
			if _, err := asn1.Unmarshal(extension.Value, &names); err != nil {
				return ""
			}
		}
	}
	tag, known := generalNameTags[kind]
	names = slices.DeleteFunc(names, func(n asn1.RawValue) bool { return n.Class != asn1.ClassContextSpecific || n.Tag != tag })
	if !known || index >= len(names) {
		return ""
	}
	switch name := names[index]; kind {
	case "ip":
		return net.IP(name.Bytes).String()
	case "other_name":
		var other struct {
			Type  asn1.ObjectIdentifier
			Value string `asn1:"explicit,tag:0"`
		}
		if _, err := asn1.UnmarshalWithParams(name.FullBytes, &other, "tag:0"); err != nil {
			return ""
		}
		return other.Value
	default:
		return string(name.Bytes)
	}
}
