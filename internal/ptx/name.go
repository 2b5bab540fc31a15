package ptx

import "strings"

// DisplayName returns the name that messages give a kernel or one of its variables. A kernel
// written in Go has a second entry point for small sizes, which its user does not know of.
func DisplayName(name string) string { return strings.Replace(name, "$small", "", 1) }
