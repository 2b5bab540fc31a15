package collective

import (
	"testing"
	"time"
)

// ShortenGrace changes how long closing waits for queued operations, for the communicators that t joins.
func ShortenGrace(t testing.TB, grace time.Duration) {
	usual := closeGrace
	closeGrace = grace
	t.Cleanup(func() { closeGrace = usual })
}
