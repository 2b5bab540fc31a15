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
type abortError struct {
	error
	end Mark // after that work
}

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

	cause := o.owner.(AbortableOwner).AbortCause()
	for m := range pending.Marks() {
		var err error = abortError{cause, Mark{m.stream, m.stream.queued.Load()}}
		m.stream.failure.Store(nil) // a host function's panic matters less
		m.stream.fail(&err)
	}
}

// findAbort returns the failure of m's stream if that came from Abort. take removes it,
// unless some of the aborted work may be after m.
func (m Mark) findAbort(take bool) error {
	s := m.stream
	err := s.failure.Load()
	if err == nil {
		return nil
	}
	var abort abortError
	if !errors.As(*err, &abort) {
		return nil
	}
	// The work may have been on a branch that s has joined since.
	if take && (abort.end.stream == s && abort.end.Before(m) || s.queued.Load() <= m.seq) {
		s.failure.CompareAndSwap(err, nil)
	}
	return *err
}
