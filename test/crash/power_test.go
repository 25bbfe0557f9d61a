package crash

import (
	"bytes"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"
)

// The image is taken as soon as the answer arrives, with nothing unsynced in it.
func TestCrashJustAfterTheAck(t *testing.T) {
	n := boot(t, vfs.NewCrashableMem(), journalOnly)
	recovered := func() *node { return boot(t, n.disk.synced()) }
	bodies := numbered("payment", 20, 5000)

	n.declare("q", nil)
	recovered().drain("q")
	for i, body := range bodies {
		n.publish("q", body)
		recovered().drain("q", bodies[:i+1]...)
	}

	_, _, err := n.ch.Get("q", false)
	succeed(t, err)
	if d, _, err := recovered().ch.Get("q", false); err != nil || !d.Redelivered {
		t.Errorf("after a delivery: redelivered is %v, error %v", d.Redelivered, err)
	}

	n.drain("q", bodies[1:]...)
	recovered().drain("q", bodies[0])

	_, err = n.ch.QueueDelete("q", false, false, false)
	succeed(t, err)
	if _, err := recovered().ch.QueueDeclarePassive("q", true, false, false, false, amqp.Table{}); err == nil {
		t.Error("the deleted queue is back")
	}
}

func TestTornLastWriteIsSavedAsideAndCut(t *testing.T) {
	const block = 4096
	n := boot(t, vfs.NewCrashableMem(), journalOnly)
	confirmed, torn := numbered("confirmed", 3, 100), body("<torn>", 4*block)
	n.declare("q", nil)
	n.publish("q", confirmed...)
	before := contents(n.disk.synced())
	n.publish("q", torn)

	// As if the power had failed before that last confirm: every block of the
	// write has landed, except an early one.
	image := n.disk.synced()
	name, at := locate(t, image, torn)
	data, hole := contents(image)[name], (at/block+1)*block
	copy(data[hole:hole+block], before[name][hole:])
	replace(image, name, data)

	n = boot(t, copyOf(image))
	saved := false
	for file, data := range contents(n.disk.synced()) {
		saved = saved || strings.HasSuffix(file, ".torn") && bytes.Contains(data, torn[len(torn)-block:])
	}
	if !saved {
		t.Error("the torn write was not saved aside")
	}
	n.publish("q", []byte("later"))
	boot(t, n.disk.synced()).drain("q", append(confirmed, []byte("later"))...)
}
