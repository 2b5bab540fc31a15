package async_test

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

var strategies = []async.Strategy{async.Single, async.PerSlot, async.PerComponent, async.PerSlotAndComponent}

func (r *fixture) streamSet(strategy async.Strategy, slots int, components ...string) *async.StreamSet {
	set, err := async.NewStreamSet(r.dev, async.StreamConfig{Strategy: strategy, Slots: slots, Components: components})
	require.NoError(r.t, err)
	return set // for the device to close
}

func (r *fixture) acquire(set *async.StreamSet) *async.Slot {
	slot, err := set.Acquire(r.ctx)
	require.NoError(r.t, err)
	return slot
}

func (r *fixture) streamOf(slot *async.Slot, component string) *driver.Stream {
	s, err := slot.Stream(component)
	require.NoError(r.t, err)
	return s
}

func TestStrategyAsText(t *testing.T) {
	for _, want := range strategies {
		text, err := json.Marshal(async.StreamConfig{Strategy: want})
		require.NoError(t, err)
		assert.Contains(t, string(text), `"`+want.String()+`"`)
		got := async.StreamConfig{Strategy: 99}
		require.NoError(t, json.Unmarshal(text, &got))
		assert.Equal(t, want, got.Strategy)
	}
	var got async.Strategy
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.TextVar(&got, "streams", async.Single, "")
	require.NoError(t, flags.Parse([]string{"-streams", "PerSlot_and-component"}))
	for _, bad := range []string{"", "per", "per-event"} {
		assert.ErrorContains(t, flags.Parse([]string{"-streams", bad}), "single, per-slot, per-component, per-slot-and-component")
	}
	assert.Equal(t, async.PerSlotAndComponent, got)
	_, err := async.Strategy(4).MarshalText()
	assert.ErrorIs(t, err, driver.ErrInvalid)
}

func TestStrategiesShareStreamsAsNamed(t *testing.T) {
	r := newFixture(t)
	for strategy, want := range map[async.Strategy][]int{
		async.Single:              {0, 0, 0, 0, 0, 0},
		async.PerSlot:             {0, 0, 1, 1, 2, 2},
		async.PerComponent:        {0, 1, 0, 1, 0, 1},
		async.PerSlotAndComponent: {0, 1, 2, 3, 4, 5},
	} {
		set, numbers := r.streamSet(strategy, 3, "a", "b"), map[*driver.Stream]int{}
		var got []int
		for i := range 3 {
			slot := r.acquire(set)
			assert.Equal(t, i, slot.Index())
			for _, component := range []string{"a", "b"} {
				s := r.streamOf(slot, component)
				if _, seen := numbers[s]; !seen {
					numbers[s] = len(numbers)
				}
				got = append(got, numbers[s])
			}
			_, err := slot.Copier("c")
			assert.ErrorContains(t, err, `no component "c" among ["a" "b"]`)
		}
		assert.Equal(t, want, got, strategy)
	}
}

func TestSlotIsReissuedOnlyWhenItsStreamsHaveFinished(t *testing.T) {
	r := newFixture(t)
	for _, strategy := range strategies {
		set := r.streamSet(strategy, 1, "a", "b")
		slot := r.acquire(set)
		release := gputest.Stall(t, r.streamOf(slot, "b"))
		assert.ErrorIs(t, slot.Wait(gputest.Soon(t)), context.DeadlineExceeded)
		slot.Release()
		slot.Release()
		_, err := set.Acquire(gputest.Soon(t))
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		release()
		next := r.acquire(set)
		slot.Release() // has no hold on the next turn
		_, err = slot.Stream("a")
		assert.ErrorIs(t, err, driver.ErrClosed)
		_, err = set.Acquire(gputest.Soon(t))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, next.Wait(r.ctx))
	}
}

func TestStalledSlotDoesNotHoldUpTheOthers(t *testing.T) {
	r := simulatedFixture(t)
	set := r.streamSet(async.PerSlot, 2)
	stalled := r.acquire(set)
	defer gputest.Stall(t, r.streamOf(stalled, ""))()
	stalled.Release()
	for range 3 {
		slot := r.acquire(set)
		assert.NotEqual(t, stalled.Index(), slot.Index())
		require.NoError(t, r.streamOf(slot, "").LaunchFunc(func() {}))
		slot.Release()
	}
}

