package share_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
)

const (
	long  = 600_003 // more than one 2 MiB block of uint32
	short = 4096    // little enough to upload behind a stalled stream
)

// exchange checks that each process sees what the other writes.
func exchange(t *testing.T, s *side, p *peer) {
	t.Helper()
	require.NoError(t, s.fill(1))
	p.do("check", 1)
	require.Equal(t, "differs", p.ask("check", 2))
	p.do("fill", 2)
	require.NoError(t, s.check(2))
}

// exchangePart gives the peer part of an allocation, and checks that the rest stays zero.
func exchangePart(t *testing.T, s *side, p *peer, way string) {
	t.Helper()
	whole, err := allocate(s.dev, way, long)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, whole.Close()) })
	s.buf = whole.Slice(1001, long-7)
	p.give(s.buf)
	exchange(t, s, p)
	assert.Equal(t, make([]uint32, 1001), gputest.Download(t, s.stream, whole.Slice(0, 1001)))
	assert.Equal(t, make([]uint32, 7), gputest.Download(t, s.stream, whole.Slice(long-7, long)))
}

func TestDataPassesBothWays(t *testing.T) {
	t.Parallel()
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	for _, way := range ways {
		t.Log(way)
		exchangePart(t, s, p, way)
		p.do("close")

		s.buf = p.take(s.dev, way, long)
		assert.Equal(t, way == "pinned", s.buf.Kind() == alloc.PinnedMemory)
		assert.Equal(t, make([]uint32, long), gputest.Download(t, s.stream, s.buf))
		exchange(t, s, p)
		require.NoError(t, s.buf.Close())
		p.do("close")
	}
}

func exported(t *testing.T, p *peer) (h alloc.Handle) {
	t.Helper()
	require.NoError(t, h.UnmarshalText([]byte(p.ask("export"))))
	return h
}

func TestAnotherProcessesHandleOpensTwice(t *testing.T) {
	t.Parallel()
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	first := p.take(s.dev, "handle", short)
	var err error
	s.buf, err = alloc.Open[uint32](s.dev, exported(t, p))
	require.NoError(t, err)
	require.NoError(t, first.Close())
	exchange(t, s, p)
	require.NoError(t, s.buf.Close())
}

func TestSmallExportsShareNoBlock(t *testing.T) {
	t.Parallel()
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	for range 3 {
		p.do("allocate", "handle", 10)
		p.do("fill", 5)
	}
	// The raw handle opens all that an importer can reach.
	var err error
	s.buf, err = alloc.Open[uint32](s.dev, alloc.RawHandle(exported(t, p).Raw()))
	require.NoError(t, err)
	defer s.buf.Close()
	require.Equal(t, 2<<20, s.buf.Size())
	if !s.dev.Simulated() {
		assert.Zero(t, s.buf.Addr()%(2<<20))
	}
	assert.Equal(t, append(pattern(5, 10), make([]uint32, s.buf.Len()-10)...), gputest.Download(t, s.stream, s.buf))
}

func TestEventOrdersTwoProcesses(t *testing.T) {
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	s.buf = p.take(s.dev, "file", short)
	defer s.buf.Close()
	var h driver.EventHandle
	require.NoError(t, h.UnmarshalText([]byte(p.ask("new_event"))))
	event, err := s.dev.OpenEvent(h)
	require.NoError(t, err)

	p.do("stall")
	p.do("write", 3)
	p.do("record")
	require.NoError(t, s.stream.WaitEvent(event))
	state, err := briefly(t.Context(), s.stream.Wait)
	require.NoError(t, err)
	assert.Equal(t, "waiting", state)
	p.do("release")
	require.NoError(t, s.check(3))

	// The process that opened the event can be the producer too.
	release := gputest.Stall(t, s.stream)
	require.NoError(t, s.write(4))
	require.NoError(t, s.stream.Record(event))
	p.do("wait_event")
	assert.Equal(t, "waiting", p.ask("stream_state"))
	release()
	p.do("check", 4)
}

func TestRoundsLeakNothing(t *testing.T) {
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	run := func(way string, rounds int) {
		for i := range rounds {
			var err error
			s.buf, err = allocate(s.dev, way, short)
			require.NoError(t, err)
			p.give(s.buf)
			if i%100 == 0 {
				exchange(t, s, p)
			}
			p.do("close")
			require.NoError(t, s.buf.Close())
		}
	}
	for _, way := range ways {
		rounds := 1000
		switch {
		case s.dev.Simulated():
			rounds = 20
		case way == "pinned":
			rounds = 200 // pinning is slow, and the rest is as for "file"
		}
		run(way, 2) // for whatever is set up on first use
		here, there := usage(t), p.ask("usage")
		// Other programs on the GPU change its free memory too, but not every time.
		lost := int64(1)
		for try := 0; try < 3 && lost > 0; try++ {
			before, start := free(t, s.dev), time.Now()
			run(way, rounds)
			lost = before - free(t, s.dev)
			t.Logf("%s: %d rounds in %v lost %d bytes; %s (simulated: %t)", way, rounds, time.Since(start), lost, usage(t), s.dev.Simulated())
		}
		assert.LessOrEqual(t, lost, int64(0), way)
		assert.Equal(t, here, usage(t), way)
		assert.Equal(t, there, p.ask("usage"), way)
	}
}

func free(t *testing.T, dev *driver.Device) int64 {
	free, _, err := dev.MemoryInfo()
	require.NoError(t, err)
	return free
}
