// Package bench times each AMQP feature through an ordinary client library, on
// any broker. See docs/performance.md.
package bench
