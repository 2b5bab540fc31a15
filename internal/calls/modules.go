package calls

import "github.com/purecuda/purecuda/driver/cu"

// Modules loads and launches kernels.
type Modules interface {
	// ModuleLoadData loads PTX, a cubin or a fatbin. The image ends in a zero
	// byte. log is the JIT compiler's error log.
	ModuleLoadData(c cu.Context, image []byte) (m cu.Module, log string, err error)
	// LinkComplete makes a link, adds the inputs, completes it and destroys it. The
	// image is for ModuleLoadData, once it has a zero byte. log is the error log.
	LinkComplete(c cu.Context, inputs []LinkInput) (image []byte, log string, err error)
	ModuleUnload(c cu.Context, m cu.Module) error
	ModuleGetFunction(c cu.Context, m cu.Module, name string) (cu.Function, error)
	ModuleGetGlobal(c cu.Context, m cu.Module, name string) (p cu.DevicePtr, size int, err error)

	// FuncGetParamInfo needs CUDA 12.4. An index past the last parameter gives
	// cu.ErrorInvalidValue.
	FuncGetParamInfo(c cu.Context, f cu.Function, index int) (offset, size int, err error)
	FuncGetAttribute(c cu.Context, f cu.Function, attr cu.FunctionAttribute) (int, error)
	FuncSetAttribute(c cu.Context, f cu.Function, attr cu.FunctionAttribute, value int) error

	OccupancyMaxActiveBlocksPerMultiprocessor(c cu.Context, f cu.Function, blockSize, shared int) (int, error)
	OccupancyMaxPotentialBlockSize(c cu.Context, f cu.Function, shared int) (minGrid, blockSize int, err error)

	// LaunchKernel does not allocate.
	LaunchKernel(c cu.Context, l *Launch, s cu.Stream) error

	TensorMapEncodeTiled(c cu.Context, t *Tiling) ([128]byte, error)
}

// LinkInput is a file for the linker.
type LinkInput struct {
	Name string // for the log
	Type cu.JitInputType
	Data []byte // PTX ends in a zero byte
}

// ParamInfoSince is the first driver that has FuncGetParamInfo.
const ParamInfoSince = 12040

// Launch is one kernel launch. It lives on the heap and is reused.
type Launch struct {
	Function    cu.Function
	Grid, Block [3]uint32
	Cluster     [3]uint32 // all zero for no clusters
	Shared      uint32    // bytes of dynamic shared memory
	Cooperative bool

	// First says that the kernel may not have run before. If it needs more stack than
	// any so far, the driver then waits for all running work, as it does in MemFree.
	First bool

	// CopiedBytes is how much the kernel copies if that is its whole job, for a profile.
	CopiedBytes int

	// Args holds each argument's bytes, which start on a 16-byte boundary, or on
	// a 128-byte one if there are 128 or more.
	Args [][]byte

	// Scratch is the table's own, and is kept from one launch to the next.
	Scratch any
}

// Tiling holds the arguments of cuTensorMapEncodeTiled. Dimensions run
// innermost first, and the enumerations have the driver's values.
type Tiling struct {
	DataType       uint32
	Rank           int
	Base           cu.DevicePtr
	Dims           [5]uint64
	Strides        [4]uint64 // in bytes, of dimensions 1 and up
	Box            [5]uint32
	ElementStrides [5]uint32
	Interleave     uint32
	Swizzle        uint32
	L2Promotion    uint32
	OOBFill        uint32
}
