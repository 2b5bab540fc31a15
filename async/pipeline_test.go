package async_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

var errBoom = errors.New("boom")

// tooLongToQueue is more words than a stalled stream is given room for.
const tooLongToQueue = 1 << 19

func commit(t require.TestingT, p *async.Pipeline) *async.Completion {
	done, err := p.Commit()
	require.NoError(t, err)
	return done
}

func requirePending(t *testing.T, c *async.Completion) {
	t.Helper()
	require.ErrorIs(t, c.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	done, err := c.Poll()
	require.NoError(t, err)
	require.False(t, done)
	select {
	case <-c.Done():
		t.Fatal("Done is closed too early")
	default:
	}
}

// Random copies in groups of random depth behave as if they were made one by one,
// and each slice can be read or overwritten the moment WaitGroup says so.
func TestPipelineGroups(t *testing.T) {
	r := newFixture(t)
	a, p := r.arena(alloc.DeviceMemory, 1500<<10), r.pipeline()
	rapid.Check(t, func(t *rapid.T) {
		depth := rapid.IntRange(0, 4).Draw(t, "depth")
		var pending [][]func()
		retire := func(keep int) {
			for ; len(pending) > keep; pending = pending[1:] {
				for _, fn := range pending[0] {
					fn()
				}
			}
		}
		for range rapid.IntRange(1, 8).Draw(t, "groups") {
			var group []func()
			for range rapid.IntRange(0, 3).Draw(t, "copies") {
				n := drawSize(t, "n", a.Len())
				at := drawSize(t, "at", a.Len()-n)
				part, want := a.Slice(at, at+n), a.want[at:at+n]
				switch rapid.IntRange(0, 2).Draw(t, "kind") {
				case 0:
					src := drawBytes(t, n)
					copy(want, src)
					require.NoError(t, async.Upload(r.ctx, p, part, src))
					group = append(group, func() { clear(src) })
				case 1:
					dst, then := make([]byte, n), slices.Clone(want)
					require.NoError(t, async.Download(r.ctx, p, dst, part))
					group = append(group, func() { requireSame(t, then, dst) })
				default:
					clear(want)
					require.NoError(t, async.Fill(r.ctx, p, part, 0))
				}
			}
			commit(t, p)
			pending = append(pending, group)
			require.NoError(t, p.WaitGroup(r.ctx, depth))
			retire(depth)
		}
		require.NoError(t, p.WaitAll(r.ctx))
		retire(0)
		a.verify(t, r)
	})
}

func TestWaitGroupLeavesTheNewestPending(t *testing.T) {
	r := newFixture(t)
	p, buf := r.pipeline(), ready[uint32](t, r.dev, alloc.DeviceMemory, 100)
	data, first, second := words(1, 100), make([]uint32, 100), make([]uint32, 100)
	require.NoError(t, p.WaitGroup(r.ctx, 0))
	require.NoError(t, async.Upload(r.ctx, p, buf, data))
	require.NoError(t, async.Download(r.ctx, p, first, buf))
	require.NoError(t, commit(t, p).Wait(r.ctx))

	release := r.stall(p)
	require.NoError(t, async.Download(r.ctx, p, second, buf))
	require.NoError(t, p.WaitGroup(r.ctx, 0), "what is not committed does not count")
	stalled, empty := commit(t, p), commit(t, p)
	require.NoError(t, p.WaitGroup(r.ctx, 2))
	require.NoError(t, p.WaitGroup(r.ctx, 99))
	assert.ErrorIs(t, p.WaitGroup(gputest.Soon(t), 1), context.DeadlineExceeded)
	assert.ErrorIs(t, p.WaitGroup(r.ctx, -1), driver.ErrInvalid)
	assert.ErrorIs(t, async.Upload(r.ctx, p, buf, data[1:]), driver.ErrInvalid)
	requirePending(t, stalled)
	requirePending(t, empty)

	release()
	<-stalled.Done()
	done, err := stalled.Poll()
	require.NoError(t, err, "neither an abandoned wait nor a bad argument stops the pipeline")
	assert.True(t, done)
	assert.Equal(t, data, first)
	assert.Equal(t, data, second)
}

func TestComputeWaitsForAGroupThatIsStillBeingStaged(t *testing.T) {
	r := newFixture(t)
	up, down := r.pipeline(), r.pipeline()
	in, out := ready[uint32](t, r.dev, alloc.DeviceMemory, tooLongToQueue), ready[uint32](t, r.dev, alloc.DeviceMemory, tooLongToQueue)
	src, dst := words(1, tooLongToQueue), make([]uint32, tooLongToQueue)
	require.NoError(t, r.affine(r.s, out, in))
	r.finish(t, r.s)

	// None of this waits, though nothing can run.
	release := r.stall(up)
	require.NoError(t, async.Upload(r.ctx, up, in, src))
	loaded := commit(t, up)
	computed, err := up.Then(r.s, func() error { return r.affine(r.s, out, in) })
	require.NoError(t, err)
	require.NoError(t, async.After(r.ctx, down, computed))
	require.NoError(t, async.Download(r.ctx, down, dst, out))
	stored := commit(t, down)

	requirePending(t, stored)
	assert.ErrorIs(t, async.After(gputest.Soon(t), r.s, loaded), context.DeadlineExceeded, "a stream cannot wait for it yet")
	release()
	require.NoError(t, stored.Wait(r.ctx))
	requireSame(t, affine(src), dst)
}

func TestStreamWaitsForAQueuedGroupWithoutTheHost(t *testing.T) {
	r := newFixture(t)
	p, pinned, buf := r.pipeline(), ready[uint32](t, r.dev, alloc.PinnedMemory, 100), ready[uint32](t, r.dev, alloc.DeviceMemory, 100)
	copy(hostOf(t, pinned), words(1, 100))
	require.NoError(t, r.affine(r.s, buf, buf))
	r.finish(t, r.s)

	release := r.stall(p)
	require.NoError(t, async.Copy(r.ctx, p, buf, pinned))
	require.NoError(t, async.After(r.ctx, r.s, commit(t, p)))
	require.NoError(t, r.affine(r.s, buf, buf))
	computed, err := async.Checkpoint(r.s)
	require.NoError(t, err)
	requirePending(t, computed)
	release()
	<-computed.Done()
	assert.Equal(t, affine(words(1, 100)), gputest.Download(t, r.s, buf))
}

// There are far more streams here than a GPU has hardware queues, or the ring slots.
func TestManyPipelinesInAChain(t *testing.T) {
	const links, n = 40, 100_000
	r := newFixture(t)
	buf, data := ready[uint32](t, r.dev, alloc.DeviceMemory, n), words(1, n)
	want, last := slices.Clone(data), new(async.Completion)
	for range links {
		p, s := r.pipeline(), gputest.Stream(t, r.dev)
		require.NoError(t, async.After(r.ctx, p, last))
		require.NoError(t, async.Upload(r.ctx, p, buf, data))
		computed, err := p.Then(s, func() error { return r.affine(s, buf, buf) })
		require.NoError(t, err)
		require.NoError(t, async.After(r.ctx, p, computed))
		require.NoError(t, async.Download(r.ctx, p, data, buf))
		want, last = affine(want), commit(t, p)
	}
	require.NoError(t, last.Wait(r.ctx))
	requireSame(t, want, data)
}

func TestPipelineFromManyGoroutines(t *testing.T) {
	r := newFixture(t)
	p, buf := r.pipeline(), ready[uint32](t, r.dev, alloc.DeviceMemory, 8000)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			for round := range 10 {
				part, src, dst := buf.Slice(1000*i, 1000*i+1000), words(uint64(10*i+round), 1000), make([]uint32, 1000)
				assert.NoError(t, errors.Join(async.Upload(r.ctx, p, part, src), async.Download(r.ctx, p, dst, part), p.WaitAll(r.ctx)))
				assert.True(t, slices.Equal(src, dst))
			}
		})
	}
	all.Wait()
}

