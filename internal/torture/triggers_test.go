package torture

import (
	"errors"
	"math"
	"sync"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

// trigger is something that one goroutine does beside a long kernel, and that can
// block other goroutines inside the driver.
type trigger struct {
	name string
	// sameStream says that the others use the kernel's stream, and not idle ones.
	sameStream bool
	// setUp is called before the kernel is queued on r.s, and fire after.
	setUp func(r *rig) (fire func() error)
}

const dedicatedSize = 4 << 20 // large enough that the driver really frees it

func closing(kind alloc.Kind) func(*rig) func() error {
	return func(r *rig) func() error { return must(alloc.New[byte](r.dev, kind, dedicatedSize)).Close }
}

// stackPTX has a kernel that needs far more stack than the driver starts with.
const stackPTX = `.version 7.0
.target sm_52
.address_size 64
.visible .entry deep(.param .u64 index)
{
	.local .align 8 .b8 stack[4096];
	.reg .u64 %at, %value;
	.reg .pred %never;
	ld.param.u64 %value, [index];
	mov.u64 %at, stack;
	add.u64 %at, %at, %value;
	st.local.u64 [%at], %value;
	ld.local.u64 %value, [stack];
	setp.eq.u64 %never, %value, 1;
	@%never trap;
	ret;
}`

// deepLaunch loads the kernel of stackPTX, and returns a function that launches it.
func (r *rig) deepLaunch() func(*driver.Stream) error {
	deep := must(own(r, "module", must(r.dev.LoadModule([]byte(stackPTX)))).Kernel("deep"))
	return func(s *driver.Stream) error { return s.Launch(deep, driver.Cover(1, 1), uint64(0)) }
}

// fillQueues launches more on each stream than its queue holds.
func (r *rig) fillQueues(streams ...*driver.Stream) func() error {
	b := r.zeros("filler")
	ensure(r.s.Wait(background))
	return func() error {
		errs := make([]error, len(streams))
		var all sync.WaitGroup
		for i, s := range streams {
			all.Go(func() {
				if s != r.s {
					errs[i] = async.After(background, s, must(async.Checkpoint(r.s)))
				}
				for n := 0; n < sim.QueueLength+64 && errs[i] == nil; n++ {
					errs[i] = r.double(s, b.Slice(i, i+1))
				}
			})
		}
		all.Wait()
		return errors.Join(errs...)
	}
}

const firstBatch = "the first UploadBatch"

func uploadingBatch(r *rig) func() error {
	s, b, x := own(r, "stream", must(r.dev.NewStream())), r.zeros("batch"), r.data()
	return func() error { return async.UploadBatch(background, s, parts(b.Len(), b.Slice), rowsOf(x)) }
}

var triggers = []trigger{
	{name: "closing device memory", setUp: closing(alloc.DeviceMemory)},
	{name: "closing pinned memory", setUp: closing(alloc.PinnedMemory)},
	{name: "closing managed memory", setUp: closing(alloc.ManagedMemory)},
	{name: "a refused Make", setUp: func(r *rig) func() error {
		s, info := own(r, "stream", must(r.dev.NewStream())), must(r.dev.Info())
		ensure(must(alloc.Make[byte](s, dedicatedSize)).Close()) // leaves the cache something to trim
		return func() error {
			type page [4096]byte
			pages := min(info.Memory/4096+1, math.MaxInt/4096)
			err := testutil.ErrOf(alloc.Make[page](s, int(pages), alloc.Uninitialized()))
			return expect(errors.Is(err, driver.ErrOutOfMemory), "Make gave %v", err)
		}
	}},
	{name: firstBatch, setUp: uploadingBatch},
	{name: "LoadModule", setUp: func(r *rig) func() error {
		return func() error {
			module, err := r.dev.LoadModule(gputest.PTX)
			if err == nil {
				err = module.Close()
			}
			return err
		}
	}},
	{name: "the first launch with a large stack", setUp: func(r *rig) func() error {
		s, launch := own(r, "stream", must(r.dev.NewStream())), r.deepLaunch()
		return func() error { return launch(s) }
	}},
	{name: "the first graph with a large stack", setUp: func(r *rig) func() error {
		s, launch := own(r, "stream", must(r.dev.NewStream())), r.deepLaunch()
		return func() error {
			graph, err := r.dev.Capture(launch)
			if err != nil {
				return err
			}
			return errors.Join(s.LaunchGraph(graph), graph.Close())
		}
	}},
	{name: "closing a second Device", setUp: func(r *rig) func() error {
		first := bridge.CoreDevice(r.dev)
		second := bridge.PublicDevice(must(core.Open(first.Driver(), first.Ordinal())))
		must(second.LoadModule(gputest.PTX))
		must(alloc.New[byte](second, alloc.PinnedMemory, dedicatedSize))
		s := must(second.NewStream())
		must(alloc.Make[byte](s, dedicatedSize))
		ensure(s.Wait(background))
		return second.Close
	}},
	{name: "a full queue", sameStream: true, setUp: func(r *rig) func() error { return r.fillQueues(r.s) }},
	{name: "a queue that is all but full", sameStream: true, setUp: func(r *rig) func() error {
		b := r.zeros("filler")
		return func() (err error) {
			for n := 0; n < sim.QueueLength-16 && err == nil; n++ {
				err = r.double(r.s, b.Slice(0, 1))
			}
			return err
		}
	}},
	{name: "another stream's full queue", setUp: func(r *rig) func() error { return r.fillQueues(r.s) }},
	{name: "more full queues than the GPU has", setUp: func(r *rig) func() error {
		streams := make([]*driver.Stream, 12)
		for i := range streams {
			streams[i] = own(r, "stream", must(r.dev.NewStream()))
		}
		return r.fillQueues(streams...)
	}},
}

// spin queues a kernel that takes the given time.
func (r *rig) spin(d time.Duration) error { return r.s.Launch(r.spinKernel, driver.Cover(1, 1), d) }

// enableStalls makes a simulator block as a GPU does, and returns it. For a GPU it
// returns nil.
func enableStalls(dev *driver.Device) *sim.Sim {
	simulator, ok := bridge.CoreDevice(dev).Driver().(*sim.Sim)
	if ok {
		simulator.EnableStalls()
	}
	return simulator
}
