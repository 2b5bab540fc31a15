package driver

import (
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
)

// Fork returns a new stream, whose work starts after what s has queued so far and
// then runs beside that of s. End it with [Stream.Join].
//
// If s is being captured, the new stream is a branch of the same graph, and the
// capture fails unless it is joined. So one function serves with and without a graph.
//
// The new stream has the priority of s, unless [Priority] gives it another. In a capture
// that option fails with [ErrCapturing]: all of a graph runs at the priority of the
// stream that replays it.
func (s *Stream) Fork(options ...StreamOption) (*Stream, error) {
	const op = "fork stream"
	if err := s.core().Check(op); err != nil {
		return nil, err
	}
	o := funcopt.Apply(options)
	switch {
	case !o.hasPriority:
		o.priority = s.core().Priority()
	case s.core().Capturing():
		return nil, cudaerr.Wrap(op, cudaerr.Explain(cudaerr.ErrCapturing, "a graph's branch cannot have a priority of its own"))
	default:
		if err := s.Device().checkPriority(o.priority); err != nil {
			return nil, cudaerr.Wrap(op, err)
		}
	}
	branch, err := s.core().Fork(op, o.priority)
	return publicStream(branch), err
}

// Join makes later work on s wait for all the work of a stream from [Stream.Fork],
// and closes that stream. It does not block the host. If a kernel or a host function
// panics on the branch, the next wait on s reports it.
func (s *Stream) Join(branch *Stream) error { return s.core().Join("join stream", branch.core()) }
