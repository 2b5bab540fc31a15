package core

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

const (
	// spinFor is how long a waiter polls by itself before it sleeps. It is about what
	// going to sleep and being woken costs.
	spinFor = 80 * time.Microsecond

	// shortSpin replaces it on a stream whose recent waits were all long. It is still
	// enough for a small copy or kernel.
	shortSpin = 15 * time.Microsecond
)

// Cores returns how many goroutines can run at once. GOMAXPROCS may have been set
// higher than the number of processors that the process may use.
func Cores() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// spinners counts the goroutines that are polling by themselves.
var spinners atomic.Int32

// probe is something whose progress the driver can be asked for: a stream or an
// event. The poller asks once a round for all the waiters of equal probes.
type probe interface {
	poll() (progress uint64, err error)
}

// await waits until a probe's progress reaches target. It learns from the probe's
// history when to expect that, and adds to it.
func (d *Device) await(ctx context.Context, p probe, target uint64, history *waitHistory) error {
	if ctx == nil {
		return errNilContext
	}
	start, limit := time.Now(), spinFor
	if history.alwaysLong() {
		limit = shortSpin
	}
	if ok, err := spin(ctx, p, target, start, limit); ok || err != nil {
		history.noteSpin()
		return err
	}
	ok, err := d.followForecast(ctx, p, target, start, history.forecast(start))
	if !ok && err == nil {
		err = d.primary.sleepUntil(ctx, p, target)
	}
	if err == nil {
		history.noteSleep(time.Since(start))
	}
	return err
}

var errNilContext = cudaerr.Invalid("the context.Context is nil")

// ContextErr is ctx.Err, and an error too if ctx is nil.
func ContextErr(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	return ctx.Err()
}

func spin(ctx context.Context, p probe, target uint64, start time.Time, limit time.Duration) (bool, error) {
	n := spinners.Add(1)
	defer spinners.Add(-1)
	if n > 1 && int(n) > Cores()/4 {
		return false, ctx.Err()
	}
	for {
		if progress, err := p.poll(); err != nil || progress >= target {
			return err == nil, err
		}
		if err := ctx.Err(); err != nil || time.Since(start) > limit {
			return false, err
		}
	}
}

// AwaitEvent waits for the latest recording of an event, which is the object o.
func AwaitEvent(ctx context.Context, o *Object, event cu.Event) error {
	if err := o.dev.await(ctx, eventProbe{o, event}, 1, new(waitHistory)); err != nil {
		return err
	}
	if p := o.dev.primary; p.printf.needed() {
		p.flushPrintf(p.printf.event())
	}
	return o.dev.Health()
}

type eventProbe struct {
	object *Object
	event  cu.Event
}

func (e eventProbe) poll() (uint64, error) {
	if err := e.object.hold(whileHeld); err != nil {
		return 0, err
	}
	defer e.object.DropContext(NoWait) // the poller must not block
	// A closing device has already waited for its own streams. If the event is still not
	// done, it is on somebody else's, and the wait must end so that Close can return.
	closing := e.object.list.isDeviceClosing()
	t, c := e.object.dev.Calls()
	if done, err := t.EventQuery(c, e.event); !done {
		if err == nil && closing {
			err = cudaerr.Closed("device")
		}
		return 0, e.object.dev.Wrap("wait", err)
	}
	return 1, nil
}
