package torture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
)

// operation is an entry of the table.
type operation struct {
	name   string
	traits trait
	setUp  func(*rig) trial
}

type trait uint8

const (
	// once is an operation that cannot be repeated on one set-up.
	once trait = 1 << iota
	// slow is one that stalls a real GPU, or takes megabytes however small its data.
	slow
	// twoGPUs is one that needs the rig's peer.
	twoGPUs
	// hopper is one that needs compute capability 9.0.
	hopper
	// library is one that calls cuBLAS or NCCL, past the table that counts what a soak holds.
	library
	// exclusive is one that a GPU allows only one of at a time, so that a soak cannot mix it.
	exclusive
	// panics is one whose kernel panics. If its wait fails, closing the device reports that.
	panics
)

func (o operation) is(t trait) bool { return o.traits&t != 0 }

var operations = slices.Concat(driverOperations, allocOperations(), asyncOperations(), tileOperations(),
	kernelOperations, libraryOperations, profileOperations)

// trial is an operation that is ready to go.
type trial struct {
	run func(context.Context) error
	// check, if set, follows a run that has succeeded. Its error matches errWrong if
	// the result is, and otherwise says why the result could not be read.
	check func() error
}

func (t trial) verify() error {
	if t.check == nil {
		return nil
	}
	return t.check()
}

var errWrong = errors.New("wrong result")

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...))
}

// compared counts the bytes that same has been given.
var compared atomic.Int64

func same(got, want []float32) error {
	compared.Add(4 * int64(len(want)))
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return expect(false, "element %d of %d is %v, not %v", i, len(want), got[i], want[i])
		}
	}
	return expect(len(got) == len(want), "%d elements, not %d", len(got), len(want))
}

type buffer = alloc.Buffer[float32]

// side is the length of a row wherever the data is a matrix.
const side = 32

// bench is what rigs share.
type bench struct {
	dev, peer         *driver.Device
	scale, spinKernel *driver.Kernel
	dir               string // for files
}

// rig is the surroundings of one trial, and the owner of all that it makes.
type rig struct {
	bench
	s       *driver.Stream // the operation's
	witness *driver.Stream // reads results, even after s has been closed
	n       int            // elements of data: a multiple of side, and at least side²
	rand    *rand.Rand

	mu      sync.Mutex
	handles []handle
}

type handle struct {
	name string
	io.Closer
}

// setUpError is the panic of a set-up that has failed, on any goroutine.
type setUpError struct{ error }

func ensure(err error) {
	if err != nil {
		panic(setUpError{err})
	}
}

func must[T any](v T, err error) T {
	ensure(err)
	return v
}

// prepare sets up an operation. The caller tears the rig down even if that fails.
func (r *rig) prepare(o operation) (t trial, err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case setUpError:
			err = fmt.Errorf("set-up: %w", p.error)
		default:
			panic(p)
		}
	}()
	r.s = own(r, "stream", must(r.dev.NewStream()))
	return o.setUp(r), nil
}

// own has the rig close h.
func own[H io.Closer](r *rig, name string, h H) H {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handles = append(r.handles, handle{name, h})
	return h
}

// creating is the run of an operation that makes a handle, which it stores at h.
func creating[H io.Closer](r *rig, h *H, create func(context.Context) (H, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		made, err := create(ctx)
		if err == nil {
			*h = own(r, "result", made)
		}
		return err
	}
}

// tearDown closes every handle, newest first, without waiting for queued work.
func (r *rig) tearDown() error {
	var errs []error
	for _, h := range slices.Backward(r.handles) {
		// A pipeline says so if it drops work, as it may after a cancelled wait.
		if err := h.Close(); err != nil && (h.name != "pipeline" || !errors.Is(err, driver.ErrClosed)) {
			errs = append(errs, fmt.Errorf("%s: %w", h.name, err))
		}
	}
	r.handles = nil
	return errors.Join(errs...)
}

// complete takes an operation from set-up to tear-down, undisturbed.
func (r *rig) complete(o operation) error {
	t, err := r.prepare(o)
	if err == nil {
		err = t.run(background)
	}
	if err == nil {
		err = t.verify()
	}
	return errors.Join(err, r.tearDown())
}

var background = context.Background()

// data returns n whole numbers, none of them zero, that sum and double exactly.
func (r *rig) data() []float32 {
	x, start := make([]float32, r.n), r.rand.Uint32()
	for i := range x {
		x[i] = float32((start+uint32(i))*2654435761>>10 + 1)
	}
	return x
}

func doubled(x []float32) []float32 {
	y := make([]float32, len(x))
	for i := range x {
		y[i] = 2 * x[i]
	}
	return y
}

// zeros returns a buffer of n zeros.
func (r *rig) zeros(name string) buffer { return own(r, name, must(alloc.Make[float32](r.s, r.n))) }

// filled returns a buffer and the data that work on r.s finds in it. To put the
// data there takes no staging, so that an operation is the first to need any.
func (r *rig) filled(name string) (buffer, []float32) {
	x := r.data()
	return r.holding(name, x), x
}

func (r *rig) holding(name string, x []float32) buffer {
	b := own(r, name, must(alloc.Make[float32](r.s, len(x), alloc.Uninitialized())))
	ensure(async.Upload(background, r.s, b, x))
	return b
}

// double queues a kernel that doubles b.
func (r *rig) double(s *driver.Stream, b buffer) error {
	return s.Launch(r.scale, driver.Cover(b.Len(), 256), b, float32(2), int64(b.Len()))
}

// waitForQueued waits for the work on s, even if s has been closed.
func waitForQueued(s *driver.Stream) error { return bridge.CoreStream(s).Tail().Wait(background) }

// contains checks what b holds after the work on r.s.
func (r *rig) contains(b buffer, want []float32) error {
	if err := waitForQueued(r.s); err != nil {
		return err
	}
	got := make([]float32, b.Len())
	if err := async.Download(background, r.witness, got, b); err != nil {
		return err
	}
	return same(got, want)
}

// yields is the trial of an operation that leaves want in b.
func (r *rig) yields(b buffer, want []float32, run func(context.Context) error) trial {
	return trial{run, func() error { return r.contains(b, want) }}
}

// inTurn runs steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
