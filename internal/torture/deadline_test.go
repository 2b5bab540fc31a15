package torture

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gate"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

type call = func(context.Context) error

// timedCall is a call that takes a context. It can be repeated, and uses r.s.
type timedCall struct {
	name  string
	setUp func(r *rig) call
}

func uploadOf(size int) func(*rig) call {
	return func(r *rig) call {
		b, x := own(r, "buffer", must(alloc.Make[byte](r.s, size))), make([]byte, size)
		return func(ctx context.Context) error { return async.Upload(ctx, r.s, b, x) }
	}
}

func mapOf(r *rig, x []float32) call {
	return func(ctx context.Context) error {
		return async.Map(ctx, r.s, nil, x, func(c async.Chunk[float32, float32]) error { return r.double(r.s, c.In) })
	}
}

// closeIfMade is the error of a call that makes something, which it closes.
func closeIfMade[T interface{ Close() error }](made T, err error) error {
	if err != nil {
		return err
	}
	return made.Close()
}

var timedCalls = []timedCall{
	{"Stream.Wait", func(r *rig) call {
		ensure(r.double(r.s, r.zeros("buffer"))) // work that has no checkpoint yet
		return r.s.Wait
	}},
	{"Event.Wait", func(r *rig) call {
		e := own(r, "event", must(r.dev.NewEvent()))
		ensure(r.s.Record(e))
		return e.Wait
	}},
	{"Completion.Wait", func(r *rig) call {
		ensure(r.double(r.s, r.zeros("buffer")))
		return func(ctx context.Context) error { return must(async.Checkpoint(r.s)).Wait(ctx) }
	}},
	{"Upload of 1 KiB", uploadOf(1 << 10)},
	{"Upload of 32 KiB", uploadOf(32 << 10)},
	{"Upload of 3 MiB", uploadOf(3 << 20)},
	{"Upload on a borrowed stream", func(r *rig) call {
		s := own(r, "stream", must(r.dev.NewStream()))
		borrowed, b, x := own(r, "borrowed", must(r.dev.BorrowStream(s.Raw()))), r.zeros("buffer"), r.data()
		return func(ctx context.Context) error { return async.Upload(ctx, async.Blocking(borrowed), b, x) }
	}},
	{"Download", func(r *rig) call {
		b, x := r.filled("buffer")
		return func(ctx context.Context) error {
			got := make([]float32, len(x))
			if err := async.Download(ctx, r.s, got, b); err != nil {
				return err
			}
			return same(got, x)
		}
	}},
	{"MakeContext", func(r *rig) call {
		return func(ctx context.Context) error { return closeIfMade(alloc.MakeContext[float32](ctx, r.s, r.n)) }
	}},
	{"MakeContext from a Budget", func(r *rig) call {
		from := alloc.From(r.budget())
		return func(ctx context.Context) error { return closeIfMade(alloc.MakeContext[float32](ctx, r.s, few, from)) }
	}},
	{"Copy", func(r *rig) call {
		dst, src := r.zeros("target"), r.zeros("source")
		return func(ctx context.Context) error { return async.Copy(ctx, r.s, dst, src) }
	}},
	{"Fill", func(r *rig) call {
		b := r.zeros("buffer")
		return func(ctx context.Context) error { return async.Fill(ctx, r.s, b, 1) }
	}},
	{"Upload2D", func(r *rig) call {
		b, x := r.zeros("buffer"), r.data()
		rect, _ := leftHalves(x)
		return func(ctx context.Context) error { return async.Upload2D(ctx, r.s, b, x, rect) }
	}},
	{"UploadBatch", func(r *rig) call {
		b, x := r.zeros("buffer"), r.data()
		return func(ctx context.Context) error {
			return async.UploadBatch(ctx, r.s, parts(b.Len(), b.Slice), rowsOf(x))
		}
	}},
	{"CopyBatch", func(r *rig) call {
		dst, src := r.zeros("target"), r.zeros("source")
		return func(ctx context.Context) error {
			return async.CopyBatch(ctx, r.s, parts(dst.Len(), dst.Slice), parts(src.Len(), src.Slice))
		}
	}},
	{"After", func(r *rig) call {
		s := own(r, "stream", must(r.dev.NewStream()))
		ensure(r.double(r.s, r.zeros("buffer")))
		return func(ctx context.Context) error { return async.After(ctx, s, must(async.Checkpoint(r.s))) }
	}},
	{"Pipeline.WaitAll", func(r *rig) call {
		p, dst, src := r.pipeline(), r.zeros("target"), r.zeros("source")
		return func(ctx context.Context) error {
			return inTurn(func() error { return async.Copy(background, p, dst, src) }, func() error { return p.WaitAll(ctx) })
		}
	}},
	{"Map", func(r *rig) call { return mapOf(r, r.data()) }},
	{"Map of pinned memory", func(r *rig) call {
		return mapOf(r, must(own(r, "pinned", must(alloc.New[float32](r.dev, alloc.PinnedMemory, r.n))).Host()))
	}},
	{"JaggedOf", func(r *rig) call {
		x := r.data()
		return func(ctx context.Context) error { return closeIfMade(async.JaggedOf(ctx, r.s, rowsOf(x))) }
	}},
	{"Cursor.ReadFrom", func(r *rig) call {
		b, x := r.zeros("buffer"), r.data()
		return func(ctx context.Context) error {
			c, err := async.NewCursor(ctx, r.s, b)
			if err != nil {
				return err
			}
			return testutil.ErrOf(c.ReadFrom(bytes.NewReader(plain.Bytes(x))))
		}
	}},
	{"LoadFile", func(r *rig) call {
		name := filepath.Join(r.dir, "timed")
		ensure(os.WriteFile(name, plain.Bytes(r.data()), 0o600))
		return func(ctx context.Context) error { return closeIfMade(async.LoadFile[float32](ctx, r.s, name)) }
	}},
	{"StreamSet.Acquire and Slot.Wait", func(r *rig) call {
		set, b := own(r, "set", must(async.NewStreamSet(r.dev, async.StreamConfig{Slots: 1}))), r.zeros("buffer")
		return func(ctx context.Context) error {
			slot, err := set.Acquire(ctx)
			if err != nil {
				return err
			}
			defer slot.Release()
			return inTurn(func() error { return async.Fill(ctx, must(slot.Stream("")), b, 1) }, func() error { return slot.Wait(ctx) })
		}
	}},
}

