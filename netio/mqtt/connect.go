package mqtt

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/certs"
	"github.com/lepusmq/lepus/netio/front"
)

// The global parameters that choose a virtual host by the listener's port, and by the name in a certificate.
const (
	portsParameter        = "mqtt_port_to_vhost_mapping"
	certificatesParameter = "mqtt_default_vhosts"
)

func (c *connection) connect(body []byte) error {
	p, err := mqtt.ReadConnect(body)
	c.version, c.sending.mostPacketBytes = p.Version, int(min(p.Properties.Number(mqtt.MaximumPacketSize, math.MaxUint32), mqtt.MaxHeaderSize+mqtt.MaxVarint))
	if err != nil {
		return err
	}
	if method, given := p.Properties.Get(mqtt.AuthMethod); given {
		return mqtt.Errorf(mqtt.BadAuthMethod, "there is no method of authentication '%s'", method.Data)
	}
	if err := c.identify(&p); err != nil {
		return err
	}
	if err := c.logIn(&p); err != nil {
		return err
	}
	c.phase, c.keepAlive, c.cleanStart = connecting, p.KeepAlive, p.CleanStart
	c.mostPacketBytes = c.options.MaxPacketBytes
	c.sending.window = min(c.options.Prefetch, int(p.Properties.Number(mqtt.ReceiveMaximum, math.MaxUint16)))
	c.sending.mostAliases = min(c.options.TopicAliases, int(p.Properties.Number(mqtt.TopicAliasMaximum, 0)))
	if c.askExpiry(p.Properties.Number(mqtt.SessionExpiry, 0)); c.version < mqtt.V5 && !p.CleanStart {
		c.askExpiry(never)
	}
	for property := range p.Properties.All() {
		if property.ID == mqtt.UserProperty && len(property.Name) <= math.MaxUint8 {
			c.userProperties = c.userProperties.With(string(property.Name), field.Value{Kind: field.KindString, Data: property.Data})
		}
	}
	assigned := len(p.ClientID) == 0
	c.ExpectInput(c.options.LoginTimeout)
	c.then(c.permitWill(p.Will), c.takeSeat, c.clearSeatsElsewhere, c.openSession, c.openQueues, c.claimSession, c.awaitSaved, func() error { return c.accept(assigned) })
	return nil
}

// identify settles the client's identifier.
func (c *connection) identify(p *mqtt.Connect) error {
	if from := c.options.CertClientID; from.From != "" {
		if id, ok := certs.Name(c.Certificate(), from); ok && id != string(p.ClientID) {
			return mqtt.Errorf(mqtt.ClientIDNotValid, "the client identifier '%s' is not the certificate's, '%s'", p.ClientID, id)
		}
	}
	if len(p.ClientID) == 0 && !p.CleanStart && c.version < mqtt.V5 {
		return mqtt.Errorf(mqtt.ClientIDNotValid, "a session that is to be kept needs a client identifier")
	}
	if c.ClientID = cmp.Or(c.ClientID, string(p.ClientID)); c.ClientID == "" {
		c.ClientID = shard.UniqueName("")
	}
	return nil
}

// logIn finds the user and the virtual host, and opens the session.
func (c *connection) logIn(p *mqtt.Connect) (err error) {
	certified, isCertified := c.CertifiedName()
	user, password := string(p.User), p.Password
	anonymous := p.User == nil && p.Password == nil
	byCertificate := anonymous && isCertified && c.options.CertLogin
	if anonymous && !byCertificate {
		if user, password = c.Settings.AnonymousUser, []byte(c.Settings.AnonymousPass); !c.options.AllowAnonymous || user == "" {
			return mqtt.Errorf(mqtt.BadCredentials, "the client has given no user name, and anonymous login is off")
		}
	}
	var named, byPort string
	if colon := strings.LastIndexByte(user, ':'); colon >= 0 && !c.options.IgnoreColons {
		named, user = user[:colon], user[colon+1:]
	}
	if local, ok := c.Conn.Local().(*net.TCPAddr); ok {
		byPort = c.mapped(portsParameter, strconv.Itoa(local.Port))
	}
	if c.AskedVHost = cmp.Or(named, byPort, c.options.VHost); isCertified {
		c.AskedVHost = cmp.Or(c.mapped(certificatesParameter, certified), byPort, c.AskedVHost)
	}
	if byCertificate {
		err = c.LogInByCertificate()
	} else {
		err = c.LogIn(user, password)
	}
	reason := mqtt.BadCredentials
	if err == nil {
		if err = c.Open(c.AskedVHost, families[c.version]); meta.Refused(err, meta.AccessRefused) {
			reason = mqtt.NotAuthorized
		} else if !errors.Is(err, front.ErrNoVHost) {
			reason = mqtt.QuotaExceeded
		}
	}
	if err == nil || errors.Is(err, front.ErrAsking) {
		return err
	}
	return mqtt.Errorf(reason, "%s", err)
}

// mapped returns the virtual host that a global parameter has for a key, or nothing.
func (c *connection) mapped(parameter, key string) string {
	var mapping map[string]any
	if p := c.Shard.State().GlobalParameter(parameter); p != nil {
		_ = json.Unmarshal(p.Value, &mapping) // if it is no object, it maps nothing
	}
	vhost, _ := mapping[key].(string)
	return vhost
}

// awaitSaved is a step that waits until the changes so far are durable, if they concern a session that is kept.
func (c *connection) awaitSaved() error {
	if c.recorded {
		c.Session.AwaitSaved(c.fail)
	}
	return nil
}

// accept sends the CONNACK, and then whatever the session owes the client.
func (c *connection) accept(assigned bool) error {
	ps := mqtt.Properties{}.WithNumber(mqtt.SessionExpiry, c.expiry).WithNumber(mqtt.TopicAliasMaximum, uint32(c.options.TopicAliases)).
		WithNumber(mqtt.MaximumPacketSize, uint32(c.mostPacketBytes))
	if assigned {
		ps = ps.With(mqtt.Property{ID: mqtt.AssignedClientID, Data: []byte(c.ClientID)})
	}
	if err := c.reply(mqtt.AppendConnAck(nil, c.version, c.present, mqtt.Success, ps)); err != nil {
		return err
	}
	c.phase = running
	c.ExpectInput(time.Duration(c.keepAlive) * time.Second * 3 / 2)
	c.resumeSending()
	for _, s := range c.sources {
		c.then(s.consume)
	}
	return nil
}
