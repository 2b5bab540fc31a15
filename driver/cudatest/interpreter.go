package cudatest

import (
	"context"
	"io"
	"testing"
	"time"
)

// NoRaceChecks turns off the search for races in interpreted kernels, and for
// reads of an asynchronous copy before its wait. Kernels then run faster. It is
// also for kernels whose races are known and harmless.
func NoRaceChecks() Option { return func(s *settings) { s.NoRaceChecks = true } }

// KernelTimeout sets how long an interpreted kernel may run. A kernel that runs
// longer is a violation, and faults its device. The default is one minute.
func KernelTimeout(limit time.Duration) Option {
	return func(s *settings) {
		s.require(limit > 0, "the time limit for a kernel cannot be %v", limit)
		s.KernelTimeout = limit
	}
}

// KernelOutput sets where the printf of an interpreted kernel writes. The default is [os.Stdout].
func KernelOutput(w io.Writer) Option {
	return func(s *settings) {
		s.require(w != nil, "the writer for kernels' output is nil")
		s.Output = w
	}
}

// stopKernelsAtEnd keeps a kernel that never ends from holding up the test's
// clean-up functions. The caller's own runs last, and ends by calling the result.
func (s *Simulator) stopKernelsAtEnd(t testing.TB) (finish func()) {
	const grace = time.Second
	done, stopped := make(chan struct{}), make(chan []string, 1)
	cancel := context.AfterFunc(t.Context(), func() { stopped <- s.sim.StopKernels(grace, done) })
	return func() {
		t.Helper()
		if close(done); cancel() {
			return
		}
		for _, kernel := range <-stopped {
			t.Logf("%s was still running at the end of the test, and was stopped", kernel)
		}
	}
}