// scene is a trigger, and every timed call ready to be made beside it.
type scene struct {
	*rig  // the trigger's
	sim   *sim.Sim
	fire  func() error
	calls []call
}

func newScene(t testing.TB, trigger trigger) *scene {
	dev := gputest.Device(t)
	b := newBench(dev, t.TempDir())
	s := &scene{rig: b.newRig(0), sim: enableStalls(dev)}
	rigs := []*rig{s.rig}
	t.Cleanup(func() {
		for _, r := range rigs {
			assert.NoError(t, r.tearDown())
		}
	})
	s.s = must(dev.NewStream())
	ensure(s.spin(0))
	if trigger.name != firstBatch { // or the timed batches would add that trigger to every other
		ensure(uploadingBatch(s.rig)())
	}
	s.fire = trigger.setUp(s.rig)
	for i, c := range timedCalls {
		r := b.newRig(uint64(i))
		if r.s = s.s; !trigger.sameStream {
			r.s = must(dev.NewStream())
		}
		rigs, s.calls = append(rigs, r), append(s.calls, c.setUp(r))
	}
	return s
}

// startTrigger fires the trigger, and returns once it has blocked or finished.
func (s *scene) startTrigger(t testing.TB) (wait func()) {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		assert.NoError(t, s.fire())
	}()
	for blocked := false; !blocked; {
		select {
		case <-finished:
			blocked = true
		case <-time.After(30 * time.Millisecond): // which a GPU's trigger needs to get there
			if blocked = s.sim == nil; !blocked {
				now, _ := s.sim.Stalled()
				blocked = now > 0
			}
		}
	}
	return func() { <-finished }
}

// The stream stays stalled until every call has returned, so one that ignored its
// deadline would fail the test, however slow the machine.
func TestEveryCallKeepsItsDeadlineBesideEachTrigger(t *testing.T) {
	for _, trigger := range triggers {
		t.Run(trigger.name, func(t *testing.T) {
			s := newScene(t, trigger)
			callAll := func(newContext func() context.Context, allowed error) {
				var all sync.WaitGroup
				for i, call := range s.calls {
					all.Go(func() {
						if err := call(newContext()); !errors.Is(err, allowed) {
							assert.NoError(t, err, timedCalls[i].name)
						}
					})
				}
				all.Wait()
			}
			release := gputest.Stall(t, s.s)
			wait := s.startTrigger(t)
			for range 2 { // the second time, beside what the first has left behind
				callAll(func() context.Context { return gputest.Soon(t) }, context.DeadlineExceeded)
			}
			release()
			wait()
			callAll(t.Context, nil)
		})
	}
}

