package driver

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/codeimage"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/kernelarg"
	"github.com/purecuda/purecuda/internal/ptx"
)

// Kernel is a function of a module that a stream can launch.
type Kernel struct {
	module *Module
	handle cu.Function
	name   string
	op     string // "launch NAME", built once so that a launch need not allocate

	params     []codeimage.Param // nil if neither the image nor the driver can tell
	threads    [3]uint32         // the only size of block that it accepts, or zero
	maxThreads int

	mu          sync.Mutex
	signatures  []*kernelarg.Signature              // the argument types that it has been launched with
	accepted    atomic.Pointer[kernelarg.Signature] // the one used last
	sharedLimit atomic.Int64                        // the dynamic shared memory that launches may ask for
	launched    atomic.Bool                         // it has been given to the driver to run
	bigClusters atomic.Bool                         // clusters may be larger than portable
	spare       atomic.Pointer[launch]              // scratch space that is laid out for its last launch
}

func (m *Module) newKernel(t calls.Table, c cu.Context, name string) (*Kernel, error) {
	handle, err := t.ModuleGetFunction(c, m.handle, name)
	if err != nil {
		return nil, err
	}
	k := &Kernel{module: m, handle: handle, name: name, op: "launch " + ptx.DisplayName(name)}
	if k.maxThreads, err = t.FuncGetAttribute(c, handle, cu.FuncAttributeMaxThreadsPerBlock); err != nil {
		return nil, err
	}
	limit, err := t.FuncGetAttribute(c, handle, cu.FuncAttributeMaxDynamicSharedSizeBytes)
	if err != nil {
		return nil, err
	}
	k.sharedLimit.Store(int64(limit))
	if declared := m.contents.Kernel(name); declared != nil {
		k.params, k.threads = declared.Params, declared.Threads
	} else if t.DriverVersion() >= calls.ParamInfoSince {
		if k.params, err = queryParams(t, c, handle); err != nil {
			return nil, err
		}
	}
	return k, nil
}

// displayName is the kernel's name for messages.
func (k *Kernel) displayName() string { return ptx.DisplayName(k.name) }

// queryParams asks the driver for one parameter after another, until it answers
// with an error. compute-sanitizer counts that error against the program, so
// this is only for a kernel whose image could not be read.
func queryParams(t calls.Table, c cu.Context, f cu.Function) ([]codeimage.Param, error) {
	params := []codeimage.Param{}
	for {
		_, size, err := t.FuncGetParamInfo(c, f, len(params))
		if errors.Is(err, cu.ErrorInvalidValue) {
			return params, nil
		}
		if err != nil {
			return nil, err
		}
		params = append(params, codeimage.Param{Size: size})
	}
}

// explainLaunch adds the reason to a launch's error, if the kernel needs another
// block. The driver says only that some value is invalid.
func (k *Kernel) explainLaunch(err error, block [3]uint32) error {
	if k.threads[0] == 0 || block == k.threads || !errors.Is(err, cu.ErrorInvalidValue) {
		return err
	}
	dim := func(d [3]uint32) Dim { return Dim{int(d[0]), int(d[1]), int(d[2])} }
	return cudaerr.Explain(err, "the block is %v, but this kernel was compiled for blocks of exactly %v threads (.reqntid)", dim(block), dim(k.threads))
}

var errNoKernel = cudaerr.Invalid("the kernel is nil or did not come from a module")

func (k *Kernel) with(op string, fn func(calls.Table, cu.Context) error) error {
	if k == nil || k.module == nil {
		return cudaerr.Wrap(op, errNoKernel)
	}
	return k.module.with(op, fn)
}

// Name returns the name that the kernel was found by.
func (k *Kernel) Name() string {
	if k == nil {
		return ""
	}
	return k.name
}

// Raw returns the CUfunction, which is valid until its module is closed, or else 0.
func (k *Kernel) Raw() (handle cu.Function) {
	_ = k.with("", func(calls.Table, cu.Context) error {
		handle = k.handle
		return nil
	})
	return handle
}

