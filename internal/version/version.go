// Package version says which build of Ferry this is.
package version

import "runtime/debug"

// String returns the module version that Go stamped on the binary, or "dev".
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
