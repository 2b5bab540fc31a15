//go:build !unix

package measure

import "time"

// CPUTime returns 0: it is measured only on Unix.
func CPUTime() time.Duration { return 0 }
