package core

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestReleaseGetsTheLastUseOnEachStream(t *testing.T) {
	d, _ := openSimulated(t)
	home, other, unrelated := newStream(t, d), newStream(t, d), newStream(t, d)
	o := newObject(t, home)
	block(t, home, &o.Object)
	testutil.Must(home.Checkpoint("test"))(t)
	onHome, _ := block(t, home, &o.Object)
	onOther, _ := block(t, other, &o.Object)
	block(t, unrelated)

	require.NoError(t, o.Close())
	require.NoError(t, o.Close())
	require.Len(t, o.releases, 1)
	assert.Equal(t, []Mark{onHome, onOther}, slices.Collect(o.releases[0].Marks()))
	assert.ErrorIs(t, home.Enqueue("test", noWork, &o.Object), cudaerr.ErrClosed)
}

// Only the first use between two checkpoints is recorded.
func TestAFenceCoversUsesThatWereNotRecorded(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	o := newObject(t, s)
	require.NoError(t, s.Enqueue("test", noWork, &o.Object))
	_, unblock := block(t, s, &o.Object)
	require.NoError(t, o.Close())

	fence := o.releases[0]
	assert.ErrorIs(t, fence.Wait(soon(t)), context.DeadlineExceeded)
	unblock()
	assert.NoError(t, fence.Wait(t.Context()))
}

func TestUseLastsUntilClose(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	o := newObject(t, s)
	require.NoError(t, s.Use("test", &o.Object))
	require.NoError(t, s.Wait(t.Context(), "test"))
	end, _ := block(t, s)
	require.NoError(t, o.Close())
	assert.Equal(t, FenceAt(end), o.releases[0])
}

func TestAnotherStreamWaitsForTheAllocationOnce(t *testing.T) {
	d, simulator := openSimulated(t)
	home, other := newStream(t, d), newStream(t, d)
	_, unblock := block(t, home)
	o := newObject(t, home)
	for range 3 {
		require.NoError(t, other.Enqueue("test", noWork, &o.Object))
	}
	assert.Equal(t, 1, simulator.Calls("cuStreamWaitEvent"))
	assert.ErrorIs(t, other.Wait(soon(t), "test"), context.DeadlineExceeded)
	unblock()
	assert.NoError(t, other.Wait(t.Context(), "test"))
}

func TestAHoldPutsOffRelease(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	o := newObject(t, s)
	require.NoError(t, o.Hold())
	require.NoError(t, o.Close())
	assert.ErrorIs(t, o.Hold(), cudaerr.ErrClosed)
	assert.NoError(t, s.EnqueueHeld("test", noWork, &o.Object))
	assert.Empty(t, o.releases)

	o.Drop()
	assert.Len(t, o.releases, 1)
	assert.ErrorIs(t, s.EnqueueHeld("test", noWork, &o.Object), cudaerr.ErrClosed)
}

func captureUseOf(t *testing.T, o *Object) []*Object {
	graph, err := o.Device().Capture("test", nil, func(s *Stream) error { return s.Enqueue("test", noWork, o, o) })
	require.NoError(t, err)
	require.NoError(t, graph.Close())
	return graph.Uses
}

func TestAGraphPutsOffRelease(t *testing.T) {
	d, _ := openSimulated(t)
	o := newObject(t, newStream(t, d))
	first, second := captureUseOf(t, &o.Object), captureUseOf(t, &o.Object)
	require.NoError(t, o.Close())
	require.NoError(t, DropGraphRefs(first))
	assert.Empty(t, o.releases)
	require.NoError(t, DropGraphRefs(second))
	assert.Len(t, o.releases, 1)
}

func TestClosingADeviceReleasesEverythingInOrder(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	ordinary, inGraph, inOwnList := newObject(t, s), newObject(t, s), new(testOwner)
	captureUseOf(t, &inGraph.Object)
	var list ObjectList
	d.AddList(&list)
	require.NoError(t, inOwnList.TrackIn(&list, d, Buffer, inOwnList, Mark{}))

	var order []string
	hook := func(stage Stage, name string) {
		d.OnClose(stage, func() error {
			for _, o := range []*testOwner{ordinary, inGraph, inOwnList} {
				assert.Len(t, o.releases, 1)
			}
			order = append(order, name)
			return nil
		})
	}
	hook(Suppliers, "supplier")
	hook(Caches, "old cache")
	hook(Caches, "new cache")
	queueFunc(t, s, func() { order = append(order, "work") }, &ordinary.Object)

	require.NoError(t, d.Close())
	assert.Equal(t, []string{"work", "new cache", "old cache", "supplier"}, order)
	late := new(testOwner)
	assert.ErrorIs(t, late.Track(d, Buffer, late, Mark{}), cudaerr.ErrClosed)
	assert.ErrorIs(t, late.TrackIn(&list, d, Buffer, late, Mark{}), cudaerr.ErrClosed)
}
