package share_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
)

// These tests are the table in docs/sharing.md of what is left when one side goes.

// survivors takes a buffer by each way, and checks them all after the peer has
// dealt with its own.
func survivors(t *testing.T, s *side, p *peer, afterEach, afterAll func()) (stale alloc.Handle) {
	var bufs []alloc.Buffer[uint32]
	for i, way := range ways {
		bufs = append(bufs, p.take(s.dev, way, short))
		p.do("fill", i)
		if way == "handle" {
			stale = exported(t, p)
		}
		afterEach()
	}
	afterAll()
	for i, way := range ways {
		s.buf = bufs[i]
		assert.NoError(t, s.check(i), way)
		assert.NoError(t, s.fill(9), way)
		assert.NoError(t, s.check(9), way)
		assert.NoError(t, s.buf.Close(), way)
	}
	return stale
}

func TestExporterIsKilled(t *testing.T) {
	t.Parallel()
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	stale := survivors(t, s, p, func() {}, p.kill)

	_, err := alloc.Open[uint32](s.dev, stale)
	assert.ErrorContains(t, err, "that still has the memory")
	_, err = alloc.Receive[uint32](t.Context(), p.conn, s.dev)
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, s.dev.Health())
}

func TestExporterClosesFirst(t *testing.T) {
	t.Parallel()
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	survivors(t, s, p, func() { p.do("close") }, func() {
		p.do("allocate", "handle", short) // which would take the same memory if it were free
		p.do("fill", 77)
	})
}

func TestImporterIsKilled(t *testing.T) {
	t.Parallel()
	s, p := newSide(t, gputest.Device(t)), goPeer(t)
	var bufs []alloc.Buffer[uint32]
	for _, way := range ways {
		exchangePart(t, s, p, way)
		bufs = append(bufs, s.buf)
	}
	p.kill()

	next := goPeer(t)
	for i, way := range ways {
		s.buf = bufs[i]
		assert.NoError(t, s.check(2), way)
		assert.Error(t, alloc.Send(t.Context(), p.conn, s.buf), way)
		next.give(s.buf)
		exchange(t, s, next)
		next.do("close")
	}
}

// The consumer whose stream gets stuck is another process, so that it can be killed.
func TestProducerIsKilledBeforeItsEvent(t *testing.T) {
	t.Parallel()
	dev, producer, consumer := gputest.Device(t), goPeer(t), goPeer(t)
	text := producer.ask("new_event")
	var h driver.EventHandle
	require.NoError(t, h.UnmarshalText([]byte(text)))
	event, err := dev.OpenEvent(h)
	require.NoError(t, err)
	consumer.do("open_event", text)

	producer.do("stall")
	producer.do("record")
	consumer.do("wait_event")
	producer.kill()
	assert.Equal(t, "waiting", consumer.ask("stream_state"))

	// Waiting on the host loses nothing.
	assert.ErrorIs(t, event.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	assert.NoError(t, event.Close())
	s := gputest.Stream(t, dev)
	assert.Equal(t, pattern(1, short), gputest.Download(t, s, gputest.Upload(t, s, pattern(1, short))))
}
