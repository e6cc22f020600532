//go:build browser

package browser

import (
	"net"
	"net/url"
	"testing"

	"github.com/Azure/go-amqp"
)

func TestAConnectionOfAMQP10ShowsItsLinks(t *testing.T) {
	b, p := start(t)
	socket, err := net.Dial("tcp", b.Addrs()[0].String())
	check(t, err)
	conn, err := amqp.NewConn(t.Context(), socket, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(t.Context(), nil)
	check(t, err)
	_, err = session.NewSender(t.Context(), "/exchanges/amq.topic/k", &amqp.SenderOptions{Name: "<b>out</b>"})
	check(t, err)

	p.open("connections/" + url.PathEscape(socket.LocalAddr().String()+" -> "+socket.RemoteAddr().String()))
	p.see("[aria-label=Links] td:first-child", "<b>out</b>")
	p.see("[aria-label=Links] td:nth-child(4)", "/exchanges/amq.topic/k")
}