// Attribute returns a property of the compiled kernel, such as its registers.
func (k *Kernel) Attribute(attr cu.FunctionAttribute) (value int, err error) {
	err = k.with("read kernel attribute", func(t calls.Table, c cu.Context) error {
		value, err = t.FuncGetAttribute(c, k.handle, attr)
		return err
	})
	return value, err
}

// Occupancy says how a kernel fills the GPU.
type Occupancy struct {
	Threads                 int // in each block
	BlocksPerMultiprocessor int // that run at once
	Blocks                  int // that run at once on the whole GPU: the largest cooperative grid
}

// Occupancy returns how many blocks of the given threads and bytes of dynamic
// shared memory run at once. With 0 threads it chooses the block size that
// keeps the most threads running, or the one that the kernel was compiled for.
func (k *Kernel) Occupancy(threads, sharedMemory int) (o Occupancy, err error) {
	err = k.with("compute occupancy", func(t calls.Table, c cu.Context) error {
		if threads < 0 || threads > k.maxThreads {
			return cudaerr.Invalid("%d threads, but a block of %s has at most %d", threads, k.displayName(), k.maxThreads)
		}
		if err := k.allowShared(t, c, sharedMemory); err != nil {
			return err
		}
		info, err := publicDevice(k.module.object.Device()).Info()
		if err != nil {
			return err
		}
		if threads == 0 && k.threads[0] != 0 {
			threads = int(k.threads[0] * k.threads[1] * k.threads[2])
		} else if threads == 0 {
			if _, threads, err = t.OccupancyMaxPotentialBlockSize(c, k.handle, sharedMemory); err != nil {
				return err
			}
		}
		blocks, err := t.OccupancyMaxActiveBlocksPerMultiprocessor(c, k.handle, threads, sharedMemory)
		if err == nil {
			o = Occupancy{threads, blocks, blocks * info.Multiprocessors}
		}
		return err
	})
	return o, err
}

// allow prepares the kernel for a launch's dynamic shared memory and clusters.
func (k *Kernel) allow(t calls.Table, c cu.Context, shared int, cluster [3]uint32) error {
	if err := k.allowShared(t, c, shared); err != nil || cluster[0] == 0 {
		return err
	}
	return k.allowCluster(t, c, cluster)
}

// allowShared opts in to more dynamic shared memory than the default 48 KiB.
// The limit only ever rises, so that concurrent launches cannot undo each other.
func (k *Kernel) allowShared(t calls.Table, c cu.Context, size int) error {
	if size < 0 {
		return cudaerr.Invalid("the shared memory size %d is negative", size)
	}
	if int64(size) <= k.sharedLimit.Load() {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if int64(size) <= k.sharedLimit.Load() {
		return nil
	}
	most, err := t.DeviceGetAttribute(k.module.object.Device().GPU(), cu.DeviceAttributeMaxSharedMemoryPerBlockOptin)
	if err != nil {
		return err
	}
	static, err := t.FuncGetAttribute(c, k.handle, cu.FuncAttributeSharedSizeBytes)
	if err != nil {
		return err
	}
	if size > most-static {
		return cudaerr.Invalid("%d bytes of dynamic shared memory, but a block has at most %d and %s takes %d statically", size, most, k.displayName(), static)
	}
	if err := t.FuncSetAttribute(c, k.handle, cu.FuncAttributeMaxDynamicSharedSizeBytes, size); err != nil {
		return err
	}
	k.sharedLimit.Store(int64(size))
	return nil
}

// allowCluster checks that the GPU has clusters, and opts in to ones of more
// blocks than every such GPU allows.
func (k *Kernel) allowCluster(t calls.Table, c cu.Context, cluster [3]uint32) error {
	const portable = 8
	info, err := publicDevice(k.module.object.Device()).Info()
	if err != nil {
		return err
	}
	if !info.Capability.AtLeast(9, 0) {
		return cudaerr.Unsupported("clusters need compute capability 9.0, and this GPU has %v", info.Capability)
	}
	if uint64(cluster[0])*uint64(cluster[1])*uint64(cluster[2]) <= portable || k.bigClusters.Load() {
		return nil
	}
	err = t.FuncSetAttribute(c, k.handle, cu.FuncAttributeNonPortableClusterSizeAllowed, 1)
	k.bigClusters.Store(err == nil)
	return err
}
