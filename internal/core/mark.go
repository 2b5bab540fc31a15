package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Mark is a point in a stream's work: the end of the operation with a sequence
// number. The zero Mark counts as reached.
type Mark struct {
	stream *Stream
	seq    uint64
}

// Tail returns the mark of the end of the work queued so far, without calling the
// driver. On a stream that is being captured it returns the zero Mark, because
// that work never runs there.
func (s *Stream) Tail() Mark {
	switch {
	case s.capture != nil:
		return Mark{}
	case s.exposed.Load():
		return Mark{s, s.queued.Add(1)} // a new number stands for whatever other code has queued
	}
	return Mark{s, s.queued.Load()}
}

// Checkpoint is Tail with its event recorded before any later work, so that waiting
// for the mark never includes that. It does not block.
func (s *Stream) Checkpoint(op string) (Mark, error) {
	m, err := s.checkedTail(op)
	if err != nil {
		return Mark{}, err
	}
	return m, s.dev.Wrap(op, s.requestEvent(m.seq))
}

func (s *Stream) checkedTail(op string) (Mark, error) {
	if err := s.Check(op); err != nil {
		return Mark{}, err
	}
	if s.capture != nil {
		return Mark{}, cudaerr.Wrap(op, cudaerr.ErrCapturing)
	}
	return s.Tail(), nil
}

// Wait waits for the work queued so far.
func (s *Stream) Wait(ctx context.Context, op string) error {
	m, err := s.checkedTail(op)
	if err != nil {
		return err
	}
	if err := m.Wait(ctx); err != nil {
		return cudaerr.Wrap(op, err)
	}
	if s.failure.Load() != nil {
		if err := s.failure.Swap(nil); err != nil {
			return cudaerr.Wrap(op, *err)
		}
	}
	return cudaerr.Wrap(op, s.TakePanic())
}

// Throttle keeps the host from getting so far ahead of s that the driver's queue
// fills, since a call that blocks there cannot be cancelled.
//
// Each caller adds the cost of its work to a sum. Whenever the sum exceeds window,
// that caller waits for the work that was queued before the sum began, and a new
// sum begins.
func (s *Stream) Throttle(ctx context.Context, op string, cost, window int64) error {
	if s.backlog.Add(cost) <= window {
		return nil
	}
	if err := (Mark{s, s.backlogStart.Load()}).Wait(ctx); err != nil {
		return cudaerr.Wrap(op, err)
	}
	m, err := s.Checkpoint(op)
	if err == nil {
		s.backlogStart.Store(m.seq)
		s.backlog.Store(cost)
	}
	return err
}

// Stream returns the stream that m is on, or nil for the zero Mark.
func (m Mark) Stream() *Stream { return m.stream }

// Last reports whether nothing has been queued on m's stream since m.
func (m Mark) Last() bool { return m.stream != nil && m.stream.queued.Load() == m.seq }

// Before reports whether m is no later than n, a mark of the same stream.
func (m Mark) Before(n Mark) bool { return m.seq <= n.seq }

// Reached reports whether m is already known to have been passed. It never
// calls the driver.
func (m Mark) Reached() bool { return m.stream == nil || m.stream.done.Load() >= m.seq }

// Poll asks the driver whether m has been passed, and does not wait. After a
// fault it returns the fault.
func (m Mark) Poll() (bool, error) {
	s := m.stream
	if s == nil {
		return true, nil
	}
	// Closing a stream that has faulted makes all its marks count as reached. Reading
	// the health second keeps that from looking like success.
	reached := m.Reached()
	if err := s.dev.Health(); err != nil || reached {
		return err == nil, err
	}
	if s.recorded.Load() < m.seq {
		err := s.requestEvent(m.seq)
		if failed := s.recordErr.Swap(nil); err == nil && failed != nil && s.recorded.Load() < m.seq {
			err = *failed
		}
		if err != nil {
			return false, s.dev.Wrap("wait", err)
		}
	}
	done, err := s.pollUpTo(m.seq)
	err = cmp.Or(err, s.dev.Health())
	return done >= m.seq && err == nil, err
}

// Done reports, without waiting, whether nothing before m can still run: it
// has been passed, or the context has faulted.
func (m Mark) Done() bool {
	ok, _ := m.Poll()
	return ok || m.stream.dev.Health() != nil
}

// Wait waits until m has been passed, ctx ends or the context faults.
func (m Mark) Wait(ctx context.Context) error {
	s := m.stream
	if s == nil {
		return nil
	}
	if !m.Reached() {
		if ctx == nil {
			return errNilContext
		}
		if err := s.ensureEvent(ctx, m.seq); err != nil {
			return s.dev.Wrap("wait", err)
		}
		if err := s.dev.await(ctx, s, m.seq, &s.history); err != nil {
			return err
		}
	}
	return s.dev.Health()
}

// WaitUninterruptibly waits until no work before m can still run, as is needed
// before freeing memory. A fault counts as that. If waiting for an event fails, it
// synchronises the stream instead, and fails only if that does too.
func (m Mark) WaitUninterruptibly() error {
	s := m.stream
	if m.Reached() || s.dev.IgnoreIfFaulted(m.Wait(context.Background())) == nil {
		return nil
	}
	err := s.whileOpen(func(t calls.Table) error {
		if err := s.checkForeignCapture(t); err != nil {
			return err
		}
		return s.synchronize(t, s.queued.Load())
	})
	if errors.Is(err, cudaerr.ErrClosed) {
		err = m.Wait(context.Background())
	}
	return s.dev.IgnoreIfFaulted(err)
}
