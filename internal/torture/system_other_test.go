//go:build !linux

package torture

// entries would count this process's descriptors or threads.
func entries(string) int { return 0 }

// The simulator shares memory only on Linux.
var (
	sharedSources     []source
	sharingOperations []operation
)
