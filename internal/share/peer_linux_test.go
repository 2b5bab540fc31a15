package share_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// peer is another process. It obeys commands, one a line, and answers each with a line.
type peer struct {
	t    *testing.T
	cmd  *exec.Cmd
	conn *net.UnixConn
}

// goPeer starts a copy of this test binary that runs TestAsPeer.
func goPeer(t *testing.T) *peer {
	cmd := testutil.Command(t, "TestAsPeer")
	cmd.Stdout = t.Output()
	cmd.Stderr = cmd.Stdout
	return start(t, cmd)
}

func start(t *testing.T, cmd *exec.Cmd) *peer {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	theirs := os.NewFile(uintptr(fds[1]), "socket")
	defer theirs.Close()
	cmd.ExtraFiles = []*os.File{theirs}
	p := &peer{t, cmd, unixConn(t, fds[0])}
	require.NoError(t, cmd.Start())
	t.Cleanup(p.kill)
	return p
}

func unixConn(t *testing.T, fd int) *net.UnixConn {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.UnixConn)
}

func (p *peer) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	_ = p.cmd.Wait()
}

func (p *peer) tell(words ...any) {
	p.t.Helper()
	require.NoError(p.t, p.conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err := fmt.Fprintln(p.conn, words...)
	require.NoError(p.t, err)
}

func (p *peer) reply() string {
	p.t.Helper()
	line, err := readLine(p.conn)
	require.NoError(p.t, err)
	return line
}

func (p *peer) ask(words ...any) string {
	p.t.Helper()
	p.tell(words...)
	return p.reply()
}

func (p *peer) do(words ...any) {
	p.t.Helper()
	require.Equal(p.t, "ok", p.ask(words...), words)
}

// give sends the peer a buffer.
func (p *peer) give(buf alloc.Buffer[uint32]) {
	p.t.Helper()
	p.tell("receive")
	require.NoError(p.t, alloc.Send(p.t.Context(), p.conn, buf))
	require.Equal(p.t, "ok", p.reply())
}

// take has the peer allocate n elements, and receives them.
func (p *peer) take(dev *driver.Device, way string, n int) alloc.Buffer[uint32] {
	p.t.Helper()
	p.do("allocate", way, n)
	p.tell("send")
	buf, err := alloc.Receive[uint32](p.t.Context(), p.conn, dev)
	require.NoError(p.t, err)
	require.Equal(p.t, "ok", p.reply())
	return buf
}

// readLine does not read ahead, which would lose descriptors.
func readLine(r io.Reader) (string, error) {
	var line []byte
	for b := make([]byte, 1); ; line = append(line, b[0]) {
		if _, err := io.ReadFull(r, b); err != nil || b[0] == '\n' {
			return string(line), err
		}
	}
}

var ways = []string{"handle", "file", "pinned"}

func allocate(dev *driver.Device, way string, n int) (alloc.Buffer[uint32], error) {
	switch way {
	case "handle":
		return alloc.New[uint32](dev, alloc.DeviceMemory, n, alloc.ShareByHandle())
	case "file":
		return alloc.New[uint32](dev, alloc.DeviceMemory, n, alloc.ShareByFile())
	}
	return alloc.New[uint32](dev, alloc.PinnedMemory, n, alloc.ShareByFile())
}

func pattern(seed, n int) []uint32 {
	x := make([]uint32, n)
	for i := range x {
		x[i] = uint32(i)*2654435761 + uint32(seed)
	}
	return x
}

// side is what one process has: a device, and the buffer and event in play.
type side struct {
	ctx    context.Context
	dev    *driver.Device
	stream *driver.Stream
	buf    alloc.Buffer[uint32]
	event  *driver.Event
}

func newSide(t *testing.T, dev *driver.Device) *side {
	return &side{ctx: t.Context(), dev: dev, stream: gputest.Stream(t, dev)}
}

func (s *side) write(seed int) error {
	return async.Upload(s.ctx, s.stream, s.buf, pattern(seed, s.buf.Len()))
}

func (s *side) fill(seed int) error { return errors.Join(s.write(seed), s.stream.Wait(s.ctx)) }

// check reads through the GPU, and through the CPU too where it can.
func (s *side) check(seed int) error {
	got, want := make([]uint32, s.buf.Len()), pattern(seed, s.buf.Len())
	if err := async.Download(s.ctx, s.stream, got, s.buf); err != nil {
		return err
	}
	host, _ := s.buf.Host()
	if !slices.Equal(got, want) || s.buf.Kind() == alloc.PinnedMemory && !slices.Equal(host, want) {
		return errors.New("differs")
	}
	return nil
}

// briefly reports whether wait ends within a moment.
func briefly(ctx context.Context, wait func(context.Context) error) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	err := wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return "waiting", nil
	}
	return "done", err
}

