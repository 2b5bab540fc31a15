package torture

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gate"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/staging"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/profile"
)

const (
	workers = 256
	// slowAtOnce bounds the operations that stall the GPU, and so also managed memory.
	slowAtOnce = 2
	// disturbingKernel is long enough for a queue to fill behind it.
	disturbingKernel = 20 * time.Millisecond
	ringSize         = 16 * staging.SlotSize
)

var thorough = os.Getenv("PURECUDA_SOAK") != ""

func TestSoak(t *testing.T) {
	if !testutil.InOwnProcess(t) {
		return
	}
	length := 500 * time.Millisecond
	if thorough {
		var err error
		length, err = time.ParseDuration(os.Getenv("PURECUDA_SOAK"))
		require.NoError(t, err)
	}
	base := gputest.Device(t)
	enableStalls(base)
	table, _ := gputest.Calls(base)
	counts := &tally{Table: table}
	dev := bridge.PublicDevice(must(core.Open(counts, 0)))
	defer dev.Close()
	info := must(dev.Info())
	s := newSoak(t, newBench(dev, t.TempDir()), info)

	require.NoError(t, pprof.StartCPUProfile(io.Discard))
	// The warm-up does everything once, for what the library and the driver make on first use.
	require.NoError(t, tile.Preload(dev))
	for _, o := range s.operations {
		require.NoError(t, s.rigs[0].complete(o), o.name)
	}
	for _, trigger := range triggers {
		s.disturb(trigger)
	}
	var crowd []*driver.Stream
	for range 2 * workers { // about as many as the workers make at once
		crowd = append(crowd, gputest.Stream(t, dev))
	}
	for _, stream := range crowd {
		require.NoError(t, stream.Close())
	}
	goroutines, before := goleak.IgnoreCurrent(), takeStock(t, dev, counts)

	compared.Store(0)
	var took time.Duration
	half := func(run func(end time.Time)) stock {
		percent, start := debug.SetGCPercent(1), time.Now()
		run(start.Add(length / 2))
		took += time.Since(start)
		debug.SetGCPercent(percent)
		goleak.VerifyNone(t, goroutines) // first, since it gives the library's idle goroutines time to end
		return takeStock(t, dev, counts)
	}
	halfway, after := half(s.run), half(s.runRecorded)
	pprof.StopCPUProfile()

	name := info.Name
	if dev.Simulated() {
		name = "a simulated GPU"
	}
	t.Logf("%v on %s, from %d goroutines with GOGC=1 (%d collections) and CPU profiling",
		took.Round(time.Millisecond), name, workers, after.collections-before.collections)
	t.Logf("%d operations of %d kinds completed and were checked, comparing %.1f MiB; %d more were cancelled; %d triggers fired",
		s.completed.Load(), s.kinds(), float64(compared.Load())/(1<<20), s.cancelled.Load(), s.disturbances.Load())
	t.Logf("before:  %+v", before)
	t.Logf("halfway: %+v", halfway)
	t.Logf("after:   %+v", after)

	assert.NoError(t, dev.Health())
	assert.Positive(t, s.completed.Load())
	assert.Positive(t, s.cancelled.Load())
	before.assertRestored(t, halfway)
	before.assertRestored(t, after)
	if length >= time.Minute { // by when every kind has had a turn, on a GPU that nothing else uses
		// The driver keeps memory of its own after a busy time, which must not go on growing.
		assert.Greater(t, after.freeMiB, halfway.freeMiB-256, "MiB free on the GPU")
		assert.Equal(t, len(s.operations), s.kinds())
	}
	require.NoError(t, dev.Close())
	assert.Zero(t, counts.read(), "held after the device has closed")
}

// stock is what the process holds while it has no work, and has trimmed its cache.
type stock struct {
	driver                holdings
	freeMiB               int64 // on the whole GPU
	descriptors           int
	goThreads, goroutines int
	threads, collections  int
	lastingThreads        int // of Go's, once the idle ones have been ended
}

func takeStock(t *testing.T, dev *driver.Device, counts *tally) stock {
	assert.NoError(t, bridge.CoreDevice(dev).Leaks())
	require.NoError(t, trimDefaultCache(dev))
	kept := bridge.CoreDevice(dev).KeptHandles()
	free, _, err := dev.MemoryInfo()
	require.NoError(t, err)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	s := stock{
		driver: counts.read(), freeMiB: free >> 20, descriptors: entries("fd"), threads: entries("task"),
		goroutines: runtime.NumGoroutine(), collections: int(memory.NumGC),
	}
	s.driver.Streams -= kept
	s.goThreads = goThreads()
	endIdleThreads()
	s.lastingThreads = goThreads()
	return s
}

// maxThreads is what the calls in the driver, the running goroutines, and the
// staging workers asleep in the kernel may take together.
func maxThreads() int { return gate.MaxCalls + gate.MaxStallingCalls + 4*runtime.GOMAXPROCS(0) + 32 }

func goThreads() int {
	n, _ := runtime.ThreadCreateProfile(nil)
	return n
}

// endIdleThreads ends the threads that Go started for calls that blocked, and would
// keep for ever. Each goes with a goroutine that is locked to it.
func endIdleThreads() {
	for range 2 * goThreads() {
		var ended sync.WaitGroup
		ended.Go(runtime.LockOSThread)
		ended.Wait()
	}
}

