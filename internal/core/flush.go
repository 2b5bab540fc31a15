package core

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// Flush makes the work queued on s start, where the driver would hold it back
// until the stream is queried. Call it, within a [Work], after queueing something
// whose effect is awaited outside this package: a host function, or an event that
// another process waits for. Other code must not be capturing the stream.
func (s *Stream) Flush(t calls.Table, c cu.Context) error {
	if !t.BatchesWork() || s.Capturing() {
		return nil
	}
	_, err := t.StreamQuery(c, s.handle)
	return err
}
