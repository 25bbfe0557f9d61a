// Package compat pins RabbitMQ 4.2's AMQP 0-9-1 behaviour, as a client sees it.
//
// The tests know a broker only by its address. Set FERRY_TEST_AMQP to the
// host:port of a RabbitMQ (guest/guest, virtual host "/") to check that they
// still describe the original.
package compat
