package collective_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// TestOperations has the results of each operation in such a job.

func joinAlone(t *testing.T) (*collective.Comm, *driver.Stream) {
	dev := gputest.Device(t)
	comm := testutil.Must(collective.Job{Size: 1}.Join(limited(t), dev))(t)
	t.Cleanup(func() { assert.NoError(t, comm.Close()) })
	return comm, gputest.Stream(t, dev)
}

func TestAJobOfOneRankNeedsNoNCCL(t *testing.T) {
	if !testutil.IsChild(t) {
		testutil.Start(t, testutil.Command(t, t.Name(), "PURECUDA_LIBNCCL="+t.TempDir()+"/missing"))()
		return
	}
	comm, s := joinAlone(t)
	dst, src := gputest.Make[int32](t, s, 2), gputest.Upload(t, s, []int32{1, 2})
	graph := testutil.Must(s.Device().Capture(func(s *driver.Stream) error {
		return comm.Run(t.Context(), s, collective.AllReduce(dst, src, collective.Sum))
	}))(t)
	defer graph.Close()
	assert.Equal(t, []int32{0, 0}, gputest.Download(t, s, dst))
	require.NoError(t, s.LaunchGraph(graph))
	assert.Equal(t, []int32{1, 2}, gputest.Download(t, s, dst))
}

func TestAJobOfOneRankDoesNotWaitForItsStream(t *testing.T) {
	comm, s := joinAlone(t)
	pinned := testutil.Must(alloc.New[int32](s.Device(), alloc.PinnedMemory, 4))(t)
	defer pinned.Close()
	dst, src := pinned.Slice(0, 2), pinned.Slice(2, 4)
	require.NoError(t, async.Upload(t.Context(), s, src, []int32{1, 2}))

	release := gputest.Stall(t, s)
	require.NoError(t, comm.Run(t.Context(), s, collective.AllReduce(dst, src, collective.Sum)))
	release()
	assert.Equal(t, []int32{1, 2}, gputest.Download(t, s, dst))
}

func TestAJobOfOneRankReportsMessagesThatDoNotMatch(t *testing.T) {
	comm, s := joinAlone(t)
	src := gputest.Make[int32](t, s, 2)
	refused(t, comm.Run(t.Context(), s, collective.Send(src, 0)), driver.ErrInvalid, "1 sends and 0 receives")

	comm, s = joinAlone(t)
	dst, src := gputest.Make[int32](t, s, 1), gputest.Make[int32](t, s, 2)
	refused(t, comm.Run(t.Context(), s, collective.Send(src, 0), collective.Receive(dst, 0)), driver.ErrInvalid, "sends 8 bytes and receives 4")
}
