package core

import (
	"cmp"
	"errors"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// clock is a vector clock over the streams of a capture. A stream's work is divided
// into epochs, counted from 1, at each point that another stream can wait for. A
// stream's clock has its own current epoch, and the last that it follows of each other.
type clock []int

func (c clock) get(stream int) int {
	if stream >= len(c) {
		return 0
	}
	return c[stream]
}

func (c *clock) set(stream, epoch int) {
	for len(*c) <= stream {
		*c = append(*c, 0)
	}
	(*c)[stream] = epoch
}

// CapturePoint is a point in a captured stream, for others of its capture to wait for.
type CapturePoint struct {
	event cu.Event
	clock clock
}

// CapturePoint returns the end of the work captured on s so far.
func (s *Stream) CapturePoint(op string) (CapturePoint, error) { return s.capturePoint(op, false) }

// capturePoint also closes s if last is set.
func (s *Stream) capturePoint(op string, last bool) (p CapturePoint, err error) {
	err = s.dev.Call(op, func(t calls.Table, c cu.Context) error {
		p.event, err = RetryOutOfMemory(s.dev, func() (cu.Event, error) { return t.EventCreate(c, calls.EventDisableTiming) })
		if err != nil {
			return err
		}
		kept := false
		err := s.Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
			if err := t.EventRecord(c, p.event, h); err != nil {
				return err
			}
			cp := s.capture
			cp.mu.Lock()
			defer cp.mu.Unlock()
			cp.events, p.clock, kept = append(cp.events, p.event), slices.Clone(cp.clock), true
			if last {
				s.closed.Store(true)
			} else {
				cp.clock[cp.index]++
			}
			return nil
		})
		if !kept {
			_ = t.EventDestroy(c, p.event) // the first error says more
		}
		return err
	})
	return p, err
}

// AfterCapturePoint makes later work on s wait for p, a point of the same capture.
func (s *Stream) AfterCapturePoint(op string, p CapturePoint) error {
	return s.Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
		if err := t.StreamWaitEvent(c, h, p.event); err != nil {
			return err
		}
		s.capture.follow(p)
		return nil
	})
}

func (cp *capturingStream) follow(p CapturePoint) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	for i, epoch := range p.clock {
		cp.clock.set(i, max(epoch, cp.clock.get(i)))
	}
}

// Fork returns a new stream whose work follows what s has queued so far. If s is
// being captured, the new stream is a branch of that capture, and has no priority.
func (s *Stream) Fork(op string, priority int) (*Stream, error) {
	if s.Valid() && s.capture != nil {
		return s.forkCapture(op)
	}
	if err := s.CheckNotCapturing(op); err != nil {
		return nil, err
	}
	branch, err := s.dev.NewStream(priority)
	if err != nil {
		return nil, cudaerr.Wrap(op, err)
	}
	if err := branch.After(op, s.Tail()); err != nil {
		_ = branch.Close() // the first error says more
		return nil, err
	}
	branch.forked = true
	return branch, nil
}

func (s *Stream) forkCapture(op string) (branch *Stream, err error) {
	p, err := s.CapturePoint(op)
	if err != nil {
		return nil, err
	}
	err = s.dev.Call(op, func(t calls.Table, c cu.Context) error {
		handle, err := s.dev.createStream(0)
		if err != nil {
			return err
		}
		// Under the queue lock of an open stream, the capture cannot have been stopped.
		err = s.whileOpen(func(t calls.Table) error {
			if err := t.StreamWaitEvent(c, handle, p.event); err != nil {
				return err
			}
			branch = s.capture.addStream(s.dev, &Stream{handle: handle, forked: true})
			branch.capture.follow(p)
			return nil
		})
		if err != nil {
			return errors.Join(err, t.StreamDestroy(c, handle))
		}
		return nil
	})
	return branch, err
}

// Join makes later work on s wait for all the work of branch, and closes branch.
func (s *Stream) Join(op string, branch *Stream) error {
	if err := cmp.Or(s.Check(op), branch.Check(op)); err != nil {
		return err
	}
	switch {
	case !branch.forked || branch == s:
		return cudaerr.Wrap(op, cudaerr.Invalid("only another stream that came from Fork can be joined"))
	case !s.dev.SameGPU(branch.dev):
		return cudaerr.Wrap(op, cudaerr.Invalid("the two streams belong to different GPUs"))
	case s.capture == nil && branch.capture == nil:
		return s.joinRunning(op, branch)
	case s.capture == nil || branch.capture == nil || s.capture.capture != branch.capture.capture:
		return cudaerr.Wrap(op, cudaerr.Explain(cudaerr.ErrCapturing, "the two streams are not of one capture"))
	}
	// The branch keeps its handle until the capture ends.
	p, err := branch.capturePoint(op, true)
	if err != nil {
		return err
	}
	return s.AfterCapturePoint(op, p)
}

func (s *Stream) joinRunning(op string, branch *Stream) error {
	if err := s.After(op, branch.Tail()); err != nil {
		return err
	}
	// Nobody will wait for the branch, so s reports what goes wrong on it.
	s.inheritPanics(branch)
	branch.joinedTo.Store(s)
	if err := branch.failure.Swap(nil); err != nil {
		s.fail(err)
	}
	return cudaerr.Wrap(op, branch.Close())
}

// fail leaves err for the next Wait on s, or on the stream that s has joined.
func (s *Stream) fail(err *error) {
	s.failure.CompareAndSwap(nil, err)
	if next := s.joinedTo.Load(); next != nil {
		if err := s.failure.Swap(nil); err != nil {
			next.fail(err)
		}
	}
}

// checkJoined returns an error if a branch is still open.
func (cp *capture) checkJoined() error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	for i, branch := range cp.streams[1:] {
		if !branch.Closed() {
			return cudaerr.Invalid("the stream from call %d of Fork was not given to Join before the capture ended", i+1)
		}
	}
	return nil
}
