package torture

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/sim"
)

func newBench(dev *driver.Device, dir string) bench {
	module := must(dev.LoadModule(gputest.PTX))
	return bench{dev: dev, scale: must(module.Kernel("scale")), spinKernel: must(module.Kernel("spin")), dir: dir}
}

func (b bench) newRig(seed uint64) *rig {
	return &rig{bench: b, witness: must(b.dev.NewStream()), n: 2 * few, rand: rand.New(rand.NewPCG(seed, 0))}
}

// world is a rig on a simulator of its own, where nothing has been loaded or pinned yet.
type world struct {
	*rig
	sim    *sim.Sim
	traits trait
}

// newWorld returns a world that is quick to make, for a trial or two.
func newWorld(o operation, dir string) world { return makeWorld(o, dir, thrifty) }

// makeWorld returns a world whose memory, unless it is sparse, the race detector watches.
func makeWorld(o operation, dir string, sparse bool) world {
	config := sim.Config{Sparse: sparse}
	if o.is(twoGPUs) {
		config.Devices = 2
	}
	simulator := must(sim.New(config))
	b := newBench(bridge.PublicDevice(must(core.Open(simulator, 0))), dir)
	if o.is(twoGPUs) {
		b.peer = bridge.PublicDevice(must(core.Open(simulator, 1)))
	}
	return world{b.newRig(1), simulator, o.traits}
}

// closeDevice closes the first device, and passes over a panic that the operation was meant to cause.
func (w world) closeDevice() error {
	err := w.dev.Close()
	if err == nil || w.traits&panics == 0 {
		return err
	}
	for line := range strings.Lines(err.Error()) { // one for each error
		if !strings.Contains(line, "no wait reported this panic") {
			return err
		}
	}
	return nil
}

// end closes the devices, and returns what went wrong and what the driver still holds.
func (w world) end() (left sim.Objects, err error) {
	errs := []error{w.closeDevice()}
	if w.peer != nil {
		errs = append(errs, w.peer.Close())
	}
	return w.sim.Live(), errors.Join(append(errs, w.sim.Violations()...)...)
}

// point is the nth call of a driver function in an operation.
type point struct {
	function string
	nth      int
}

func (p point) String() string { return fmt.Sprintf("call %d of %s", p.nth, p.function) }

// watch has fn called before each driver call, until stop is.
func (w world) watch(fn func(point)) (stop func()) {
	var mu sync.Mutex
	counts := map[string]int{}
	w.sim.Intercept(func(function string) {
		mu.Lock()
		counts[function]++
		p := point{function, counts[function]}
		mu.Unlock()
		fn(p)
	})
	return func() { w.sim.Intercept(nil) }
}

// survey does an operation undisturbed, and returns the names of its handles and
// its driver calls: of each function the first few, as loops repeat themselves, and the last.
func (w world) survey(t *testing.T, o operation, first int) (handles []string, points []point) {
	trial, err := w.prepare(o)
	require.NoError(t, err)
	for _, h := range w.handles {
		handles = append(handles, h.name)
	}
	var mu sync.Mutex
	var all []point
	last := map[string]int{}
	stop := w.watch(func(p point) {
		mu.Lock()
		defer mu.Unlock()
		all, last[p.function] = append(all, p), max(last[p.function], p.nth)
	})
	require.NoError(t, trial.run(background))
	stop()
	require.NoError(t, trial.verify())
	require.NoError(t, w.tearDown())

	mu.Lock()
	defer mu.Unlock()
	for _, p := range all {
		// How often a wait asks is a matter of timing.
		if p.nth <= first || p.nth == last[p.function] && p.function != "cuEventQuery" {
			points = append(points, p)
		}
	}
	return handles, points
}

// thrifty is set under the race detector, which makes a new simulator dear.
var thrifty = func() bool {
	build, ok := debug.ReadBuildInfo()
	return !thorough && ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

// afford returns the points, or if need be one in n of them. Which ones differs
// from one operation to the next.
func afford(o operation, points []point, n int) (some []point) {
	if !thrifty {
		return points
	}
	for i := len(o.name) % n; i < len(points); i += n {
		some = append(some, points[i])
	}
	return some
}

// within runs fn on a goroutine of its own, and ends the test if that hangs.
func within(t *testing.T, what any, fn func() error) error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	select {
	case err := <-result:
		return err
	case <-time.After(time.Minute):
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		require.FailNow(t, "it hangs", "%v\n%s", what, &stacks)
		return nil
	}
}

// forEachOperation runs a subtest for each, and checks that between
// them they leave no goroutine or descriptor behind.
func forEachOperation(t *testing.T, test func(*testing.T, operation, string)) {
	dir := t.TempDir()
	time.Sleep(time.Microsecond) // the runtime opens its poller's descriptors for the first timer
	goroutines, descriptors := goleak.IgnoreCurrent(), entries("fd")

	// Each new simulator takes megabytes. With this, Go keeps them for the next.
	if !thrifty {
		defer runtime.KeepAlive(make([]byte, 64<<20))
	}

	// They sleep much of the time, so more run at once than t.Parallel would allow.
	var all sync.WaitGroup
	turns := make(chan struct{}, 8)
	for _, o := range operations {
		turns <- struct{}{}
		all.Go(func() {
			t.Run(o.name, func(t *testing.T) { test(t, o, dir) })
			<-turns
		})
	}
	all.Wait()
	goleak.VerifyNone(t, goroutines)
	assert.LessOrEqual(t, entries("fd"), descriptors, "descriptors")
}
