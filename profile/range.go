package profile

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/callsite"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/nvtx"
)

// Range is a named part of a program. Its zero value is one that nothing is watching.
type Range struct{ watched *namedRange }

// Begin starts a range, which the caller ends:
//
//	defer profile.Begin(s, "attention").End()
//
// A recording shows it twice: on the calling goroutine's track, for as long as it is open,
// and on the track of s, over the work that is queued there meanwhile. That work has the
// name as its label "range" in the time profile. A stream that is being captured has no
// track, and a replay of the graph does not repeat the range.
//
// Nsight gets the range through NVTX, whether or not there is a [Profiler]. With neither a
// recording nor Nsight, Begin and End take a few nanoseconds and allocate nothing.
func Begin(s *driver.Stream, name string) Range {
	stream, tool := bridge.CoreStream(s), nvtx.Attached()
	var r *Recording
	if stream.Valid() {
		if o, ok := stream.Device().Observer().(*observer); ok {
			r = o.recording.Load()
		}
	}
	if r == nil && tool == nil {
		return Range{}
	}
	n := &namedRange{name: name, tool: tool}
	if tool != nil {
		n.toolID = tool.Start(name)
	}
	if r != nil {
		r.beginRange(n, stream)
	}
	return Range{n}
}

// End ends the range. Any goroutine may call it, and calling it again does nothing.
func (r Range) End() {
	if n := r.watched; n != nil && !n.ended.Swap(true) {
		n.notifyEnd()
	}
}

type namedRange struct {
	name  string
	ended atomic.Bool

	tool   *nvtx.Tool
	toolID uint64

	recording  *Recording // nil unless it is in one
	track      *track
	goroutine  uint64
	start, end time.Duration // in the host's time; end is 0 while it is open
}

func (r *Recording) beginRange(n *namedRange, s *core.Stream) {
	n.goroutine = callsite.Goroutine()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return
	}
	if reason, full := r.isFull(); full {
		r.dropped[reason]++
		return
	}
	if !s.Capturing() {
		n.track = r.trackLocked(s)
		n.track.ranges = append(slices.Clip(n.track.ranges), n)
	}
	n.recording, n.start = r, r.clock.now()
	r.ranges, r.size = append(r.ranges, n), r.size+1
}

func (n *namedRange) notifyEnd() {
	if n.tool != nil {
		n.tool.End(n.toolID)
	}
	r := n.recording
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return
	}
	n.end = r.clock.now()
	if n.track != nil {
		n.track.ranges = slices.DeleteFunc(slices.Clone(n.track.ranges), func(open *namedRange) bool { return open == n })
	}
}