func TestPipelineKeepsClosedBuffers(t *testing.T) {
	r := newFixture(t)
	p, src, dst := r.pipeline(), words(1, tooLongToQueue), make([]uint32, tooLongToQueue)
	buf := gputest.Make[uint32](t, r.s, len(src))
	r.finish(t, r.s)
	release := r.stall(p)
	require.NoError(t, async.Upload(r.ctx, p, buf, src))
	require.NoError(t, async.Download(r.ctx, p, dst, buf))
	require.NoError(t, buf.Close())
	assert.ErrorIs(t, async.Download(r.ctx, p, dst, buf), driver.ErrClosed)
	release()
	require.NoError(t, p.WaitAll(r.ctx))
	requireSame(t, src, dst)
}

func TestPipelineStopsWithTheFirstCause(t *testing.T) {
	r := newFixture(t)
	buf := ready[uint32](t, r.dev, alloc.DeviceMemory, 10)
	for text, work := range map[string]func() error{
		"boom":                   func() error { return errBoom },
		"panic: oh":              func() error { panic("oh") },
		"ended its goroutine":    func() error { runtime.Goexit(); return nil },
		"cuda: fill: the buffer": func() error { return async.Fill(r.ctx, r.s, alloc.Buffer[int]{}, 0) },
	} {
		p, follower, dst, queued := r.pipeline(), r.pipeline(), words(1, 10), make(chan struct{})
		before := commit(t, p)
		_, err := p.Then(r.s, func() error { <-queued; return work() })
		require.NoError(t, err)
		require.NoError(t, async.Download(r.ctx, p, dst, buf))
		after := commit(t, p)
		require.NoError(t, async.After(r.ctx, follower, after))
		close(queued)

		<-after.Done()
		_, pollErr := after.Poll()
		for _, err := range []error{
			pollErr, after.Wait(r.ctx), p.WaitAll(r.ctx), p.WaitGroup(r.ctx, 0), async.Fill(r.ctx, p, buf, 1),
			follower.WaitAll(r.ctx), async.After(r.ctx, r.s, after),
		} {
			assert.ErrorContains(t, err, text)
		}
		assert.NoError(t, before.Wait(r.ctx))
		assert.NoError(t, p.Close())
		assert.Equal(t, words(1, 10), dst)
	}
}

