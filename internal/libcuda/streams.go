package libcuda

import (
	"fmt"
	"math"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

func (*table) StreamCreate(c cu.Context, priority int) (cu.Stream, error) {
	var s cu.Stream
	// The driver clamps a priority to its range, too.
	r := cuStreamCreateWithPriority(c, &s, cu.StreamNonBlocking, int32(min(max(priority, math.MinInt32), math.MaxInt32)))
	return s, r.Err()
}

func (*table) StreamDestroy(c cu.Context, s cu.Stream) error {
	return cuStreamDestroy_v2(c, s).Err()
}

func (*table) StreamGetCtx(c cu.Context, s cu.Stream) (cu.Context, error) {
	var owner cu.Context
	r := cuStreamGetCtx(c, s, &owner)
	return owner, r.Err()
}

func (*table) StreamGetPriority(c cu.Context, s cu.Stream) (int, error) {
	var priority int32
	r := cuStreamGetPriority(c, s, &priority)
	return int(priority), r.Err()
}

func (*table) StreamQuery(c cu.Context, s cu.Stream) (idle bool, err error) {
	return finished(cuStreamQuery(c, s))
}

func (*table) StreamSynchronize(c cu.Context, s cu.Stream) error {
	return cuStreamSynchronize(c, s).Err()
}

func (*table) StreamWaitEvent(c cu.Context, s cu.Stream, e cu.Event) error {
	return cuStreamWaitEvent(c, s, e, cu.EventWaitDefault).Err()
}

// hostFn is the one C callback behind every host function.
var hostFn struct {
	once    sync.Once
	pointer cu.HostFn
	err     error
}

func (*table) LaunchHostFunc(c cu.Context, s cu.Stream, f calls.HostFunc) error {
	hostFn.once.Do(func() {
		hostFn.pointer, hostFn.err = cu.NewHostFn(func(f uintptr) { calls.HostFunc(f).Run() })
	})
	if hostFn.err != nil {
		return fmt.Errorf("%w: %w", cu.ErrorOperatingSystem, hostFn.err)
	}
	return cuLaunchHostFunc(c, s, hostFn.pointer, uintptr(f)).Err()
}

func (*table) EventCreate(c cu.Context, flags calls.EventFlags) (cu.Event, error) {
	var e cu.Event
	r := cuEventCreate(c, &e, uint32(flags))
	return e, r.Err()
}

func (*table) EventDestroy(c cu.Context, e cu.Event) error {
	return cuEventDestroy_v2(c, e).Err()
}

func (*table) EventRecord(c cu.Context, e cu.Event, s cu.Stream) error {
	return cuEventRecord(c, e, s).Err()
}

func (*table) EventQuery(c cu.Context, e cu.Event) (done bool, err error) {
	return finished(cuEventQuery(c, e))
}

func (*table) EventSynchronize(c cu.Context, e cu.Event) error {
	return cuEventSynchronize(c, e).Err()
}

func (t *table) EventElapsedTime(c cu.Context, start, end cu.Event) (ms float32, err error) {
	elapsedTime := cuEventElapsedTime
	if t.elapsedTimeV2 {
		elapsedTime = cuEventElapsedTime_v2
	}
	r := elapsedTime(c, &ms, start, end)
	return ms, r.Err()
}
