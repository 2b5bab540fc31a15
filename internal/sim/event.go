package sim

import (
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// event is a CUDA event. Its latest record is either work in a stream (record) or
// a point in a graph capture (captured). Both are nil until it is recorded.
type event struct {
	owned
	timed    bool
	record   *op
	captured *capturePoint

	interprocess bool
	shared       *sharedEvent // set if other processes may hold the event
}

func (*event) count(n *Objects) { n.Events++ }

func (e *event) discard(*Sim) {
	if e.shared != nil {
		e.shared.unref()
	}
}

// EventCreate implements [calls.Streams].
func (s *Sim) EventCreate(c cu.Context, flags calls.EventFlags) (cu.Event, error) {
	x, err := s.enter("cuEventCreate", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	const blockingSync = 1
	e := &event{owned: owned{x}, timed: flags&calls.EventDisableTiming == 0, interprocess: flags&calls.EventInterprocess != 0}
	if flags&^(blockingSync|calls.EventDisableTiming|calls.EventInterprocess) != 0 || e.interprocess && e.timed {
		return 0, cu.ErrorInvalidValue
	}
	if e.interprocess && canShare {
		if e.shared, err = newSharedEvent(); err != nil {
			return 0, err
		}
	}
	return cu.Event(s.add(e)), nil
}

// EventDestroy implements [calls.Streams].
func (s *Sim) EventDestroy(c cu.Context, h cu.Event) error {
	return destroy[*event](s, "cuEventDestroy", c, "event", uintptr(h))
}

// EventRecord implements [calls.Streams].
func (s *Sim) EventRecord(c cu.Context, h cu.Event, hs cu.Stream) error {
	st, err := s.enterStream("cuEventRecord", c, hs)
	defer s.leave()
	if err != nil {
		return err
	}
	e, err := find[*event](s, st.ctx, "event", uintptr(h))
	if err != nil {
		return err
	}
	if cp := st.capture; cp != nil {
		if cp.invalid {
			return cu.ErrorStreamCaptureInvalidated
		}
		e.record, e.captured = nil, cp.point(st)
		return nil
	}
	w := &work{what: s.call}
	if e.shared != nil {
		w.retire = e.shared.record()
	}
	e.record, e.captured = s.enqueue(st, w, nil), nil
	return nil
}

// checkNotCaptured refuses an event that was last recorded in a capture.
func (e *event) checkNotCaptured() error {
	switch {
	case e.captured == nil:
		return nil
	case e.captured.capture.ended:
		return cu.ErrorInvalidValue
	}
	return e.captured.capture.invalidate(cu.ErrorCapturedEvent)
}

// EventQuery implements [calls.Streams].
func (s *Sim) EventQuery(c cu.Context, h cu.Event) (done bool, err error) {
	e, err := enterWith[*event](s, "cuEventQuery", c, "event", uintptr(h))
	defer s.leave()
	if err == nil {
		err = e.checkNotCaptured()
	}
	if err != nil || e.record != nil && !s.poll(e.record) {
		return false, err
	}
	return e.shared == nil || e.shared.reached(e.shared.newest()), nil
}

// EventSynchronize implements [calls.Streams]. For an interprocess event, it waits
// only for a record made in this process.
func (s *Sim) EventSynchronize(c cu.Context, h cu.Event) error {
	e, err := enterWith[*event](s, "cuEventSynchronize", c, "event", uintptr(h))
	defer s.leave()
	if err == nil {
		err = e.checkNotCaptured()
	}
	if err != nil || e.record == nil {
		return err
	}
	return s.await(e.record)
}

// EventElapsedTime implements [calls.Streams].
func (s *Sim) EventElapsedTime(c cu.Context, start, end cu.Event) (ms float32, err error) {
	x, err := s.enter("cuEventElapsedTime", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	var records [2]*op
	for i, h := range []cu.Event{start, end} {
		e, err := find[*event](s, x, "event", uintptr(h))
		if err == nil {
			err = e.checkNotCaptured()
		}
		if err != nil {
			return 0, err
		}
		if !e.timed || e.record == nil {
			return 0, cu.ErrorInvalidHandle
		}
		records[i] = e.record
	}
	if !s.poll(records[0]) || !s.poll(records[1]) {
		return 0, cu.ErrorNotReady
	}
	return float32(records[1].doneAt.Sub(records[0].doneAt)) / float32(time.Millisecond), nil
}

// StreamWaitEvent implements [calls.Streams]. The event may be another device's.
func (s *Sim) StreamWaitEvent(c cu.Context, hs cu.Stream, h cu.Event) error {
	st, err := s.enterStream("cuStreamWaitEvent", c, hs)
	defer s.leave()
	if err != nil {
		return err
	}
	e, err := find[*event](s, nil, "event", uintptr(h))
	switch {
	case err != nil:
		return err
	case e.captured != nil:
		return e.captured.join(st)
	case st.capture != nil && st.capture.invalid:
		return cu.ErrorStreamCaptureInvalidated
	case e.record == nil && e.shared == nil:
		return nil
	case st.capture != nil:
		return st.capture.invalidate(cu.ErrorStreamCaptureIsolation)
	}
	w := &work{what: s.call}
	if e.shared != nil {
		w.run, w.retire = e.shared.wait(st.ctx)
	}
	s.enqueue(st, w, e.record)
	return nil
}
