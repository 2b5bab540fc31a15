package driver

import (
	"errors"
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gpuid"
	"github.com/purecuda/purecuda/internal/libcuda"
)

// Device is an open GPU, and the owner of the streams, modules and memory made
// through it.
//
// It works in the GPU's primary context, which the CUDA runtime and PyTorch use
// too. Devices opened on the same GPU can use each other's streams, kernels and
// buffers, but each has its own memory cache and closes only what it owns.
type Device struct{ _ core.Device }

// Open opens the GPU with the given ordinal. The caller closes it.
func Open(ordinal int) (*Device, error) {
	t, err := libcuda.Open()
	if err != nil {
		return nil, cudaerr.Wrap("open device", err)
	}
	d, err := core.Open(t, ordinal)
	return publicDevice(d), err
}

// OpenID opens the GPU that a flag or a configuration file names by ordinal,
// UUID, PCI address or any other ID that [Info.Matches] reads. The caller closes it.
func OpenID(id string) (*Device, error) {
	t, err := libcuda.Open()
	if err != nil {
		return nil, cudaerr.Wrap("open device", err)
	}
	return openID(t, id)
}

func openID(t calls.Table, id string) (*Device, error) {
	infos, err := list(t)
	if err != nil {
		return nil, err
	}
	var known []string
	var matches []Info
	for _, i := range infos {
		if i.Matches(id) {
			matches = append(matches, i)
		}
		known = append(known, fmt.Sprintf("%d (%v, %s)", i.Ordinal, i.UUID, i.PCIAddress))
	}
	problem := "no GPU"
	switch {
	case len(matches) > 1 && gpuid.Abbreviated(id):
		problem = "more than one GPU starts with"
	case len(matches) > 0:
		d, err := core.Open(t, matches[0].Ordinal)
		return publicDevice(d), err
	}
	return nil, cudaerr.Wrap("open device", fmt.Errorf("%s %q among %s: %w", problem, id, strings.Join(known, ", "), cu.ErrorInvalidDevice))
}

// Close waits for the work on the device's streams, then releases everything
// that the device still owns. It returns the panics of kernels written in Go that no
// wait has reported, also on streams that were closed earlier.
func (d *Device) Close() error { return d.core().Close() }

var deviceInfo = core.NewPerDevice(func(d *core.Device) (*Info, error) {
	info, err := describe(d.Driver(), d.Ordinal())
	return &info, err
})

// Info describes the GPU.
func (d *Device) Info() (Info, error) {
	const op = "describe device"
	if !d.core().Valid() {
		return Info{}, d.core().Check(op)
	}
	info, err := deviceInfo.Get(d.core())
	if err != nil {
		return Info{}, cudaerr.Wrap(op, err)
	}
	return *info, nil
}

// MemoryInfo returns the GPU's free and total memory in bytes, counting all
// processes. Memory in a cache is not free. On an integrated GPU, neither is the
// system's page cache, so an allocation of more than free may succeed.
func (d *Device) MemoryInfo() (free, total int64, err error) {
	err = d.core().Call("read memory info", func(t calls.Table, c cu.Context) error {
		free, total, err = t.MemGetInfo(c)
		return err
	})
	return free, total, err
}

// EnablePeerAccess lets kernels on d use buffers on peer's GPU, for as long as
// both GPUs stay open. Copies need no such step. It does not cover memory from a
// pool, shared by file, or opened from another process. See [Info.CanAccessPeer].
func (d *Device) EnablePeerAccess(peer *Device) error {
	return d.core().EnablePeer("enable peer access", peer.core())
}

// Health returns nil while the device can run work, and does not wait.
//
// Once a kernel has faulted, it returns that first error, as does every wait
// and every later call on any Device of this GPU. Only a new process recovers.
func (d *Device) Health() error {
	const op = "check health"
	if d.core().Valid() && d.core().Health() != nil {
		return d.core().Health()
	}
	if err := d.core().Check(op); err != nil {
		return err
	}
	s, err := d.core().UtilityStream()
	if errors.Is(err, ErrOutOfMemory) {
		// A full GPU may have no room for a stream, and is healthy all the same. This call shows a fault too.
		_, _, err = d.MemoryInfo()
		return cudaerr.Wrap(op, err)
	}
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	return s.Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
		_, err := t.StreamQuery(c, h) // a fault that nobody has waited for shows here
		return err
	})
}

// Simulated reports whether the device is a simulator from package cudatest.
// Its handles mean nothing to package cu or to any other library.
func (d *Device) Simulated() bool {
	if !d.core().Valid() {
		return false
	}
	t, _ := d.core().Calls()
	return t.Simulated()
}

// Do runs fn on a locked thread with the device's context current, as package
// cu and libraries such as cuBLAS need, and returns its error unchanged. The
// thread gets its own context back even if fn panics.
func (d *Device) Do(fn func() error) error {
	if fn == nil {
		return cudaerr.Wrap("run in context", errNilFunc)
	}
	return d.core().Do(fn)
}

var errNilFunc = cudaerr.Invalid("the function is nil")

// Raw returns the primary context, which is valid while the device is open,
// or else 0.
func (d *Device) Raw() cu.Context {
	if d.core().Check("") != nil {
		return 0
	}
	_, c := d.core().Calls()
	return c
}
