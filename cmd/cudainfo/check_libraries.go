package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"unsafe"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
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

// checkCUBLAS multiplies small whole numbers, whose sums are exact.
func (r *session) checkCUBLAS(ctx context.Context) error {
	if !r.Simulate { // the simulator has its own form of cuBLAS
		if err := r.loadOptional(loader.CUBLASLt); err != nil {
			return err
		}
	}
	const side = 64
	x, want := make([]float32, side*side), make([]uint32, side*side)
	for i, word := range random(len(x)) {
		x[i] = float32(word % 16)
	}
	for i := range want {
		sum := x[i%side] // the first row is the bias
		for k := range side {
			sum += x[i/side*side+k] * x[k*side+i%side]
		}
		want[i] = math.Float32bits(sum)
	}

	both, err := alloc.Make[float32](r.s, 2*len(x))
	if err != nil {
		return err
	}
	defer both.Close()
	in, out := both.Slice(0, len(x)), both.Slice(len(x), both.Len())
	if err := async.Upload(ctx, r.s, in, x); err != nil {
		return err
	}
	a := blas.MatrixOf(in, side, side)
	if err := blas.Mul(r.s, blas.MatrixOf(out, side, side), a, a, blas.Bias(in.Slice(0, side))); err != nil {
		return err
	}
	bits, err := alloc.View[uint32](out)
	if err != nil {
		return err
	}
	return r.verify(ctx, bits, want)
}

// checkNCCL runs an all-reduce in a communicator of one rank. It says nothing about the links between GPUs.
func (r *session) checkNCCL(ctx context.Context) error {
	if !r.Simulate { // the simulator has its own form of NCCL
		if err := errors.Join(r.loadOptional(loader.NCCL), keepNCCLLocal()); err != nil {
			return err
		}
	}
	want := random(words)
	both, err := r.upload(ctx, append(slices.Clone(want), make([]uint32, words)...))
	if err != nil {
		return err
	}
	defer both.Close()
	comms, err := collective.JoinAll(ctx, []*driver.Device{r.dev})
	if err != nil {
		return fmt.Errorf("%w; NCCL_DEBUG=WARN makes it say more", err)
	}
	defer comms[0].Close()
	in, out := both.Slice(0, words), both.Slice(words, both.Len())
	if err := comms[0].Run(ctx, r.s, collective.AllReduce(out, in, collective.Sum)); err != nil {
		return err
	}
	return r.verify(ctx, out, want)
}

// keepNCCLLocal keeps NCCL's sockets, which it opens even for one rank, to this machine, whatever a job's settings say.
func keepNCCLLocal() error {
	return errors.Join(os.Setenv("NCCL_SOCKET_IFNAME", "lo"), os.Setenv("NCCL_NET", "Socket"), os.Setenv("NCCL_RAS_ENABLE", "0"),
		os.Unsetenv("NCCL_COMM_ID"))
}

// checkNVML fails if NVML does not start, or does not know the GPU.
func (r *session) checkNVML(context.Context) error {
	if err := r.loadOptional(loader.NVML); err != nil {
		return err
	}
	return withNVML(func() error {
		_, err := findInNVML(r.info.PCIAddress)
		return err
	})
}
