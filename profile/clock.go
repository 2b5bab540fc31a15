package profile

import (
	"cmp"
	"slices"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// clock relates the host's time to the GPU's, which drifts from it by microseconds a
// second. Every few milliseconds it records an event on an idle stream, and compares
// when the host queued that with when the GPU passed it. The difference includes the
// delay with which an idle stream starts any work, which is what a recording needs.
type clock struct {
	start  time.Time // the host's time 0
	stream *core.Stream

	readings []reading // guarded by the recording's lock

	// The rest is the collector's.
	spare    cu.Event      // for the next reading, or 0
	latest   cu.Event      // the last that the GPU has passed, or 0
	latestAt time.Duration // its GPU time; the first event is at 0
	pending  cu.Event      // queued since then, or 0
	queuedAt time.Duration // the host's time of that
}

type reading struct{ host, offset time.Duration }

func (k *clock) now() time.Duration { return time.Since(k.start) }

// beginReading queues the spare event.
func (k *clock) beginReading() error {
	e := k.spare
	return k.stream.Enqueue(recordOp, func(t calls.Table, c cu.Context, h cu.Stream) error {
		// If the goroutine is held up after the call, the reading must come out as too
		// large an offset, and so be passed over, rather than as too small a one.
		const usualCall = 5 * time.Microsecond
		before := k.now()
		if err := t.EventRecord(c, e, h); err != nil {
			return err
		}
		k.spare, k.pending, k.queuedAt = 0, e, min(k.now(), before+usualCall)
		_, err := t.EventQuery(c, e) // some drivers hold work back until they are asked
		return err
	})
}

// endReading returns the reading that is pending, if the GPU has passed its event.
func (k *clock) endReading(t calls.Table, c cu.Context) (_ *reading, err error) {
	if k.pending == 0 {
		return nil, nil
	}
	if done, err := t.EventQuery(c, k.pending); !done {
		return nil, err
	}
	if k.latest != 0 {
		if k.latestAt, err = k.gpuTime(t, c, k.pending); err != nil {
			return nil, err
		}
	}
	k.spare, k.latest, k.pending = k.latest, k.pending, 0
	return &reading{k.queuedAt, k.latestAt - k.queuedAt}, nil
}

// gpuTime returns when the GPU passed an event. The driver answers with a float32, which
// is precise because the latest reading is recent.
func (k *clock) gpuTime(t calls.Table, c cu.Context, e cu.Event) (time.Duration, error) {
	ms, err := t.EventElapsedTime(c, k.latest, e)
	return k.latestAt + time.Duration(float64(ms)*float64(time.Millisecond)), err
}

// toGPU returns the GPU's time at which work starts that is queued on an idle stream at
// a time of the host. Other streams' work can delay a reading, so it takes the least of
// those nearby.
func (k *clock) toGPU(host time.Duration) time.Duration {
	const nearby = 8
	if len(k.readings) == 0 {
		return host
	}
	i, _ := slices.BinarySearchFunc(k.readings, host, func(r reading, host time.Duration) int { return cmp.Compare(r.host, host) })
	window := k.readings[max(i-nearby, 0):min(i+nearby, len(k.readings))]
	return host + slices.MinFunc(window, func(a, b reading) int { return cmp.Compare(a.offset, b.offset) }).offset
}
