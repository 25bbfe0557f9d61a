//go:build unix

package e2e

import (
	"errors"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (n *node) dial(user, password, namespace string) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig("amqp://"+n.amqp, amqp.Config{
		Vhost: namespace, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}},
	})
	if err == nil {
		n.t.Cleanup(func() { _ = conn.Close() }) // many tests have had the broker close it
	}
	return conn, err
}

type client struct {
	t      *testing.T
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func (n *node) connect(user, password, namespace string) client {
	n.t.Helper()
	conn, err := n.dial(user, password, namespace)
	check(n.t, err)
	return client{n.t, conn, conn.NotifyClose(make(chan *amqp.Error, 1))}
}

func (n *node) guest() client { return n.connect("guest", "guest", "/") }

func (c client) channel() *amqp.Channel {
	c.t.Helper()
	ch, err := c.conn.Channel()
	check(c.t, err)
	return ch
}

func declare(ch *amqp.Channel, queue string, args amqp.Table) error {
	_, err := ch.QueueDeclare(queue, true, false, false, false, args)
	return err
}

// publish returns once the message is confirmed, or with the error that closed the channel.
func publish(ch *amqp.Channel, exchange, key, body string) error {
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if err := ch.Confirm(false); err != nil {
		return err
	}
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent})
	if err != nil || confirm.Wait() {
		return err
	} else if !ch.IsClosed() {
		return errors.New("the message was nacked")
	}
	return <-closed
}

func (c client) fill(queue string, bodies ...string) {
	c.t.Helper()
	ch := c.channel()
	check(c.t, declare(ch, queue, nil))
	for _, body := range bodies {
		check(c.t, publish(ch, "", queue, body))
	}
}

// drain empties queue q and returns its bodies, with a star after each redelivered one.
func (c client) drain() (bodies string) {
	c.t.Helper()
	for ch := c.channel(); ; {
		d, ok, err := ch.Get("q", true)
		if check(c.t, err); !ok {
			return bodies
		}
		if bodies += string(d.Body); d.Redelivered {
			bodies += "*"
		}
	}
}

func wantCode(t *testing.T, err error, code int, text string) {
	t.Helper()
	if e, _ := errors.AsType[*amqp.Error](err); e == nil || e.Code != code {
		t.Errorf("got %v, want %d %s", err, code, text)
	} else {
		contains(t, e.Reason, text)
	}
}

func (n *node) status(path, user, password string) int {
	n.t.Helper()
	r, err := http.NewRequest(http.MethodGet, "http://"+n.http+path, nil)
	check(n.t, err)
	r.SetBasicAuth(user, password)
	response, err := http.DefaultClient.Do(r)
	check(n.t, err)
	check(n.t, response.Body.Close())
	return response.StatusCode
}

// wantLogin checks that AMQP and HTTP both accept, or both refuse, a login.
func (n *node) wantLogin(user, password string, want bool) {
	n.t.Helper()
	_, err := n.dial(user, password, "/")
	if status := n.status("/api/users", user, password); (err == nil) != want || (status == http.StatusOK) != want {
		n.t.Errorf("login of %s: AMQP gives %v and HTTP %d, want accepted to be %v", user, err, status, want)
	}
}
