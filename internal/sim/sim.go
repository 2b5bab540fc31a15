// Package sim is a CUDA driver written in Go: a [calls.Table] that needs no GPU.
//
// It answers as the real driver does, error codes included, and is stricter
// where the hardware tolerates a mistake. Misuse that would corrupt memory on a GPU, or that
// works there by luck, is refused and listed in [Sim.Violations].
//
// # Streams
//
// Queued work is lazy. It runs when something asks for its result (a query, a
// synchronisation, or another stream that waits for it), or else after a seeded
// delay of up to two milliseconds. So if a program forgets to make one stream
// wait for another, the two usually run in the wrong order and the test fails.
//
// # The race detector
//
// One mutex guards the bookkeeping, and the goroutines that copy memory and run
// kernels do not take it. The detector sees only the ordering that CUDA
// promises, and so reports a race between the host and a stream, or between two
// streams, even when the bytes came out right.
package sim

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// Config describes a simulated machine. The zero value is one GPU like an H100.
type Config struct {
	Devices int // default 1
	// Visible lists the devices that can be seen, in order, as
	// CUDA_VISIBLE_DEVICES does. A device's UUID and PCI address follow it. Nil
	// shows them all, and an empty list none.
	Visible []int

	Memory       int64 // bytes on each device; default 16 GiB, or 1 GiB on 32-bit systems
	PinnedMemory int64 // bytes of host memory that can be pinned; the same default

	// Sparse makes allocations of megabytes cost only the pages that are used, as the
	// largest always do. The race detector may then not see what touches them.
	Sparse bool

	DriverVersion int // 1000*major + 10*minor; default 13000
	Major, Minor  int // compute capability; default 9.0
	NoPeerAccess  bool

	// MIGInstance, unless it is 0, makes each device the compute instance of that
	// number within its GPU. All the instances of a GPU can share memory.
	MIGInstance int
	// BatchesWork keeps queued work from starting until something asks for its result.
	BatchesWork bool

	Attributes map[cu.DeviceAttribute]int // overrides, on every device

	Seed    uint64             // decides how far each stream lags, and the order of a block's warps
	Kernels map[string]*Kernel // consulted before those given to Register

	// These are for interpreted kernels.
	NoRaceChecks  bool
	KernelTimeout time.Duration // default DefaultKernelTimeout
	Output        io.Writer     // for printf; default os.Stdout
}

// Sim is one simulated driver, independent of every other. It needs no closing:
// it holds goroutines and system resources only while a context is retained.
type Sim struct {
	cfg     Config
	id      uint64 // tells its IPC handles from those of other simulators in the process
	devices []*device

	intercept atomic.Pointer[func(call string)]

	mu      sync.Mutex
	stopped sync.Cond // signalled when a piece of work stops running
	call    string    // the driver function that holds mu

	current    map[string][]cu.Context // each thread's stack of contexts
	objects    map[uintptr]object
	regions    []*region // sorted by address
	marks      marks
	quarantine []*region // freed host memory, oldest first
	pinned     int64     // bytes
	managed    int64     // bytes
	streams    uint64    // how many have been made
	leaked     Objects

	stalls stalls

	counts      map[string]int
	failures    []*Failure
	anyInjected bool // a failure has been injected
	violations  []error
}

var _ calls.Table = (*Sim)(nil)

// New makes a simulator.
func New(cfg Config) (*Sim, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	s := &Sim{cfg: cfg, id: uint64(newHandle()), objects: map[uintptr]object{}, counts: map[string]int{}}
	s.current = map[string][]cu.Context{}
	s.stopped.L = &s.mu
	for ordinal, index := range cfg.Visible {
		s.devices = append(s.devices, newDevice(&cfg, ordinal, index))
	}
	return s, nil
}

const maxDevices = 64

