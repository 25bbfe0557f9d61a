//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func withApp(t *testing.T) *node {
	n := serve(t, t.TempDir())
	n.manage("user", "add", "app", "--password-stdin")
	n.manage("user", "grant", "app", "/")
	return n
}

func TestNamespacesAreIsolated(t *testing.T) {
	n := withApp(t)
	n.manage("namespace", "add", "other")
	here, there := n.guest(), n.connect("guest", "guest", "other")
	here.fill("q", "here")
	here.fill("only-here")
	there.fill("q", "there")
	check(t, here.channel().QueueBind("q", "", "amq.fanout", false, nil))
	check(t, publish(there.channel(), "amq.fanout", "", "stray"))
	if a, b := here.drain(), there.drain(); a != "here" || b != "there" {
		t.Errorf("the two queues hold %q and %q", a, b)
	}
	_, _, err := there.channel().Get("only-here", true)
	wantCode(t, err, amqp.NotFound, "no queue 'only-here' in vhost 'other'")
	_, err = n.dial("app", secret, "other")
	wantCode(t, err, amqp.NotAllowed, "access to vhost 'other' refused for user 'app'")
}

func ignoreValue[T any](_ T, err error) error { return err }

// Each operation succeeds with exactly the rights it needs, and is refused without any one of them.
func TestEachOperationNeedsItsRights(t *testing.T) {
	n := withApp(t)
	owner, app := n.guest(), n.connect("app", secret, "/")
	owner.fill("q")
	for _, exchange := range []string{"x", "y"} {
		check(t, owner.channel().ExchangeDeclare(exchange, "direct", true, false, false, false, nil))
	}
	grant := func(needs []string) {
		patterns := map[string]string{}
		for _, need := range needs {
			words := strings.Fields(need)
			patterns[words[0]] = "^" + regexp.QuoteMeta(words[2]) + "$"
		}
		n.manage("user", "grant", "app", "/", "--configure="+patterns["configure"], "--write="+patterns["write"], "--read="+patterns["read"])
	}
	type channel = *amqp.Channel
	for _, op := range []struct {
		name, needs string
		do          func(channel) error
	}{
		{"queue.declare", "configure queue new", func(ch channel) error { return declare(ch, "new", nil) }},
		{"queue.delete", "configure queue new", func(ch channel) error { return ignoreValue(ch.QueueDelete("new", false, false, false)) }},
		{"dead-letter exchange", "configure queue new,read queue new,write exchange x", func(ch channel) error {
			return declare(ch, "new", amqp.Table{"x-dead-letter-exchange": "x"})
		}},
		{"exchange.declare", "configure exchange new", func(ch channel) error { return ch.ExchangeDeclare("new", "direct", true, false, false, false, nil) }},
		{"exchange.delete", "configure exchange new", func(ch channel) error { return ch.ExchangeDelete("new", false, false) }},
		{"alternate exchange", "configure exchange new,read exchange new,write exchange x", func(ch channel) error {
			return ch.ExchangeDeclare("new", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "x"})
		}},
		{"queue.bind", "write queue q,read exchange x", func(ch channel) error { return ch.QueueBind("q", "", "x", false, nil) }},
		{"queue.unbind", "write queue q,read exchange x", func(ch channel) error { return ch.QueueUnbind("q", "", "x", nil) }},
		{"exchange.bind", "write exchange y,read exchange x", func(ch channel) error { return ch.ExchangeBind("y", "", "x", false, nil) }},
		{"exchange.unbind", "write exchange y,read exchange x", func(ch channel) error { return ch.ExchangeUnbind("y", "", "x", false, nil) }},
		{"basic.publish", "write exchange x", func(ch channel) error { return publish(ch, "x", "", "m") }},
		{"default exchange", "write exchange amq.default", func(ch channel) error { return publish(ch, "", "q", "m") }},
		{"queue.purge", "read queue q", func(ch channel) error { return ignoreValue(ch.QueuePurge("q", false)) }},
		{"basic.get", "read queue q", func(ch channel) error { _, _, err := ch.Get("q", true); return err }},
		{"basic.consume", "read queue q", func(ch channel) error { return ignoreValue(ch.Consume("q", "", true, false, false, false, nil)) }},
	} {
		t.Log(op.name)
		needs := strings.Split(op.needs, ",")
		for i, need := range needs {
			grant(slices.Delete(slices.Clone(needs), i, i+1))
			words := strings.Fields(need)
			text := fmt.Sprintf("ACCESS_REFUSED - %s access to %s '%s' in vhost '/' refused for user 'app'", words[0], words[1], words[2])
			wantCode(t, op.do(app.channel()), amqp.AccessRefused, text)
		}
		grant(needs)
		check(t, op.do(app.channel()))
	}
}

func TestPermissionChangeReachesAnOpenChannel(t *testing.T) {
	n := withApp(t)
	ch := n.connect("app", secret, "/").channel()
	check(t, publish(ch, "amq.direct", "", "allowed"))
	n.manage("user", "grant", "app", "/", "--read=.*")
	wantCode(t, publish(ch, "amq.direct", "", "refused"), amqp.AccessRefused, "write access to exchange 'amq.direct'")
}

func TestDeletionClosesConnections(t *testing.T) {
	n := withApp(t)
	n.manage("namespace", "add", "other")
	bystander, inOther, app := n.guest(), n.connect("guest", "guest", "other"), n.connect("app", secret, "/")
	inOther.fill("q", "m")

	n.manage("namespace", "delete", "other", "--yes")
	wantCode(t, receive(t, inOther.closed), amqp.ConnectionForced, "vhost 'other' is deleted")
	n.manage("namespace", "add", "other")
	_, _, err := n.connect("guest", "guest", "other").channel().Get("q", true)
	wantCode(t, err, amqp.NotFound, "no queue 'q'")

	n.manage("user", "revoke", "app", "/")
	wantCode(t, receive(t, app.closed), amqp.ConnectionForced, "revoked")

	n.manage("user", "grant", "app", "/")
	app = n.connect("app", secret, "/")
	n.manage("user", "delete", "app", "--yes")
	wantCode(t, receive(t, app.closed), amqp.ConnectionForced, "user 'app' is deleted")
	n.wantLogin("app", secret, false)
	bystander.fill("q", "still connected")
}
