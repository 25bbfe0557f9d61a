// Ferry is a message broker. Run "ferry --help" for its commands.
package main

import (
	"os"

	"github.com/ferrymq/ferry/internal/cli"
)

func main() { os.Exit(cli.Main()) }