func TestWhatMustNotBlockDoesNot(t *testing.T) {
	for _, blocker := range []string{"a full queue", "LoadModule"} {
		t.Run(blocker, func(t *testing.T) {
			s := newScene(t, triggerNamed(blocker))
			set := own(s.rig, "set", must(async.NewStreamSet(s.dev, async.StreamConfig{Slots: 1})))
			slot := must(set.Acquire(t.Context()))
			exposed, p := must(s.dev.NewStream()), s.pipeline()
			exposed.Raw()
			if s.s = must(slot.Stream("")); blocker == "a full queue" {
				s.fire = s.fillQueues(s.s)
			}
			dst := s.zeros("target")
			src, x := s.filled("source")
			release := gputest.Stall(t, s.s)
			wait := s.startTrigger(t)

			done := must(async.Checkpoint(s.s))
			finished, err := done.Poll()
			assert.False(t, finished)
			assert.NoError(t, err)
			assert.NotNil(t, done.Done())
			assert.NoError(t, async.After(t.Context(), p, done))
			assert.NoError(t, async.Copy(t.Context(), p, dst, src))
			assert.NoError(t, testutil.ErrOf(p.Then(s.witness, func() error { return nil })))
			group := must(p.Commit())
			slot.Release()
			assert.NoError(t, exposed.Close())

			release()
			wait()
			require.NoError(t, group.Wait(t.Context()))
			assert.NoError(t, s.contains(dst, x))
			assert.NoError(t, testutil.ErrOf(set.Acquire(t.Context())))
		})
	}
}

// Whether another goroutine happens to stall the driver must not decide whether a
// copy is made.
func TestAPipelineDoesNotDropACopyThatAStallHasDelayed(t *testing.T) {
	s := newScene(t, triggerNamed("LoadModule"))
	p, dst := s.pipeline(), s.zeros("target")
	src, x := s.filled("source")
	require.NoError(t, s.s.Wait(t.Context()))
	release := gputest.Stall(t, s.s)
	wait := s.startTrigger(t)

	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, async.Copy(ctx, p, dst, src))
	cancel()
	group := must(p.Commit())
	assert.NoError(t, p.Close())
	assert.ErrorIs(t, p.WaitAll(gputest.Soon(t)), driver.ErrClosed)

	release()
	wait()
	require.NoError(t, group.Wait(t.Context()))
	assert.NoError(t, s.contains(dst, x))
}

func TestClosingAStreamDoesNotWaitForItsFullQueue(t *testing.T) {
	s := newScene(t, triggerNamed("a full queue"))
	fill := s.fire
	s.fire = func() error {
		err := fill()
		return expect(errors.Is(err, driver.ErrClosed), "the launch after the one that was blocked gave %v", err)
	}
	release := gputest.Stall(t, s.s)
	wait := s.startTrigger(t)
	assert.NoError(t, s.s.Close())
	release()
	wait()
}

func triggerNamed(name string) trigger {
	for _, t := range triggers {
		if t.name == name {
			return t
		}
	}
	panic("no trigger " + name)
}

func TestAStallHoldsFewThreadsHoweverManyGoroutinesCall(t *testing.T) {
	const goroutines = 1000
	s := newScene(t, triggerNamed("LoadModule"))
	if s.sim == nil {
		t.Skip("only the simulator can count the calls that are blocked in it")
	}
	streams := make([]*driver.Stream, goroutines/2)
	for i := range streams {
		streams[i] = must(s.dev.NewStream())
	}
	release := gputest.Stall(t, s.s)
	wait := s.startTrigger(t)
	var all, started sync.WaitGroup
	started.Add(goroutines)
	for i := range goroutines {
		all.Go(func() {
			started.Done()
			stream := streams[i/2]
			if i%2 == 0 {
				stream = must(s.dev.NewStream())
			}
			assert.NoError(t, stream.Launch(s.spinKernel, driver.Cover(1, 1), time.Duration(0)))
			assert.NoError(t, stream.Wait(t.Context()))
			assert.NoError(t, stream.Close())
		})
	}
	started.Wait()
	require.Eventually(t, func() bool { now, _ := s.sim.Stalled(); return now >= gate.MaxCalls }, 4*time.Second, 10*time.Millisecond)
	release()
	wait()
	all.Wait()
	_, peak := s.sim.Stalled()
	assert.LessOrEqual(t, peak, gate.MaxCalls+gate.MaxStallingCalls)
}
