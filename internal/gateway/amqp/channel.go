package amqp

import (
	"errors"
	"maps"
	"slices"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/runs"
)

// channel is one of a connection's channels.
type channel struct {
	conn *conn
	id   uint16

	// The reader's own.
	publisher *broker.Publisher
	incoming  incoming
	verdicts  []verdict // given, and not yet passed on
	touched   bool
	closing   bool // the server has closed it, and waits for close-ok
	lastQueue string
	prefetch  int
	shared    broker.Credit
	replies   *subscription
	inTx      bool
	txSize    int
	returns   []byte // frames that wait for the commit

	// Guarded by conn.mu.
	closed        bool
	subscriptions map[string]*subscription
	deleting      bool            // a queue.delete is under way
	lateCancels   []*subscription // wait for its reply
	lastTag       uint64
	unacked       runs.Map[holder] // by delivery tag
	confirms      confirms
}

func (c *conn) openChannel(f *wire.Frame) error {
	m, _ := f.Method()
	switch {
	case f.Type == wire.FrameMethod && m == wire.ChannelCloseOk:
		return nil // the answer to a close that crossed with the client's own
	case f.Type != wire.FrameMethod:
		return errNotAMethod
	case m != wire.ChannelOpen:
		return blame(m, refuse(wire.ChannelError, "expected 'channel.open'"))
	case len(c.channels) >= c.channelMax:
		return blame(m, refuse(wire.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), c.channelMax))
	}
	ch := &channel{conn: c, id: f.Channel, subscriptions: map[string]*subscription{}}
	ch.publisher = c.session.NewPublisher(ch.confirm)
	c.channels[ch.id] = ch
	ch.send(wire.ChannelOpenOk, wire.LongString(""))
	return nil
}

var errNotAMethod = refuse(wire.UnexpectedFrame, "expected method frame, got non method frame instead")

// handle takes one frame. It returns only errors that end the connection.
func (ch *channel) handle(f *wire.Frame) error {
	var err error
	m := wire.BasicPublish
	switch {
	case ch.closing:
		ch.handleWhileClosing(f)
	case ch.incoming.expect != 0:
		err = ch.handleContent(f)
	case f.Type != wire.FrameMethod:
		return errNotAMethod
	default:
		m, err = ch.handleMethod(f)
	}
	if err == nil {
		return nil
	}
	e := blame(m, err)
	if e.code.ClosesConnection() {
		return e
	}
	ch.conn.log.Warn("closing channel", "channel", ch.id, "code", int(e.code), "cause", e.text)
	if err := ch.close(); err != nil {
		return blame(m, err)
	}
	ch.closing = true
	ch.send(wire.ChannelClose, e.closeArgs()...)
	return nil
}

func (ch *channel) handleMethod(f *wire.Frame) (wire.Method, error) {
	m, args := f.Method()
	switch m {
	case wire.BasicPublish:
		return m, ch.beginPublish(&args)
	case wire.BasicAck, wire.BasicNack, wire.BasicReject:
		return m, ch.judge(m, &args)
	}
	ch.conn.catchUp()
	return m, ch.request(m, args)
}

// request takes its arguments by value to keep them off the heap for publishes and acks.
func (ch *channel) request(m wire.Method, args wire.Args) error {
	if handler := requests[m]; handler != nil {
		return handler(ch, &args)
	} else if m == 0 {
		return refuse(wire.FrameError, "method frame is too short to name a method")
	}
	return refuse(wire.CommandInvalid, "unimplemented %s", m)
}

