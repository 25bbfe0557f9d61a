package crash

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"
)

// backlog runs a server until its queue holds these messages.
func backlog(t *testing.T, bodies [][]byte) *node {
	n := boot(t, vfs.NewCrashableMem(), journalOnly)
	n.declare("q", nil)
	n.publish("q", bodies...)
	return n
}

// checkpointed returns the disk after a clean stop, which leaves nothing to replay.
func checkpointed(t *testing.T, bodies [][]byte) *vfs.MemFS {
	n := backlog(t, bodies)
	succeed(t, n.stop())
	return n.disk.synced()
}

// harm damages a file at a byte.
type harm func(files vfs.FS, name string, at int)

func flipBit(files vfs.FS, name string, at int) {
	data := contents(files)[name]
	data[at] ^= 4
	replace(files, name, data)
}

func cutFile(files vfs.FS, name string, at int) { replace(files, name, contents(files)[name][:at]) }
func loseFile(files vfs.FS, name string, _ int) { check(files.Remove(name)) }

// expectRefusal starts twice, as a supervisor would, and expects each start to
// fail with all the messages and tables left as they were.
func expectRefusal(t *testing.T, image *vfs.MemFS, pattern string) {
	t.Helper()
	before := contents(image)
	for range 2 {
		image = copyOf(image)
		_, err := tryBoot(t, newDisk(image, 0))
		if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
			t.Fatalf("the start gave error %v, want %q", err, pattern)
		}
	}
	after := contents(image)
	for name, data := range before {
		if (strings.HasPrefix(name, journalDir) || strings.HasSuffix(name, ".sst")) && !bytes.Equal(data, after[name]) {
			t.Errorf("the refused start changed or deleted %s", name)
		}
	}
}

func TestDamageToTheSyncedJournalRefusesTheStart(t *testing.T) {
	// These fit in less than a segment's worth of writes after the last checkpoint.
	bodies := numbered("payment", 8, 4000)
	pristine := backlog(t, bodies).disk.synced()
	for what, damage := range map[string]harm{
		"a flipped bit in a payload": flipBit,
		"a flipped bit in a header":  func(files vfs.FS, name string, _ int) { flipBit(files, name, 20) },
		"a cut file":                 cutFile,
		"a missing file":             loseFile,
	} {
		t.Run(what, func(t *testing.T) {
			image := copyOf(pristine)
			name, at := locate(t, image, bodies[3])
			damage(image, name, at+100)
			expectRefusal(t, image, name+` at byte \d+`)
		})
	}
}

// No later frame and no checkpoint speaks for the newest segment.
func TestAMissingNewestSegmentRefusesTheStart(t *testing.T) {
	n := backlog(t, numbered("payment", 1, segmentSize/2))
	n.disk.watch(func(o op) error {
		if o.is("syncdir", stateDir) || o.is("sync", stateDir) {
			return errIgnored // keeps the checkpoint that the next publish causes out of the image
		}
		return nil
	})
	last := body("<last>", segmentSize/2-1000)
	n.publish("q", body("<filler>", 1000), last)
	image := n.disk.synced()
	newest, _ := locate(t, image, last)
	for _, name := range segments(image) {
		if name >= newest {
			loseFile(image, name, 0)
		}
	}
	expectRefusal(t, image, newest+" at byte 0: the file is missing")
}

func TestAMissingCheckpointedSegmentRefusesTheStart(t *testing.T) {
	bodies := numbered("payment", 40, 4000)
	image := checkpointed(t, bodies)
	name, _ := locate(t, image, bodies[15])
	loseFile(image, name, 0)
	expectRefusal(t, image, name+" at byte 0: the file is missing")
}

func TestDamageToACheckpointedPayloadFailsItsConsumer(t *testing.T) {
	const damaged = 15
	bodies := numbered("payment", 40, 4000)
	pristine := checkpointed(t, bodies)
	for what, damage := range map[string]harm{"a flipped bit": flipBit, "a cut file": cutFile} {
		t.Run(what, func(t *testing.T) {
			image := copyOf(pristine)
			name, at := locate(t, image, bodies[damaged])
			damage(image, name, at+100)
			evidence := contents(image)[name]

			n := boot(t, copyOf(image))
			conn, ch := n.connect()
			closing := ch.NotifyClose(make(chan *amqp.Error, 1))
			deliveries, _ := receiveSome(ch, "q", len(bodies)) // the error is examined below
			if reason := await(t, "the consumer's error", closing); reason == nil || reason.Code != amqp.InternalError {
				t.Errorf("the consumer was closed with %v, want an internal error", reason)
			}
			for i, d := range deliveries {
				if i >= damaged || !bytes.Equal(d.Body, bodies[i]) {
					t.Fatalf("delivery %d is %.20q", i, d.Body)
				}
			}
			hangUp(conn)
			eventually(t, "every message is back in the queue", func() bool { return n.count("q") == len(bodies) })
			succeed(t, n.stop())
			if !bytes.Equal(contents(n.disk.synced())[name], evidence) {
				t.Errorf("%s was changed or deleted", name)
			}
		})
	}
}

// Whatever becomes of a file of the state database, the server either has every
// message or stops, and keeps the evidence.
func TestDamageToTheStateIsNeverSilent(t *testing.T) {
	bodies := numbered("payment", 40, 4000)
	n := boot(t, vfs.NewCrashableMem())
	n.declare("old", nil)
	n.publish("old", bodies...)
	n.drain("old", bodies...) // so that the journal's beginning is gone, and the state cannot be rebuilt
	n.declare("q", nil)
	n.publish("q", bodies...)
	succeed(t, n.stop())
	pristine := n.disk.synced()

	for name, data := range contents(pristine) {
		if !strings.HasPrefix(name, stateDir) {
			continue
		}
		for what, damage := range map[string]harm{"flipped": flipBit, "cut": cutFile, "missing": loseFile} {
			if len(data) == 0 && what != "missing" {
				continue
			}
			t.Run(fmt.Sprint(pristine.PathBase(name), " ", what), func(t *testing.T) {
				image := copyOf(pristine)
				damage(image, name, len(data)/3)
				if n, err := tryBoot(t, newDisk(copyOf(image), 0), journalOnly); err != nil {
					expectRefusal(t, image, dataDir)
				} else {
					n.expectIntactOrFailed("q", bodies)
				}
			})
		}
	}
}

func (n *node) expectIntactOrFailed(queue string, want [][]byte) {
	n.t.Helper()
	for i := range want {
		d, _, err := n.ch.Get(queue, false)
		if err != nil && n.Broker.Err() != nil {
			return
		} else if err != nil || !bytes.Equal(d.Body, want[i]) {
			n.t.Fatalf("message %d is %.20q, error %v", i, d.Body, err)
		}
	}
}
