package main

import (
	"context"
	"errors"
	"unsafe"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/nvrtc"
	"github.com/purecuda/purecuda/internal/loader"
	cudaruntime "github.com/purecuda/purecuda/runtime"
	"github.com/purecuda/purecuda/runtime/cudart"
)

// loadOptional loads an optional library. The check is skipped if the library is not installed,
// and fails if it is installed but does not load.
func (r *session) loadOptional(library *loader.Library) error {
	if r.Simulate {
		return skipped("it cannot use a simulated device")
	}
	_, err := library.Load()
	if errors.Is(err, loader.ErrNotFound) {
		return skipped("it is not installed, and is optional")
	}
	return err
}

func (r *session) checkRuntime(ctx context.Context) error {
	if err := r.loadOptional(loader.Runtime); err != nil {
		return err
	}
	want := random(words)
	ours, err := r.upload(ctx, want)
	if err != nil {
		return err
	}
	defer ours.Close()
	return cudaruntime.Do(r.dev, func() (err error) {
		var p unsafe.Pointer
		if err := cudaruntime.Check("cudaMalloc", cudart.Malloc(&p, 4*words)); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, cudaruntime.Check("cudaFree", cudart.Free(p))) }()
		theirs, err := alloc.Borrow[uint32](r.dev, cudaruntime.Addr(p), words)
		if err != nil {
			return err
		}
		defer theirs.Close()
		if err := r.s.Use(ours, theirs); err != nil {
			return err
		}
		result := cudart.MemcpyAsync(p, cudaruntime.Pointer(ours.Addr()), 4*words, cudart.MemcpyDefault, cudart.Stream(r.s.Raw()))
		if err := cudaruntime.Check("cudaMemcpyAsync", result); err != nil {
			return err
		}
		return r.verify(ctx, theirs, want)
	})
}

const addSource = `extern "C" __global__ void add(unsigned *x, unsigned a, unsigned n) {
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) x[i] += a + i;
}`

func (r *session) checkNVRTC(ctx context.Context) error {
	if err := r.loadOptional(loader.NVRTC); err != nil {
		return err
	}
	program, err := nvrtc.Compile(r.dev, addSource)
	if err != nil {
		return err
	}
	return r.runImage(ctx, program.Image)
}
