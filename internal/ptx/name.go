package ptx

import "strings"

// FastSuffix ends the name of the second entry point of a kernel written in Go, which is for
// small sizes.
const FastSuffix = "$small"

// DisplayName returns the name that messages give a kernel or one of its variables. The user
// does not know of the second entry point.
func DisplayName(name string) string { return strings.Replace(name, FastSuffix, "", 1) }
