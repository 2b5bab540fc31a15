package torture

import (
	"bytes"
	"context"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestKernelFaultReachesEveryWaiter(t *testing.T) {
	if !testutil.InOwnProcess(t) {
		return
	}
	dev := gputest.Device(t)
	k := gputest.Load(t, dev)
	r := newBench(dev, t.TempDir()).newRig(1)
	r.s = gputest.Stream(t, dev)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()

	// Whatever could wait for a running kernel is made before there is one.
	guilty, b := gputest.Stream(t, dev), r.zeros("buffer")
	require.NoError(t, r.works(r.s))
	var streams []*driver.Stream
	var pipelines []*async.Pipeline
	for range 8 {
		streams, pipelines = append(streams, gputest.Stream(t, dev)), append(pipelines, r.pipeline())
	}
	set := own(r, "stream set", must(async.NewStreamSet(dev, async.StreamConfig{Strategy: async.PerSlot, Slots: 2})))
	held, released := must(set.Acquire(ctx)), must(set.Acquire(ctx))
	streams = append(streams, must(held.Stream("")), must(released.Stream("")))

	// The fault waits for a gate, so all that follows is queued behind it in time.
	open := gputest.Stall(t, guilty)
	require.NoError(t, guilty.Launch(k.Scale, driver.Cover(1, 1), cu.DevicePtr(0), float32(1), int64(1)))
	fault := must(async.Checkpoint(guilty))
	for _, s := range streams {
		require.NoError(t, async.After(ctx, s, fault))
	}
	for _, p := range pipelines {
		require.NoError(t, async.After(ctx, p, fault))
		require.NoError(t, async.Download(ctx, p, make([]float32, r.n), b))
	}
	released.Release()
	group := must(pipelines[0].Commit())
	must(pipelines[1].Commit())
	then := must(pipelines[2].Then(streams[0], func() error { return nil }))
	cursor := func(s *driver.Stream) *async.Cursor { return must(async.NewCursor(ctx, s, b)) }
	reader, writerTo, readerFrom := cursor(streams[1]), cursor(streams[2]), cursor(streams[3])
	done := func(c *async.Completion) error {
		<-c.Done()
		return testutil.ErrOf(c.Poll())
	}

	waits := map[string]func() error{
		"Completion.Wait":    func() error { return fault.Wait(ctx) },
		"Completion.Done":    func() error { return done(fault) },
		"a group's Wait":     func() error { return group.Wait(ctx) },
		"a group's Done":     func() error { return done(group) },
		"Pipeline.WaitGroup": func() error { return pipelines[1].WaitGroup(ctx, 0) },
		"Pipeline.Then":      func() error { return then.Wait(ctx) },
		"Pipeline.WaitAll":   func() error { return pipelines[3].WaitAll(ctx) },
		"After a group":      func() error { return async.After(ctx, streams[4], group) },
		"Blocking":           func() error { return async.Fill(ctx, async.Blocking(streams[5]), b, 1) },
		"Slot.Wait":          func() error { return held.Wait(ctx) },
		"StreamSet.Acquire":  func() error { return testutil.ErrOf(set.Acquire(ctx)) },
		"Cursor.Read":        func() error { return testutil.ErrOf(reader.Read(make([]byte, 8))) },
		"Cursor.WriteTo":     func() error { return testutil.ErrOf(writerTo.WriteTo(io.Discard)) },
		"Cursor.ReadFrom, Wait": func() error {
			return inTurn(func() error { return testutil.ErrOf(readerFrom.ReadFrom(bytes.NewBufferString("data"))) }, func() error { return streams[3].Wait(ctx) })
		},
		"Map": func() error {
			return async.Map(ctx, streams[6], make([]float32, few), make([]float32, few), func(async.Chunk[float32, float32]) error { return nil }, async.ChunkLen(side))
		},
	}
	var all sync.WaitGroup
	for name, wait := range waits {
		for range 4 {
			all.Go(func() { assert.ErrorIs(t, wait(), cu.ErrorIllegalAddress, name) })
		}
	}
	time.Sleep(50 * time.Millisecond) // for most to be asleep; those that are not get the error too
	open()
	all.Wait()

	held.Release()
	assert.ErrorIs(t, dev.Health(), cu.ErrorIllegalAddress)
	assert.NoError(t, r.tearDown(), "there is nothing left to release")
}