// TestAsPeer is the body of the process that goPeer starts.
func TestAsPeer(t *testing.T) {
	if !testutil.IsChild(t) {
		t.Skip("other tests run this in a process of its own")
	}
	// A simulated peer knows the GPU by another ordinal.
	sim, err := cudatest.New(cudatest.Devices(2), cudatest.Visible(1, 0))
	require.NoError(t, err)
	dev, err := driver.Open(0)
	if errors.Is(err, driver.ErrUnavailable) {
		dev, err = sim.Open(1)
	}
	require.NoError(t, err)

	conn := unixConn(t, 3)
	commands := newSide(t, dev).commands(t, conn)
	for {
		line, err := readLine(conn)
		if err != nil {
			return
		}
		words := strings.Fields(line)
		reply, err := commands[words[0]](words[1:])
		if err = errors.Join(append(sim.Violations(), err)...); err != nil {
			reply = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
		_, err = fmt.Fprintln(conn, reply)
		require.NoError(t, err)
	}
}

type command func(args []string) (reply string, err error)

func (s *side) commands(t *testing.T, conn *net.UnixConn) map[string]command {
	number := func(word string) int {
		n, err := strconv.Atoi(word)
		require.NoError(t, err)
		return n
	}
	var release func()
	return map[string]command{
		"allocate": func(args []string) (_ string, err error) {
			s.buf, err = allocate(s.dev, args[0], number(args[1]))
			return "ok", err
		},
		"send": func([]string) (string, error) { return "ok", alloc.Send(s.ctx, conn, s.buf) },
		"receive": func([]string) (_ string, err error) {
			s.buf, err = alloc.Receive[uint32](s.ctx, conn, s.dev)
			return "ok", err
		},
		"export": func([]string) (string, error) {
			h, err := s.buf.Export()
			text, textErr := h.MarshalText()
			return string(text), errors.Join(err, textErr)
		},
		"write": func(args []string) (string, error) { return "ok", s.write(number(args[0])) },
		"fill":  func(args []string) (string, error) { return "ok", s.fill(number(args[0])) },
		"check": func(args []string) (string, error) { return "ok", s.check(number(args[0])) },
		"close": func([]string) (string, error) { return "ok", s.buf.Close() },
		"usage": func([]string) (string, error) { return usage(t), nil },

		"new_event": func([]string) (_ string, err error) {
			s.event, err = s.dev.NewEvent(driver.Interprocess())
			require.NoError(t, err)
			h, err := s.event.Export()
			text, textErr := h.MarshalText()
			return string(text), errors.Join(err, textErr)
		},
		"open_event": func(args []string) (_ string, err error) {
			var h driver.EventHandle
			require.NoError(t, h.UnmarshalText([]byte(args[0])))
			s.event, err = s.dev.OpenEvent(h)
			return "ok", err
		},
		"record":       func([]string) (string, error) { return "ok", s.stream.Record(s.event) },
		"wait_event":   func([]string) (string, error) { return "ok", s.stream.WaitEvent(s.event) },
		"stream_state": func([]string) (string, error) { return briefly(s.ctx, s.stream.Wait) },
		"stall": func([]string) (string, error) {
			release = gputest.Stall(t, s.stream)
			return "ok", nil
		},
		"release": func([]string) (string, error) {
			release()
			return "ok", nil
		},
	}
}

// usage counts this process's descriptors, and its mappings of the driver's or the
// simulator's files.
func usage(t *testing.T) string {
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	mappings := strings.Count(string(maps), "/dev/nvidia") + strings.Count(string(maps), "/memfd:")
	return fmt.Sprintf("%d descriptors, %d mappings", len(descriptors), mappings)
}
