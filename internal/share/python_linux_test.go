package share_test

import (
	"encoding/hex"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

const script = "../../scripts/peers/share.py"

func rawReply(t *testing.T, reply string) [64]byte {
	raw, err := hex.DecodeString(reply)
	require.NoError(t, err)
	require.Len(t, raw, 64)
	return [64]byte(raw)
}

func exchangeHandles(t *testing.T, s *side, p *peer) {
	exchangePart(t, s, p, "handle")
	p.do("close")

	var err error
	s.buf, err = alloc.Open[uint32](s.dev, alloc.RawHandle(rawReply(t, p.ask("export", 4*long))))
	require.NoError(t, err)
	defer s.buf.Close()
	require.Equal(t, long, s.buf.Len())
	exchange(t, s, p)
}

func TestCuPy(t *testing.T) {
	t.Parallel()
	s := newSide(t, cudatest.GPU(t))
	exchangeHandles(t, s, start(t, gputest.Python(t, "cupy", script, "cupy")))
}

func TestCudaPython(t *testing.T) {
	t.Parallel()
	s := newSide(t, cudatest.GPU(t))
	p := start(t, gputest.Python(t, "cuda.bindings", script, "cuda-python"))
	exchangeHandles(t, s, p)
	exchangePart(t, s, p, "file")
	exchangePart(t, s, p, "pinned")

	const size = 2 << 20
	p.tell("export_file", size)
	file := receiveFile(t, p)
	defer file.Close()
	require.Equal(t, "ok", p.reply())
	_, err := alloc.OpenFile[uint32](s.dev, alloc.FileHandle(2*size), file)
	assert.ErrorContains(t, err, "whole size")
	s.buf, err = alloc.OpenFile[uint32](s.dev, alloc.FileHandle(size), file)
	require.NoError(t, err)
	defer s.buf.Close()
	exchange(t, s, p)

	theirs, err := s.dev.OpenEvent(driver.RawEventHandle(rawReply(t, p.ask("record_raw_event"))))
	require.NoError(t, err)
	require.NoError(t, theirs.Wait(t.Context()))

	ours, err := s.dev.NewEvent(driver.Interprocess())
	require.NoError(t, err)
	h, err := ours.Export()
	require.NoError(t, err)
	require.NoError(t, s.stream.Launch(gputest.Load(t, s.dev).Spin, driver.Cover(1, 1), int64(50e6)))
	require.NoError(t, s.write(6))
	require.NoError(t, s.stream.Record(ours))
	raw := h.Raw()
	p.do("wait_raw_event", hex.EncodeToString(raw[:]))
	p.do("check", 6)
}

func receiveFile(t *testing.T, p *peer) *os.File {
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := p.conn.ReadMsgUnix(make([]byte, 1), control)
	require.NoError(t, err)
	messages, err := syscall.ParseSocketControlMessage(control[:n])
	require.NoError(t, err)
	require.Len(t, messages, 1)
	fds, err := syscall.ParseUnixRights(&messages[0])
	require.NoError(t, err)
	return os.NewFile(uintptr(fds[0]), "memory")
}
