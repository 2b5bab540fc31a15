package driver

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Do lets another library queue work on s, inside a capture or outside one. It
// declares the memory of that work as [Stream.Use] does, runs fn as [Device.Do] does,
// and returns fn's error unchanged.
//
// fn must tell the library the handle every time, as with cublasSetStream. A library
// that remembers an earlier one queues its work on that other stream: a graph then
// lacks the work, and the handle of a finished capture no longer exists.
func (s *Stream) Do(fn func(cu.Stream) error, memory ...Memory) error {
	const op = "run library call"
	if fn == nil {
		return cudaerr.Wrap(op, errNilFunc)
	}
	if err := s.Use(memory...); err != nil {
		return cudaerr.Wrap(op, err)
	}
	var handle cu.Stream
	err := s.core().Enqueue(op, func(_ calls.Table, _ cu.Context, h cu.Stream) error {
		s.core().Expose()
		handle = h
		return nil
	})
	if err != nil {
		return err
	}
	return s.core().ObserveForeign(op, func() error {
		return s.Device().Do(func() error { return fn(handle) })
	})
}
