package async_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// everyCopy makes each kind of copy with b, and with other on the far side.
func everyCopy(ctx context.Context, c async.Copier, b, other alloc.Buffer[int64]) []error {
	n := b.Len()
	host, rect, far := make([]int64, n), async.Rect{Rows: n / 2, Cols: 1, DstStride: 2}, other.Slice(0, n)
	mine, theirs, rows := []alloc.Buffer[int64]{b.Slice(0, 0)}, []alloc.Buffer[int64]{far.Slice(0, 0)}, [][]int64{nil}
	for i := 0; i < n; i += 2 {
		mine, theirs, rows = append(mine, b.Slice(i, i+1)), append(theirs, far.Slice(i, i+1)), append(rows, host[i:i+1])
	}
	return []error{
		async.Upload(ctx, c, b, host), async.Upload(ctx, c, b, nil, async.PadZero()), async.Download(ctx, c, host, b),
		async.Copy(ctx, c, b, far), async.Copy(ctx, c, far, b), async.Fill(ctx, c, b, 1),
		async.Copy2D(ctx, c, b, far, rect), async.Copy2D(ctx, c, far, b, rect),
		async.Upload2D(ctx, c, b, host, rect), async.Download2D(ctx, c, host, b, rect),
		async.UploadBatch(ctx, c, mine, rows), async.DownloadBatch(ctx, c, rows, mine),
		async.CopyBatch(ctx, c, mine, theirs), async.CopyBatch(ctx, c, theirs, mine),
	}
}

func TestMisuseNeverReachesTheDriver(t *testing.T) {
	r, foreign := simulatedFixture(t), simulatedFixture(t)
	good, other, closed := gputest.Make[int64](t, r.s, 20), gputest.Make[int64](t, r.s, 20), gputest.Make[int64](t, r.s, 20)
	stranger := gputest.Make[int64](t, foreign.s, 20)
	closedStream, closedPipeline, copiers := gputest.Stream(t, r.dev), r.pipeline(), r.copiers()
	require.NoError(t, errors.Join(closed.Close(), closedStream.Close(), closedPipeline.Close(), r.s.Wait(r.ctx)))
	cancelled, cancel := context.WithCancel(r.ctx)
	cancel()

	sim := cudatest.SimulatorOf(r.dev)
	before := sim.Calls(cudatest.AnyCall)
	expect := func(want error, ctx context.Context, c async.Copier, b alloc.Buffer[int64]) {
		t.Helper()
		for i, err := range everyCopy(ctx, c, b, other) {
			assert.ErrorIs(t, err, want, "copy %d on a %T", i, c)
			if want != nil {
				assert.ErrorAs(t, err, new(*driver.Error))
			}
		}
	}
	for _, c := range copiers {
		expect(nil, r.ctx, c, good.Slice(3, 3))
		expect(driver.ErrInvalid, r.ctx, c, alloc.Buffer[int64]{})
		expect(driver.ErrInvalid, r.ctx, c, good.Slice(0, 21))
		expect(driver.ErrClosed, r.ctx, c, closed)
		expect(driver.ErrClosed, r.ctx, c, closed.Slice(0, 0))
		expect(driver.ErrInvalid, nil, c, good)
		expect(context.Canceled, cancelled, c, good)
		for _, err := range []error{
			async.Copy(r.ctx, c, good, stranger), async.Fill(r.ctx, c, stranger, 0),
			async.Copy(r.ctx, c, good.Slice(0, 5), good.Slice(4, 9)),
			async.Copy(r.ctx, c, good.Slice(0, 9), good.Slice(5, 7), async.PadZero()),
			async.Copy(r.ctx, c, good, other.Slice(0, 5)),
			async.Upload(r.ctx, c, good, make([]int64, 21), async.PadZero()),
			async.Download(r.ctx, c, make([]int64, 19), good),
			async.After(r.ctx, c, nil),
		} {
			assert.ErrorIs(t, err, driver.ErrInvalid)
		}
	}
	for _, c := range []async.Copier{nil, (*driver.Stream)(nil), new(driver.Stream), async.Blocking(nil), (*async.Pipeline)(nil), new(async.Pipeline)} {
		expect(driver.ErrInvalid, r.ctx, c, good)
		_, err := async.Checkpoint(c)
		assert.ErrorIs(t, err, driver.ErrInvalid)
	}
	for _, c := range []async.Copier{closedStream, async.Blocking(closedStream), closedPipeline} {
		expect(driver.ErrClosed, r.ctx, c, good)
	}
	assert.Equal(t, before, sim.Calls(cudatest.AnyCall))
}