func TestFailedGroupIsPendingUntilTheGPUHasFinished(t *testing.T) {
	r := newFixture(t)
	p, buf, queued := r.pipeline(), ready[uint32](t, r.dev, alloc.PinnedMemory, 10), make(chan struct{})
	require.NoError(t, async.Fill(r.ctx, async.Blocking(r.s), buf, 6))
	release := r.stall(p)
	require.NoError(t, async.Fill(r.ctx, p, buf, 7))
	_, err := p.Then(r.s, func() error { <-queued; return errBoom })
	require.NoError(t, err)
	group := commit(t, p)
	close(queued)
	require.ErrorIs(t, async.After(r.ctx, r.s, group), errBoom)

	done, err := group.Poll()
	assert.False(t, done)
	assert.NoError(t, err)
	assert.ErrorIs(t, group.Wait(gputest.Soon(t)), errBoom, "the first cause")
	context.AfterFunc(gputest.Soon(t), release)
	assert.ErrorIs(t, p.WaitAll(r.ctx), errBoom)
	assert.Equal(t, uint32(7), hostOf(t, buf)[9])
}

// cancelAfterChecks returns a context that is cancelled, with errBoom, once its Err or
// Done has been called the given number of times.
func cancelAfterChecks(parent context.Context, checks int) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	f := &cancellingContext{Context: ctx, cancel: cancel}
	f.left.Store(int64(checks))
	return f, cancel
}

// drawCheckCount draws a count for cancelAfterChecks. Waits check their context many
// times, so some counts are large.
func drawCheckCount(t *rapid.T, usual int) int {
	random := drawRand(t, "looks")
	return random.IntN(usual << (4 * random.IntN(3)))
}

type cancellingContext struct {
	context.Context
	cancel context.CancelCauseFunc
	left   atomic.Int64
}

func (f *cancellingContext) countCheck() {
	if f.left.Add(-1) < 0 {
		f.cancel(errBoom)
	}
}

