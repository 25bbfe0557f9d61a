package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize"
)

// The types of serve's settings. Each checks its own text, so a flag, a variable
// and a key of the file are held to the same rule.

const (
	maxMessageSize   = 512 << 20
	minDiskFreeLimit = 32 << 20 // the broker needs this much to keep acknowledging on a full disk
)

// parseSize reads a count of bytes, such as 1048576, 1MiB or 1.5GB.
func parseSize(text []byte) (uint64, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	// The library drops commas, which would turn 1,5GB into 15GB.
	if err != nil || strings.Contains(string(text), ",") {
		return 0, fmt.Errorf("%q is not a size: write one like 64MiB, 1.5GB or 1048576", text)
	}
	return size, nil
}

type messageSize uint64

func (s *messageSize) UnmarshalText(text []byte) error {
	size, err := parseSize(text)
	if *s = messageSize(size); err == nil && (size < 1 || size > maxMessageSize) {
		return fmt.Errorf("%s is out of range: it must be from 1 byte to 512MiB", text)
	}
	return err
}

type diskLimit uint64

func (l *diskLimit) UnmarshalText(text []byte) error {
	size, err := parseSize(text)
	if *l = diskLimit(size); err == nil && size < minDiskFreeLimit {
		return fmt.Errorf("%s is too little: it must be at least 32MiB", text)
	}
	return err
}

type directory string

func (d *directory) UnmarshalText(text []byte) error {
	if *d = directory(text); *d == "" {
		return errors.New("it must name a directory")
	}
	return nil
}

type logLevel struct{ slog.Level }

func (l *logLevel) UnmarshalText(text []byte) error {
	if l.Level.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a level: use debug, info, warn or error", text)
	}
	return nil
}

type logFormat string

func (f *logFormat) UnmarshalText(text []byte) error {
	if *f = logFormat(strings.ToLower(string(text))); *f != "text" && *f != "json" {
		return fmt.Errorf("%q is not a format: use text or json", text)
	}
	return nil
}