// complete fills in the defaults, checks the rest, and copies what the caller could change later.
func (c *Config) complete() error {
	memory := int64(16 << 30)
	if bits.UintSize == 32 {
		memory = 1 << 30
	}
	setDefault(&c.Devices, 1)
	setDefault(&c.Memory, memory)
	setDefault(&c.PinnedMemory, memory)
	setDefault(&c.DriverVersion, 13000)
	if c.Major == 0 && c.Minor == 0 {
		c.Major = 9
	}
	switch {
	case c.Devices < 0 || c.Devices > maxDevices:
		return fmt.Errorf("%d devices: want 1 to %d", c.Devices, maxDevices)
	case c.Memory < 0 || c.PinnedMemory < 0:
		return errors.New("negative memory size")
	case c.DriverVersion < 1000:
		return fmt.Errorf("driver version %d: want 1000*major + 10*minor", c.DriverVersion)
	case c.Major < 1 || c.Minor < 0 || c.Minor > 9:
		return fmt.Errorf("no compute capability %d.%d", c.Major, c.Minor)
	}

	c.Visible, c.Attributes, c.Kernels = slices.Clone(c.Visible), maps.Clone(c.Attributes), maps.Clone(c.Kernels)
	if c.Visible == nil {
		for i := range c.Devices {
			c.Visible = append(c.Visible, i)
		}
	}
	for i, index := range c.Visible {
		if index < 0 || index >= c.Devices || slices.Contains(c.Visible[:i], index) {
			return fmt.Errorf("visible devices %v: want distinct numbers below %d", c.Visible, c.Devices)
		}
	}
	return nil
}

func setDefault[T int | int64](v *T, value T) {
	if *v == 0 {
		*v = value
	}
}

// Simulated is true.
func (s *Sim) Simulated() bool { return true }

// DriverVersion implements [calls.Devices].
func (s *Sim) DriverVersion() int { return s.cfg.DriverVersion }

// BatchesWork implements [calls.Devices].
func (s *Sim) BatchesWork() bool { return s.cfg.BatchesWork }

// begin starts a driver call and returns its injected failure, if any. It takes
// the lock even when it fails; the caller defers leave.
func (s *Sim) begin(call string) error {
	if fn := s.intercept.Load(); fn != nil && *fn != nil {
		(*fn)(call)
	}
	s.mu.Lock()
	s.call = call
	s.counts[call]++
	return s.injected(call)
}

// enter is begin for a call that needs a live, healthy context.
func (s *Sim) enter(call string, c cu.Context) (*context, error) {
	x, err := s.enterEvenIfFaulted(call, c)
	if err != nil {
		return nil, err
	}
	s.stallInContext(x)
	return x, x.err
}

func (s *Sim) enterEvenIfFaulted(call string, c cu.Context) (*context, error) {
	if err := s.begin(call); err != nil {
		return nil, err
	}
	return s.context(c)
}

func (s *Sim) leave() { s.mu.Unlock() }

// unlocked releases the lock while fn runs, so that fn may block.
func (s *Sim) unlocked(fn func()) {
	call := s.call
	s.mu.Unlock()
	fn()
	s.mu.Lock()
	s.call = call
}

// explain adds a reason to a driver error.
func explain(code cu.Result, format string, args ...any) error {
	return fmt.Errorf("%w (simulator: %s)", code, fmt.Sprintf(format, args...))
}

// maxViolations bounds the list when a loop repeats one mistake.
const maxViolations = 100

// violate records misuse by the current call, and returns it as an error.
func (s *Sim) violate(code cu.Result, format string, args ...any) error {
	if len(s.violations) < maxViolations {
		s.violations = append(s.violations, fmt.Errorf("%s: %s: %w", s.call, fmt.Sprintf(format, args...), code))
	}
	return explain(code, format, args...)
}

// Violations returns the misuse seen since it was last called.
func (s *Sim) Violations() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.violations
	s.violations = nil
	return v
}

func roundUp[T int | int64 | uint64](n, unit T) T { return (n + unit - 1) / unit * unit }