func TestNilAndZeroValuesGiveErrors(t *testing.T) {
	r := newFixture(t)
	var jagged async.Jagged[int]
	var counted async.Counted[int]
	var none *async.Completion
	errs := []error{
		testutil.ErrOf(async.NewPipeline(nil)), testutil.ErrOf(async.NewStreamSet(nil, async.StreamConfig{Slots: 1})),
		testutil.ErrOf(async.MakeJagged[int](r.ctx, nil, nil)), testutil.ErrOf(async.MakeCounted[int](nil, 1)),
		jagged.Upload(r.ctx, r.s, nil), jagged.Download(r.ctx, r.s, new([][]int)), jagged.CopyFrom(r.ctx, r.s, jagged), jagged.Data().Err(),
		counted.Upload(r.ctx, r.s, nil), counted.Download(r.ctx, r.s, new([]int)), counted.CopyFrom(r.ctx, r.s, counted),
		none.Wait(r.ctx), testutil.ErrOf(none.Poll()), (*async.Strategy)(nil).UnmarshalText([]byte("single")),
		testutil.ErrOf(r.pipeline().Then(r.s, nil)), testutil.ErrOf(r.pipeline().Then(nil, func() error { return nil })),
		r.pipeline().WaitAll(nil), //nolint:staticcheck // the case under test
	}
	for _, p := range []*async.Pipeline{nil, {}} {
		errs = append(errs, testutil.ErrOf(p.Commit()), p.WaitGroup(r.ctx, 0), p.WaitAll(r.ctx), testutil.ErrOf(p.Then(r.s, nil)), p.Close())
	}
	for _, set := range []*async.StreamSet{nil, {}} {
		errs = append(errs, testutil.ErrOf(set.Acquire(r.ctx)), set.Close())
	}
	for _, slot := range []*async.Slot{nil, {}} {
		errs = append(errs, testutil.ErrOf(slot.Stream("")), testutil.ErrOf(slot.Copier("")), slot.Order("", ""), slot.Wait(r.ctx))
		assert.Equal(t, -1, slot.Index())
		slot.Release()
	}
	for i, err := range errs {
		assert.ErrorIs(t, err, driver.ErrInvalid, "case %d", i)
	}
	<-none.Done()
	assert.NoError(t, errors.Join(jagged.Close(), counted.Close(), new(async.Completion).Wait(r.ctx)))
}

// Each call to the driver fails in turn. Whatever reports success must be right,
// and the end of each run finds leaks and misuse of the driver.
func TestEachDriverCallCanFail(t *testing.T) {
	for name, scenario := range map[string]func(*testing.T, *fixture, alloc.Buffer[int64], alloc.Buffer[int64]) error{
		"copies": func(_ *testing.T, r *fixture, a, b alloc.Buffer[int64]) error {
			p, err := async.NewPipeline(r.dev)
			if err != nil {
				return err
			}
			return errors.Join(append(everyCopy(r.ctx, p, a, b), p.WaitAll(r.ctx), p.Close())...)
		},
		"map": func(t *testing.T, r *fixture, _, _ alloc.Buffer[int64]) error {
			x := words(1, 4)
			err := async.Map(r.ctx, r.s, x, x, r.affineChunk, async.ChunkLen(2), async.Stages(1))
			if err == nil {
				assert.Equal(t, affine(words(1, 4)), x)
			}
			return err
		},
		"jagged": func(t *testing.T, r *fixture, _, _ alloc.Buffer[int64]) error {
			rows, got := slices.Repeat([][]byte{{1, 2}}, 3), [][]byte{}
			j, err := async.JaggedOf(r.ctx, r.s, rows)
			if err == nil {
				if err = j.Download(r.ctx, r.s, &got); err == nil {
					assert.Equal(t, rows, got)
				}
			}
			return errors.Join(err, j.Close())
		},
		"stream set": func(_ *testing.T, r *fixture, a, _ alloc.Buffer[int64]) error {
			set, err := async.NewStreamSet(r.dev, async.StreamConfig{Strategy: async.PerComponent, Slots: 1, Components: []string{"a", "b"}})
			for i := 0; i < 2 && err == nil; i++ {
				var slot *async.Slot
				if slot, err = set.Acquire(r.ctx); err == nil {
					err = errors.Join(async.Fill(r.ctx, r.streamOf(slot, "a"), a, 0), slot.Order("a", "b"))
					slot.Release()
				}
			}
			return err
		},
	} {
		// Polls make the count vary, so the calls are taken by name.
		for _, call := range []string{
			"cuStreamCreate", "cuEventCreate", "cuEventRecord", "cuEventQuery", "cuStreamWaitEvent", "cuMemHostAlloc", "cuModuleLoadData",
			"cuModuleGetFunction", "cuLaunchKernel", "cuMemcpyAsync", "cuMemcpy2DAsync", "cuMemsetAsync", "cuMemsetD2D32Async", "cuPointerGetAttributes",
		} {
			for nth, failed := 1, "?"; failed != "" && nth <= 3; nth++ {
				t.Run(name+"/"+call, func(t *testing.T) {
					failed = ""
					r := simulatedFixture(t)
					a, b := gputest.Make[int64](t, r.s, 20), gputest.Make[int64](t, r.s, 20)
					stop, err := cudatest.SimulatorOf(r.dev).Fail(call, nth, cu.ErrorOperatingSystem)
					require.NoError(t, err)
					err = scenario(t, r, a, b)
					if failed = stop(); err != nil {
						assert.ErrorIs(t, err, cu.ErrorOperatingSystem)
					}
				})
			}
		}
	}
}
