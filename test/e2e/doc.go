// Package e2e tests the ferry binary as an operator and real clients use it.
//
// Each test has its own process, data directory and ports. None asserts a speed.
package e2e
