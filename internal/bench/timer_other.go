//go:build !linux

package bench

import "context"

func newTimer(ctx context.Context) timer { return newRuntimeTimer(ctx) }