func (f *cancellingContext) Err() error            { f.countCheck(); return f.Context.Err() }
func (f *cancellingContext) Done() <-chan struct{} { f.countCheck(); return f.Context.Done() }

func TestPipelineCancelledAtAnyPoint(t *testing.T) {
	r := newFixture(t)
	buf, data := ready[uint32](t, r.dev, alloc.DeviceMemory, 400_000), words(1, 400_000)
	rapid.Check(t, func(t *rapid.T) {
		ctx, cancel := cancelAfterChecks(r.ctx, drawCheckCount(t, 60))
		defer cancel(nil)
		p, err := async.NewPipeline(r.dev)
		require.NoError(t, err)
		defer p.Close()
		var groups []*async.Completion
		var sources, targets [][]uint32
		for i := 0; i < 4 && err == nil; i++ {
			n := drawSize(t, "n", buf.Len()-i)
			sources, targets = append(sources, data[i:i+n]), append(targets, make([]uint32, n))
			err = errors.Join(async.Upload(ctx, p, buf.Slice(0, n), sources[i]), async.Download(ctx, p, targets[i], buf.Slice(0, n)))
			if err == nil {
				var done *async.Completion
				if done, err = p.Commit(); err == nil {
					groups = append(groups, done)
				}
			}
		}
		if err != nil {
			require.ErrorIs(t, err, context.Canceled)
		}
		failed := false
		for i, done := range groups {
			if err := done.Wait(r.ctx); err == nil {
				require.False(t, failed, "a group succeeds after one that failed")
				requireSame(t, sources[i], targets[i])
			} else {
				failed = true
				require.ErrorIs(t, err, context.Canceled)
				require.ErrorIs(t, err, errBoom)
			}
			clear(targets[i]) // a race, if the pipeline has not let go
		}
		_ = p.WaitAll(r.ctx)
		require.NoError(t, p.Close())
	})
}

func TestClosingAPipelineLetsGoOfItsSlices(t *testing.T) {
	r := newFixture(t)
	p, buf, dst := r.pipeline(), ready[uint32](t, r.dev, alloc.DeviceMemory, 1000), words(1, 1000)
	release := r.stall(p)
	require.NoError(t, async.Download(r.ctx, p, dst, buf))
	group := commit(t, p)
	requirePending(t, group)
	assert.ErrorContains(t, p.Close(), "unfinished work was dropped")
	assert.NoError(t, p.Close())
	release()
	assert.ErrorIs(t, group.Wait(r.ctx), driver.ErrClosed)
	assert.ErrorIs(t, p.WaitAll(r.ctx), driver.ErrClosed)
	assert.Equal(t, words(1, 1000), dst)
}

func TestDeviceClosesUnderABusyPipeline(t *testing.T) {
	r := newFixture(t)
	p, buf, data := r.pipeline(), gputest.Make[uint32](t, r.s, tooLongToQueue), words(1, tooLongToQueue)
	for range 200 {
		require.NoError(t, async.Upload(r.ctx, p, buf, data))
		require.NoError(t, async.Download(r.ctx, p, data, buf))
	}
	group := commit(t, p)
	require.NoError(t, r.dev.Close())
	if err := group.Wait(r.ctx); err != nil {
		assert.ErrorIs(t, err, driver.ErrClosed)
	}
	assert.ErrorIs(t, p.WaitAll(r.ctx), driver.ErrClosed)
	assert.NoError(t, p.Close())
}

func TestFaultReachesEveryWaiter(t *testing.T) {
	r := simulatedFixture(t)
	p, buf := r.pipeline(), gputest.Make[uint32](t, r.s, 10)
	release := r.stall(p)
	queued := commit(t, p)
	require.NoError(t, async.Download(r.ctx, p, make([]uint32, 10), buf))
	staging := commit(t, p)
	requirePending(t, queued)
	require.NoError(t, cudatest.SimulatorOf(r.dev).Fault(0, cu.ErrorIllegalAddress))
	release()
	for _, c := range []*async.Completion{queued, staging} {
		<-c.Done()
		done, err := c.Poll()
		assert.True(t, done)
		assert.ErrorIs(t, err, cu.ErrorIllegalAddress)
	}
}
