package alloc_test

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/testutil"
)

func socketPair(t *testing.T, socketType int) (a, b *net.UnixConn) {
	fds := testutil.Must(unix.Socketpair(unix.AF_UNIX, socketType|unix.SOCK_CLOEXEC, 0))(t)
	wrap := func(fd int) *net.UnixConn {
		file := os.NewFile(uintptr(fd), "socket")
		defer file.Close()
		conn := testutil.Must(net.FileConn(file))(t)
		t.Cleanup(func() { _ = conn.Close() })
		return conn.(*net.UnixConn)
	}
	return wrap(fds[0]), wrap(fds[1])
}

func openDescriptors(t *testing.T) int { return len(testutil.Must(os.ReadDir("/proc/self/fd"))(t)) }

func TestMessagesQueueUpAmongOtherData(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	for _, socketType := range []int{unix.SOCK_STREAM, unix.SOCK_SEQPACKET} {
		a, b := socketPair(t, socketType)
		var sent []floatBuffer
		for i, r := range sharedRecipes {
			sent = append(sent, keep(r.new(dev, 100))(t).Slice(i, 50))
			require.NoError(t, alloc.Send(t.Context(), a, sent[i]))
			testutil.Must(a.Write([]byte{byte(i)}))(t)
		}
		require.NoError(t, a.Close())
		for i := range sent {
			checkUsable(t, s, sent[i], keep(alloc.Receive[float32](t.Context(), b, dev))(t))
			between := make([]byte, 1)
			testutil.Must(b.Read(between))(t)
			assert.EqualValues(t, i, between[0])
		}
		assert.ErrorIs(t, testutil.ErrOf(alloc.Receive[float32](t.Context(), b, dev)), io.EOF)
	}
}

func TestSendAndReceiveEndWithTheirContext(t *testing.T) {
	dev := gputest.Device(t)
	a, b := socketPair(t, unix.SOCK_STREAM)
	buf, s := keep(byFile.new(dev, 100))(t), gputest.Stream(t, dev)
	assert.ErrorIs(t, testutil.ErrOf(alloc.Receive[float32](gputest.Soon(t), b, dev)), context.DeadlineExceeded)

	release := gputest.Stall(t, s)
	require.NoError(t, s.Use(buf))
	descriptors := openDescriptors(t)
	assert.ErrorIs(t, alloc.Send(gputest.Soon(t), a, buf), context.DeadlineExceeded)
	assert.Equal(t, descriptors, openDescriptors(t))
	release()

	require.NoError(t, alloc.Send(t.Context(), a, buf))
	checkUsable(t, s, buf, keep(alloc.Receive[float32](t.Context(), b, dev))(t))

	require.NoError(t, a.SetWriteBuffer(1))
	unread := keep(byHandle.new(dev, 1))(t)
	var err error
	for err == nil {
		err = alloc.Send(gputest.Soon(t), a, unread)
	}
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestBadMessagesLeakNoDescriptor(t *testing.T) {
	dev := gputest.Device(t)
	h, file, err := keep(byFile.new(dev, 3))(t).ExportFile()
	require.NoError(t, err)
	defer file.Close()
	fd := int(file.Fd())
	assert.Equal(t, unix.FD_CLOEXEC, testutil.Must(unix.FcntlInt(file.Fd(), unix.F_GETFD, 0))(t))
	good := testutil.Must(h.MarshalBinary())(t)
	legacy := testutil.Must(testutil.Must(keep(byHandle.new(dev, 4))(t).Export())(t).MarshalBinary())(t)

	for _, c := range []struct {
		socketType int
		message    []byte
		files      int
		want       string
	}{
		{unix.SOCK_STREAM, []byte("hello"), 1, "not a purecuda handle"},
		{unix.SOCK_STREAM, good[:50], 1, "ends after 50 bytes"},
		{unix.SOCK_STREAM, good, 0, "lost its descriptor"},
		{unix.SOCK_STREAM, good, 2, "too many descriptors"},
		{unix.SOCK_STREAM, good, 100, "too many descriptors"},
		{unix.SOCK_STREAM, legacy, 1, "too many descriptors"},
		{unix.SOCK_STREAM, good, 1, "not a whole number of int64"},
		{unix.SOCK_SEQPACKET, append(good, 0), 1, "longer than a handle"},
	} {
		a, b := socketPair(t, c.socketType)
		var rights []byte
		if c.files > 0 {
			rights = unix.UnixRights(slices.Repeat([]int{fd}, c.files)...)
		}
		_, _, err := a.WriteMsgUnix(c.message, rights, nil)
		require.NoError(t, err)
		require.NoError(t, a.CloseWrite())
		before := openDescriptors(t)
		assert.ErrorContains(t, testutil.ErrOf(alloc.Receive[int64](t.Context(), b, dev)), c.want)
		assert.Equal(t, before, openDescriptors(t), c.want)
	}
}

func TestSendAndReceiveCheckTheirArguments(t *testing.T) {
	dev := gputest.Device(t)
	a, b := socketPair(t, unix.SOCK_STREAM)
	buf := keep(byFile.new(dev, 1))(t)
	assert.ErrorIs(t, alloc.Send(t.Context(), nil, buf), driver.ErrInvalid)
	assert.Error(t, alloc.Send(t.Context(), new(net.UnixConn), buf))
	assert.ErrorIs(t, alloc.Send(t.Context(), a, floatBuffer{}), driver.ErrInvalid)
	assert.ErrorContains(t, alloc.Send(t.Context(), a, gputest.Make[byte](t, gputest.Stream(t, dev), 1)), "ShareByHandle or ShareByFile")

	// A refused Receive leaves the message for the next.
	require.NoError(t, alloc.Send(t.Context(), a, buf))
	assert.ErrorIs(t, testutil.ErrOf(alloc.Receive[float32](t.Context(), nil, dev)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(alloc.Receive[float32](t.Context(), b, nil)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(alloc.Receive[*int](t.Context(), b, dev)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(alloc.Receive[float32](t.Context(), b, dev, alloc.ShareByFile())), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(alloc.Receive[float32](t.Context(), b, dev, alloc.Peers(nil))), driver.ErrInvalid)
	require.NoError(t, a.Close())
	keep(alloc.Receive[float32](t.Context(), b, dev))(t)
}

func TestRegisterAMapping(t *testing.T) {
	dev := gputest.Device(t)
	mapping := testutil.Must(unix.Mmap(-1, 0, 1<<16, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS))(t)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(mapping)) })
	buf := keep(alloc.Register(dev, plain.Elements[float32](mapping)))(t)
	checkUsable(t, gputest.Stream(t, dev), buf, buf)
}
