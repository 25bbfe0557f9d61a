// Package crash runs the real server, with a real AMQP client, on a disk that
// loses whatever was not synced, fails, fills up and rots.
//
// Clients keep a ledger of what they were told. After each fault an audit
// recovers a copy of the disk, drains it, and compares it with the ledger.
//
//	go test ./test/crash                                   # over 1,000 crash points
//	go test ./test/crash -race -short                      # a tenth of the seeds
//	go test ./test/crash -run CrashAnywhere -seeds 1000    # more
//	go test ./test/crash -run CrashAnywhere -seed 17       # the one that failed
//
// A seed fixes the work, the crash points and the damage, but not the order in
// which goroutines run, so a failure may need -count to show again.
package crash
