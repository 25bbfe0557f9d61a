//go:build !linux

package socket

import "net"

func controlsOf(net.Conn) controls { return nil }