func TestOrderDoesNotBlockTheHost(t *testing.T) {
	r := newFixture(t)
	slot := r.acquire(r.streamSet(async.PerSlotAndComponent, 1, "first", "then"))
	release := gputest.Stall(t, r.streamOf(slot, "first"))
	require.NoError(t, slot.Order("first", "then"))
	assert.ErrorIs(t, r.streamOf(slot, "then").Wait(gputest.Soon(t)), context.DeadlineExceeded)
	assert.ErrorIs(t, slot.Order("first", "third"), driver.ErrInvalid)
	release()
	require.NoError(t, slot.Wait(r.ctx))
}

func TestServerUnderEveryConfiguration(t *testing.T) {
	const slots, n = 3, 5000
	r := newFixture(t)
	buffers := ready[uint32](t, r.dev, alloc.DeviceMemory, slots*n)
	for i := range 2 * len(strategies) {
		config := async.StreamConfig{Strategy: strategies[i/2], Slots: slots, Components: []string{"in", "model", "out"}, Blocking: i%2 == 1}
		set, err := async.NewStreamSet(r.dev, config)
		require.NoError(t, err)
		var inUse [slots]atomic.Bool
		serve := func(seed uint64) {
			slot := r.acquire(set)
			defer slot.Release()
			assert.False(t, inUse[slot.Index()].Swap(true))
			defer inUse[slot.Index()].Store(false)
			buf, x := buffers.Slice(slot.Index()*n, slot.Index()*n+n), words(seed, n)
			in, err := slot.Copier("in")
			assert.NoError(t, err)
			_, ordered := in.(*driver.Stream)
			assert.Equal(t, config.Blocking, !ordered)

			assert.NoError(t, async.Upload(r.ctx, in, buf, x))
			assert.NoError(t, slot.Order("in", "model"))
			assert.NoError(t, r.affine(r.streamOf(slot, "model"), buf, buf))
			if seed%3 == 0 {
				return // given up, with work in flight
			}
			assert.NoError(t, slot.Order("model", "out"))
			assert.NoError(t, async.Download(r.ctx, r.streamOf(slot, "out"), x, buf))
			assert.Equal(t, affine(words(seed, n)), x)
		}
		var all sync.WaitGroup
		for seed := range uint64(16) {
			all.Go(func() { serve(seed) })
		}
		all.Wait()
		for range slots {
			r.acquire(set)
		}
		require.NoError(t, set.Close())
	}
}

func TestAcquireEndsWithItsSet(t *testing.T) {
	for name, end := range map[string]func(*fixture, *async.StreamSet) (want, err error){
		"set closes":    func(_ *fixture, set *async.StreamSet) (error, error) { return driver.ErrClosed, set.Close() },
		"device closes": func(r *fixture, _ *async.StreamSet) (error, error) { return driver.ErrClosed, r.dev.Close() },
		"kernel faults": func(r *fixture, _ *async.StreamSet) (error, error) {
			return cu.ErrorLaunchFailed, cudatest.SimulatorOf(r.dev).Fault(0, cu.ErrorLaunchFailed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := simulatedFixture(t)
			set := r.streamSet(async.PerSlot, 1)
			slot := r.acquire(set)
			if name != "device closes" { // which would wait for it
				defer gputest.Stall(t, r.streamOf(slot, ""))()
				slot.Release()
			}
			results := make(chan error)
			for range 3 {
				go func() { _, err := set.Acquire(r.ctx); results <- err }()
			}
			<-gputest.Soon(t).Done()
			want, err := end(r, set)
			require.NoError(t, err)
			for range 3 {
				assert.ErrorIs(t, <-results, want)
			}
			slot.Release()
			assert.NoError(t, set.Close())
		})
	}
}

func TestStreamConfigIsChecked(t *testing.T) {
	r := newFixture(t)
	for _, config := range []async.StreamConfig{
		{}, {Slots: -1}, {Slots: math.MaxInt}, {Slots: 1, Strategy: 4}, {Slots: 1, Components: []string{"a", "b", "a"}},
	} {
		_, err := async.NewStreamSet(r.dev, config)
		assert.ErrorIs(t, err, driver.ErrInvalid, "%+v", config)
	}
}