// requests are the methods that wait for everything before them.
var requests = map[wire.Method]func(*channel, *wire.Args) error{
	wire.ChannelOpen:       (*channel).reopen,
	wire.ChannelFlow:       (*channel).flow,
	wire.ChannelClose:      (*channel).closeForClient,
	wire.AccessRequest:     (*channel).requestAccess,
	wire.ExchangeDeclare:   (*channel).declareExchange,
	wire.ExchangeDelete:    (*channel).deleteExchange,
	wire.ExchangeBind:      (*channel).bindExchange,
	wire.ExchangeUnbind:    (*channel).unbindExchange,
	wire.QueueDeclare:      (*channel).declareQueue,
	wire.QueueBind:         (*channel).bindQueue,
	wire.QueueUnbind:       (*channel).unbindQueue,
	wire.QueuePurge:        (*channel).purgeQueue,
	wire.QueueDelete:       (*channel).deleteQueue,
	wire.BasicQos:          (*channel).setPrefetch,
	wire.BasicConsume:      (*channel).consume,
	wire.BasicCancel:       (*channel).cancel,
	wire.BasicCancelOk:     func(*channel, *wire.Args) error { return nil }, // some clients answer the server's cancel
	wire.BasicGet:          (*channel).get,
	wire.BasicRecoverAsync: (*channel).recoverAsync,
	wire.BasicRecover:      (*channel).recover,
	wire.ConfirmSelect:     (*channel).selectConfirms,
	wire.TxSelect:          (*channel).selectTx,
	wire.TxCommit:          (*channel).commit,
	wire.TxRollback:        (*channel).rollback,
}

func (ch *channel) send(m wire.Method, args ...any) { ch.conn.send(ch.id, m, args...) }

// answer sends a method's reply, unless it failed or the client wants none.
func (ch *channel) answer(err error, noWait bool, m wire.Method, args ...any) error {
	if err == nil && !noWait {
		ch.send(m, args...)
	}
	return err
}

// touch notes that the channel has gathered something to flush.
func (ch *channel) touch() {
	if !ch.touched {
		ch.touched = true
		ch.conn.touched = append(ch.conn.touched, ch)
	}
}

// flush passes on what has gathered. A transaction never has it called.
func (ch *channel) flush() {
	ch.touched = false
	ch.publisher.Flush()
	ch.passVerdicts()
}

func (ch *channel) reopen(*wire.Args) error {
	return refuse(wire.ChannelError, "second 'channel.open' seen")
}

func (ch *channel) flow(args *wire.Args) error {
	active := args.Bits().Has(0)
	if err := complete(args); err != nil {
		return err
	} else if !active {
		return refuse(wire.NotImplemented, "active=false")
	}
	return ch.answer(nil, false, wire.ChannelFlowOk, true)
}

func (ch *channel) requestAccess(*wire.Args) error {
	return ch.answer(nil, false, wire.AccessRequestOk, uint16(1))
}

func (ch *channel) closeForClient(*wire.Args) error {
	err := ch.close()
	ch.forget()
	return ch.answer(err, false, wire.ChannelCloseOk)
}

func (ch *channel) handleWhileClosing(f *wire.Frame) {
	if m, _ := f.Method(); f.Type == wire.FrameMethod && m == wire.ChannelClose {
		ch.send(wire.ChannelCloseOk)
	} else if f.Type == wire.FrameMethod && m == wire.ChannelCloseOk {
		ch.forget()
	}
}

func (ch *channel) forget() {
	delete(ch.conn.channels, ch.id)
	ch.conn.recent = nil
}

// close ends the channel with all that it published and acknowledged durable.
func (ch *channel) close() error {
	ch.conn.catchUp()
	return errors.Join(ch.conn.session.Release(ch.end(nil)), ch.conn.session.Sync())
}

// end marks the channel closed, and appends the consumers that must be released.
func (ch *channel) end(consumers []*broker.Consumer) []*broker.Consumer {
	ch.abandonTx()
	ch.endContent()
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	holders := map[*broker.Consumer]struct{}{}
	for _, s := range ch.subscriptions {
		holders[s.consumer] = struct{}{}
	}
	for run := range ch.unacked.All() {
		holders[run.Value.consumer] = struct{}{}
	}
	ch.closed, ch.subscriptions, ch.unacked = true, nil, runs.Map[holder]{}
	return slices.AppendSeq(consumers, maps.Keys(holders))
}
