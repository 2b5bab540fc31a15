package cudatest

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/version"
)

// Option sets up a simulator. It has no effect on a real GPU.
type Option func(*settings)

type settings struct {
	sim.Config
	err error
}

// require keeps the first complaint.
func (s *settings) require(ok bool, format string, args ...any) {
	if !ok && s.err == nil {
		s.err = cudaerr.Invalid(format, args...)
	}
}

// Devices sets the number of GPUs. The default is 1.
func Devices(n int) Option {
	return func(s *settings) {
		s.require(n > 0, "a simulator needs at least one device, not %d", n)
		s.Devices = n
	}
}

// Visible hides and renumbers GPUs as CUDA_VISIBLE_DEVICES does: with Visible(1, 0)
// the second has ordinal 0. Each keeps its UUID, which is the same in every process.
func Visible(devices ...int) Option {
	return func(s *settings) { s.Visible = append([]int{}, devices...) }
}

// Memory sets each GPU's memory in bytes. The default is 16 GiB, or 1 GiB on a
// 32-bit system. It costs the host only as far as it is used.
func Memory(bytes int64) Option {
	return func(s *settings) {
		s.require(bytes > 0, "a device cannot have %d bytes of memory", bytes)
		s.Memory = bytes
	}
}

// PinnedMemory sets how many bytes of host memory can be pinned or registered.
// The default is that of [Memory].
func PinnedMemory(bytes int64) Option {
	return func(s *settings) {
		s.require(bytes > 0, "the limit on pinned memory cannot be %d bytes", bytes)
		s.PinnedMemory = bytes
	}
}

// DriverVersion sets the CUDA version of the driver, from 12.0 on. An older one
// lacks newer functions and refuses newer PTX. The default is 13.0.
func DriverVersion(major, minor int) Option {
	return func(s *settings) {
		s.require(major >= 12 && major < 100 && minor >= 0 && minor < 10, "cannot simulate CUDA %d.%d", major, minor)
		s.DriverVersion = version.Of(major, minor)
	}
}

// ComputeCapability sets the GPUs' generation, which decides their features and
// the PTX targets they accept. The default is 9.0.
func ComputeCapability(major, minor int) Option {
	return func(s *settings) {
		s.require(major > 0, "cannot simulate compute capability %d.%d", major, minor)
		s.Major, s.Minor = major, minor
	}
}

// Attribute overrides an attribute of every GPU. The simulator keeps to limits
// set this way, and refuses features that are set to 0.
func Attribute(attr cu.DeviceAttribute, value int) Option {
	return func(s *settings) {
		if s.Attributes == nil {
			s.Attributes = map[cu.DeviceAttribute]int{}
		}
		s.Attributes[attr] = value
	}
}

// NoPeerAccess keeps the GPUs' kernels from reaching each other's memory.
func NoPeerAccess() Option { return func(s *settings) { s.NoPeerAccess = true } }

// Seed decides the order of the warps in a block, how far each stream lags, and
// the order of a graph's branches. The default is 0. A kernel's run is
// reproducible. Streams are still Go's to schedule, so their order is only likely.
func Seed(seed uint64) Option { return func(s *settings) { s.Seed = seed } }
