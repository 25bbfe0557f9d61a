package wire

import "fmt"

// Method is a class id and a method id, as they appear on the wire.
type Method uint32

// Class returns the class id.
func (m Method) Class() uint16 { return uint16(m >> 16) }

func (m Method) String() string { return fmt.Sprintf("method %d.%d", m.Class(), uint16(m)) }

// The methods of AMQP 0-9-1 with RabbitMQ's extensions.
const (
	ConnectionStart          Method = 10<<16 | 10
	ConnectionStartOk        Method = 10<<16 | 11
	ConnectionTune           Method = 10<<16 | 30
	ConnectionTuneOk         Method = 10<<16 | 31
	ConnectionOpen           Method = 10<<16 | 40
	ConnectionOpenOk         Method = 10<<16 | 41
	ConnectionClose          Method = 10<<16 | 50
	ConnectionCloseOk        Method = 10<<16 | 51
	ConnectionBlocked        Method = 10<<16 | 60
	ConnectionUnblocked      Method = 10<<16 | 61
	ConnectionUpdateSecret   Method = 10<<16 | 70
	ConnectionUpdateSecretOk Method = 10<<16 | 71

	ChannelOpen    Method = 20<<16 | 10
	ChannelOpenOk  Method = 20<<16 | 11
	ChannelFlow    Method = 20<<16 | 20
	ChannelFlowOk  Method = 20<<16 | 21
	ChannelClose   Method = 20<<16 | 40
	ChannelCloseOk Method = 20<<16 | 41

	AccessRequest   Method = 30<<16 | 10
	AccessRequestOk Method = 30<<16 | 11

	ExchangeDeclare   Method = 40<<16 | 10
	ExchangeDeclareOk Method = 40<<16 | 11
	ExchangeDelete    Method = 40<<16 | 20
	ExchangeDeleteOk  Method = 40<<16 | 21
	ExchangeBind      Method = 40<<16 | 30
	ExchangeBindOk    Method = 40<<16 | 31
	ExchangeUnbind    Method = 40<<16 | 40
	ExchangeUnbindOk  Method = 40<<16 | 51

	QueueDeclare   Method = 50<<16 | 10
	QueueDeclareOk Method = 50<<16 | 11
	QueueBind      Method = 50<<16 | 20
	QueueBindOk    Method = 50<<16 | 21
	QueuePurge     Method = 50<<16 | 30
	QueuePurgeOk   Method = 50<<16 | 31
	QueueDelete    Method = 50<<16 | 40
	QueueDeleteOk  Method = 50<<16 | 41
	QueueUnbind    Method = 50<<16 | 50
	QueueUnbindOk  Method = 50<<16 | 51

	BasicQos          Method = 60<<16 | 10
	BasicQosOk        Method = 60<<16 | 11
	BasicConsume      Method = 60<<16 | 20
	BasicConsumeOk    Method = 60<<16 | 21
	BasicCancel       Method = 60<<16 | 30
	BasicCancelOk     Method = 60<<16 | 31
	BasicPublish      Method = 60<<16 | 40
	BasicReturn       Method = 60<<16 | 50
	BasicDeliver      Method = 60<<16 | 60
	BasicGet          Method = 60<<16 | 70
	BasicGetOk        Method = 60<<16 | 71
	BasicGetEmpty     Method = 60<<16 | 72
	BasicAck          Method = 60<<16 | 80
	BasicReject       Method = 60<<16 | 90
	BasicRecoverAsync Method = 60<<16 | 100
	BasicRecover      Method = 60<<16 | 110
	BasicRecoverOk    Method = 60<<16 | 111
	BasicNack         Method = 60<<16 | 120

	ConfirmSelect   Method = 85<<16 | 10
	ConfirmSelectOk Method = 85<<16 | 11

	TxSelect     Method = 90<<16 | 10
	TxSelectOk   Method = 90<<16 | 11
	TxCommit     Method = 90<<16 | 20
	TxCommitOk   Method = 90<<16 | 21
	TxRollback   Method = 90<<16 | 30
	TxRollbackOk Method = 90<<16 | 31
)

// Code is a reply code.
type Code uint16

// The reply codes.
const (
	Success            Code = 200
	NoRoute            Code = 312
	ConnectionForced   Code = 320
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var codeNames = map[Code]string{
	Success:            "SUCCESS",
	NoRoute:            "NO_ROUTE",
	ConnectionForced:   "CONNECTION_FORCED",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

func (c Code) String() string { return codeNames[c] }

// ClosesConnection reports whether an error with this code ends more than its channel.
func (c Code) ClosesConnection() bool { return c == ConnectionForced || c >= FrameError }
