package cudatest

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/sim"
)

// Simulator is a CUDA driver with simulated GPUs. It shares nothing with other
// simulators or with a real driver, and is safe from any goroutine. It needs no
// closing, though its devices do.
type Simulator struct{ sim *sim.Sim }

// New makes a simulator. With no options it has one GPU like an H100, with 16 GiB
// of memory and a CUDA 13.0 driver. Tests usually call [Simulated] instead.
func New(options ...Option) (*Simulator, error) {
	const op = "make simulator"
	set := funcopt.Apply(options)
	if set.err != nil {
		return nil, cudaerr.Wrap(op, set.err)
	}
	s, err := sim.New(set.Config)
	if err != nil {
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("%v", err))
	}
	return &Simulator{s}, nil
}

// SimulatorOf returns the simulator behind a device, or nil if the device is real.
func SimulatorOf(dev *driver.Device) *Simulator {
	if !dev.Simulated() {
		return nil
	}
	table := bridge.CoreDevice(dev).Driver()
	if s, ok := table.(*sim.Sim); ok {
		return &Simulator{s}
	}
	return nil
}

func (s *Simulator) check(op string) error {
	if s == nil || s.sim == nil {
		return cudaerr.Wrap(op, cudaerr.Invalid("the simulator is nil or did not come from New"))
	}
	return nil
}

// Open opens a simulated GPU, as [driver.Open] does a real one. The caller closes it.
func (s *Simulator) Open(ordinal int) (*driver.Device, error) {
	if err := s.check("open device"); err != nil {
		return nil, err
	}
	d, err := core.Open(s.sim, ordinal)
	return bridge.PublicDevice(d), err
}

// AnyCall stands for every driver function in [Simulator.Fail] and [Simulator.Calls].
const AnyCall = sim.AnyCall

// Fail makes the nth call from now to a driver function return code and do
// nothing. Calls count from 1; if nth is 0, every call fails. The function is
// named as in C, with no version suffix: "cuMemAlloc", "cuLaunchKernel".
//
// Calling stop withdraws the failure. It returns the function that last failed,
// or "" if none has, which ends a loop that fails each call in turn.
func (s *Simulator) Fail(function string, nth int, code cu.Result) (stop func() (failed string), err error) {
	const op = "inject failure"
	if err := s.check(op); err != nil {
		return nil, err
	}
	f, err := s.sim.Fail(function, nth, code)
	if err != nil {
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("%v", err))
	}
	return f.Stop, nil
}

// Calls returns how often a driver function has been called, or -1 if the
// simulator has no function of that name.
func (s *Simulator) Calls(function string) int {
	if s.check("") != nil {
		return -1
	}
	return s.sim.Calls(function)
}

// Fault breaks an open GPU as a faulting kernel does: its queued work is dropped,
// and calls return code, such as [cu.ErrorIllegalAddress], from then on. As with
// a real GPU in one process, opening it again does not help.
func (s *Simulator) Fault(ordinal int, code cu.Result) error {
	const op = "inject fault"
	if err := s.check(op); err != nil {
		return err
	}
	if err := s.sim.Fault(ordinal, code); err != nil {
		return cudaerr.Wrap(op, cudaerr.Invalid("%v", err))
	}
	return nil
}

// Violations returns the misuse seen since it was last called: a kernel's mistake,
// such as a race or an access out of bounds; a copy out of range, use after free, a
// double free, a release of memory or a module that queued work still uses, a stale
// handle, the wrong context, or a Go function that does not match its kernel. A test
// that expects one takes it from here, so that it does not fail at its end.
func (s *Simulator) Violations() []error {
	if err := s.check("read violations"); err != nil {
		return []error{err}
	}
	return s.sim.Violations()
}