// assertRestored checks that all is as it was, but for what only grows while the device
// is open: the staging ring, and the events and the driver's pools kept for reuse. Each
// has a bound that does not depend on how long the work went on.
func (before stock) assertRestored(t *testing.T, after stock) {
	outsideRing := before.driver.Pinned % staging.SlotSize // the records of kernels' panics
	assert.Equal(t, outsideRing, after.driver.Pinned%staging.SlotSize, "pinned memory outside the ring")
	assert.LessOrEqual(t, after.driver.Pinned-outsideRing, ringSize, "pinned memory")
	assert.LessOrEqual(t, after.driver.Events, 32*workers, "events")
	assert.LessOrEqual(t, after.driver.Pools, workers, "the driver's pools")
	assert.LessOrEqual(t, after.goThreads, maxThreads(), "threads of Go's")
	spare := 4 + runtime.GOMAXPROCS(0) // that the scheduler starts meanwhile
	assert.LessOrEqual(t, after.lastingThreads, before.lastingThreads+spare, "threads of Go's that are not idle")
	assert.LessOrEqual(t, after.threads-after.goThreads, before.threads-before.goThreads, "threads that are not Go's")
	assert.Equal(t, before.descriptors, after.descriptors, "descriptors")

	after.driver.Pinned, after.driver.Events, after.driver.Pools = before.driver.Pinned, before.driver.Events, before.driver.Pools
	assert.Equal(t, before.driver, after.driver)
}

// soak is workers that take operations at random.
type soak struct {
	t          *testing.T
	operations []operation
	rigs       []*rig
	disturber  *rig
	slow       chan struct{}

	completed, cancelled, disturbances atomic.Int64
	seen                               []atomic.Bool // by operation
}

func newSoak(t *testing.T, b bench, info driver.Info) *soak {
	s := &soak{t: t, slow: make(chan struct{}, slowAtOnce), disturber: b.newRig(workers)}
	s.operations = slices.DeleteFunc(slices.Clone(operations), func(o operation) bool {
		return o.is(twoGPUs|library|exclusive) || o.is(hopper) && !info.Capability.AtLeast(9, 0)
	})
	s.seen = make([]atomic.Bool, len(s.operations))
	for i := range uint64(workers) {
		s.rigs = append(s.rigs, b.newRig(i))
	}
	return s
}

func (s *soak) kinds() (n int) {
	for i := range s.seen {
		if s.seen[i].Load() {
			n++
		}
	}
	return n
}

// run has each worker do at least one operation, and go on until the end.
func (s *soak) run(end time.Time) {
	var all sync.WaitGroup
	for _, r := range s.rigs {
		all.Go(func() {
			for done := 0; done == 0 || time.Now().Before(end) && !s.t.Failed(); {
				if s.step(r) {
					done++
				}
			}
		})
	}
	all.Go(func() {
		for time.Now().Before(end) && !s.t.Failed() {
			s.disturb(triggers[s.disturbances.Add(1)%int64(len(triggers))])
			time.Sleep(min(time.Until(end), 5*disturbingKernel))
		}
	})
	all.Wait()
}

// runRecorded is run while a profiler records the GPU's work and memory.
func (s *soak) runRecorded(end time.Time) {
	p := must(profile.New(s.disturber.dev))
	recording := must(p.Record())
	s.run(end)
	assert.NoError(s.t, errors.Join(recording.Stop(background), recording.WriteTime(io.Discard), p.WriteMemory(io.Discard), p.Close()))
}

// disturb fires a trigger beside a kernel, which stalls the workers.
func (s *soak) disturb(trigger trigger) {
	r := s.disturber
	trial, err := r.prepare(operation{setUp: func(r *rig) trial {
		fire := trigger.setUp(r)
		ensure(r.spin(disturbingKernel))
		return trial{run: func(context.Context) error { return fire() }}
	}})
	if err == nil {
		err = trial.run(background)
	}
	assert.NoError(s.t, errors.Join(err, r.tearDown()), trigger.name)
}

// step picks an operation, and reports whether it could have a turn.
func (s *soak) step(r *rig) bool {
	i := r.rand.IntN(len(s.operations))
	o := s.operations[i]
	if o.is(slow) {
		select {
		case s.slow <- struct{}{}:
			defer func() { <-s.slow }()
		default:
			return false
		}
	}
	// Mostly up to 64 KiB, where transfers begin to be staged, and seldom several slots.
	most := 16 * few
	switch chance := r.rand.IntN(1024); {
	case chance == 0:
		most = 3 * staging.SlotSize / 4
	case chance < 64:
		most = 256 * few
	}
	r.n = few + r.rand.IntN(most/side)*side

	ctx, cancel := context.WithCancel(background)
	defer cancel()
	trial, err := r.prepare(o)
	if err == nil {
		if r.rand.IntN(3) == 0 {
			// From at once to 32 ms, evenly by order of magnitude.
			defer time.AfterFunc(time.Microsecond<<r.rand.IntN(16), cancel).Stop()
		}
		err = trial.run(ctx)
	}
	switch {
	case err == nil:
		err = trial.verify()
		s.completed.Add(1)
		s.seen[i].Store(true)
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		s.cancelled.Add(1)
		err = r.works(r.s)
	}
	assert.NoError(s.t, errors.Join(err, r.tearDown()), "%s, of %d elements", o.name, r.n)
	return true
}
