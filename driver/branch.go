package driver

// Fork returns a new stream, whose work starts after what s has queued so far and
// then runs beside that of s. End it with [Stream.Join].
//
// If s is being captured, the new stream is a branch of the same graph, and the
// capture fails unless it is joined. So one function serves with and without a graph.
func (s *Stream) Fork() (*Stream, error) {
	branch, err := s.core().Fork("fork stream")
	return publicStream(branch), err
}

// Join makes later work on s wait for all the work of a stream from [Stream.Fork],
// and closes that stream. It does not block the host. If a kernel or a host function
// panics on the branch, the next wait on s reports it.
func (s *Stream) Join(branch *Stream) error { return s.core().Join("join stream", branch.core()) }
