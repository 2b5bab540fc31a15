package profile

import (
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// kind is what an operation does. Its zero value is for one that queues nothing to time.
type kind string

const (
	kernelKind  kind = "kernel"
	copyKind    kind = "copy"
	fillKind    kind = "fill"
	graphKind   kind = "graph"
	libraryKind kind = "library" // a product, a collective, or work queued within Stream.Do
	hostKind    kind = "host function"
	waitKind    kind = "wait"   // for another stream
	markerKind  kind = "marker" // shows when the work before it ended, which was not recorded
)

// operation is one piece of work on a stream.
type operation struct {
	name   string
	kind   kind
	bytes  int64
	stack  *stack
	ranges []*namedRange // those open on its stream, outermost first

	queued time.Duration // the host's time when the driver had it
	event  cu.Event      // recorded after it

	// These are in the GPU's time, and known once it has finished.
	start, end time.Duration
}

// observation follows an operation into its stream. It is also the table that the
// operation is queued through, and so sees what that does.
type observation struct {
	calls.Table
	operation
	recording *Recording
	stream    *core.Stream
	track     *track
}

// Before implements [core.Observation].
func (o *observation) Before(t calls.Table, c cu.Context, h cu.Stream) calls.Table {
	var needsMarker bool
	if o.track, o.ranges, needsMarker = o.recording.trackOf(o.stream); needsMarker {
		o.recording.add(t, c, h, o.track, &operation{kind: markerKind})
	}
	o.Table = t
	return o
}

// After implements [core.Observation].
func (o *observation) After(t calls.Table, c cu.Context, h cu.Stream) {
	if o.kind != "" {
		o.recording.add(t, c, h, o.track, &o.operation)
	}
}

// note notes a call to the driver. The first gives the operation its kind and its time.
func (o *observation) note(k kind, bytes int) {
	if o.kind == "" {
		o.kind, o.queued = k, o.recording.clock.now()
	}
	o.bytes += int64(bytes)
}

// A kernel or a graph cannot start much before its launch returns, however long that
// takes. A copy can, so it is noted before the call.

func (o *observation) LaunchKernel(c cu.Context, l *calls.Launch, s cu.Stream) error {
	err := o.Table.LaunchKernel(c, l, s)
	switch {
	case err != nil:
	case l.CopiedBytes > 0:
		o.note(copyKind, l.CopiedBytes)
	default:
		o.note(kernelKind, 0)
	}
	return err
}

func (o *observation) GraphLaunch(c cu.Context, g cu.GraphExec, s cu.Stream) error {
	err := o.Table.GraphLaunch(c, g, s)
	if err == nil {
		o.note(graphKind, 0)
	}
	return err
}

// NoteLibraryCall implements [calls.ObservedTable].
func (o *observation) NoteLibraryCall() calls.Table {
	o.note(libraryKind, 0)
	return o.Table
}

func (o *observation) LaunchHostFunc(c cu.Context, s cu.Stream, f calls.HostFunc) error {
	o.note(hostKind, 0)
	return o.Table.LaunchHostFunc(c, s, f)
}

func (o *observation) StreamWaitEvent(c cu.Context, s cu.Stream, e cu.Event) error {
	o.note(waitKind, 0)
	return o.Table.StreamWaitEvent(c, s, e)
}

func (o *observation) MemcpyAsync(c cu.Context, dst, src cu.DevicePtr, size int, s cu.Stream) error {
	o.note(copyKind, size)
	return o.Table.MemcpyAsync(c, dst, src, size, s)
}

func (o *observation) MemcpyHtoDAsync(c cu.Context, dst cu.DevicePtr, src []byte, s cu.Stream) error {
	o.note(copyKind, len(src))
	return o.Table.MemcpyHtoDAsync(c, dst, src, s)
}

func (o *observation) MemcpyDtoHAsync(c cu.Context, dst []byte, src cu.DevicePtr, s cu.Stream) error {
	o.note(copyKind, len(dst))
	return o.Table.MemcpyDtoHAsync(c, dst, src, s)
}

func (o *observation) Memcpy2DAsync(c cu.Context, dst cu.DevicePtr, dstPitch int, src cu.DevicePtr, srcPitch, width, height int, s cu.Stream) error {
	o.note(copyKind, width*height)
	return o.Table.Memcpy2DAsync(c, dst, dstPitch, src, srcPitch, width, height, s)
}

func (o *observation) MemcpyPeerAsync(c cu.Context, dst cu.DevicePtr, dstCtx cu.Context, src cu.DevicePtr, srcCtx cu.Context, size int, s cu.Stream) error {
	o.note(copyKind, size)
	return o.Table.MemcpyPeerAsync(c, dst, dstCtx, src, srcCtx, size, s)
}

func (o *observation) Memcpy3DPeerAsync(c cu.Context, dst, src calls.PeerRows, width, height int, s cu.Stream) error {
	o.note(copyKind, width*height)
	return o.Table.Memcpy3DPeerAsync(c, dst, src, width, height, s)
}

func (o *observation) MemPrefetchAsync(c cu.Context, p cu.DevicePtr, size int, to calls.Location, s cu.Stream) error {
	o.note(copyKind, size)
	return o.Table.MemPrefetchAsync(c, p, size, to, s)
}

func (o *observation) MemsetAsync(c cu.Context, dst cu.DevicePtr, value uint32, width, count int, s cu.Stream) error {
	o.note(fillKind, width*count)
	return o.Table.MemsetAsync(c, dst, value, width, count, s)
}

func (o *observation) MemsetD2D32Async(c cu.Context, dst cu.DevicePtr, pitch int, value uint32, count, height int, s cu.Stream) error {
	o.note(fillKind, 4*count*height)
	return o.Table.MemsetD2D32Async(c, dst, pitch, value, count, height, s)
}
