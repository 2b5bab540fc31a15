package core

import "errors"

// AbortableOwner is the Owner of an object whose queued work can be cut short, as that of a
// communicator is when another rank has gone.
type AbortableOwner interface {
	Owner
	// AbortCause says why the object was aborted. It must not block.
	AbortCause() error
}

// abortError is a stream's failure that has left its work with undefined results.
type abortError struct{ error }

func (e abortError) Unwrap() error { return e.error }

// Abort refuses all further work that uses o, graphs' replays included. Each stream that may be
// using o reports that wherever it would report a kernel's panic, so that no download returns
// the undefined results as good. The owner is an [AbortableOwner].
func (o *Object) Abort() {
	o.list.Lock()
	o.aborted = true
	o.useInterval.Store(0)
	pending := o.fence()
	o.list.Unlock()

	var err error = abortError{o.owner.(AbortableOwner).AbortCause()}
	for m := range pending.Marks() {
		m.stream.failure.Store(nil) // a host function's panic matters less
		m.stream.fail(&err)
	}
}

// findAbort returns the stream's failure if that came from Abort. take removes it.
func (s *Stream) findAbort(take bool) error {
	err := s.failure.Load()
	if err == nil || !errors.As(*err, new(abortError)) {
		return nil
	}
	if take {
		s.failure.CompareAndSwap(err, nil)
	}
	return *err
}
