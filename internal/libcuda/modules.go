package libcuda

import (
	"bytes"
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/ffi"
)

const (
	jitLogSize = 16 << 10

	// imageAlign is what the driver expects of a cubin or a fatbin. A file that
	// a program embeds can start anywhere.
	imageAlign = 8
)

func (*table) ModuleLoadData(c cu.Context, image []byte) (m cu.Module, log string, err error) {
	if !bytes.HasSuffix(image, []byte{0}) {
		return 0, "", cu.ErrorInvalidValue
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	jit := newJITOptions(&pinner)
	r := cuModuleLoadDataEx(c, &m, address(alignImage(image)), uint32(len(jit.keys)), &jit.keys[0], &jit.values[0])
	return m, jit.errorLog(), r.Err()
}

// alignImage returns image, or a copy of it that is aligned.
func alignImage(image []byte) []byte {
	if uintptr(address(image))%imageAlign == 0 {
		return image
	}
	words := make([]uint64, len(image)/8+1)
	return append(unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), len(image))[:0], image...)
}

// jitOptions asks the JIT compiler or the linker for its error log.
type jitOptions struct {
	keys   [2]cu.JitOption
	values [2]uintptr
	log    [jitLogSize]byte
}

// newJITOptions pins its result, because the log's address travels as a number,
// which alone would not keep it in place.
func newJITOptions(pinner *runtime.Pinner) *jitOptions {
	o := &jitOptions{keys: [2]cu.JitOption{cu.JitErrorLogBuffer, cu.JitErrorLogBufferSizeBytes}}
	pinner.Pin(o)
	o.values = [2]uintptr{uintptr(address(o.log[:])), jitLogSize}
	return o
}

func (o *jitOptions) errorLog() string { return goString(o.log[:]) }

func (*table) ModuleUnload(c cu.Context, m cu.Module) error {
	return cuModuleUnload(c, m).Err()
}

func (*table) ModuleGetFunction(c cu.Context, m cu.Module, name string) (cu.Function, error) {
	var f cu.Function
	r := cuModuleGetFunction(c, &f, m, cString(name))
	return f, r.Err()
}

func (*table) ModuleGetGlobal(c cu.Context, m cu.Module, name string) (p cu.DevicePtr, size int, err error) {
	var n uint64
	r := cuModuleGetGlobal_v2(c, &p, &n, m, cString(name))
	return p, int(n), r.Err()
}

func (*table) FuncGetParamInfo(c cu.Context, f cu.Function, index int) (offset, size int, err error) {
	var at, n uint64
	r := cuFuncGetParamInfo(c, f, uint64(index), &at, &n)
	return int(at), int(n), r.Err()
}

func (*table) FuncGetAttribute(c cu.Context, f cu.Function, attr cu.FunctionAttribute) (int, error) {
	var value int32
	r := cuFuncGetAttribute(c, &value, attr, f)
	return int(value), r.Err()
}

func (*table) FuncSetAttribute(c cu.Context, f cu.Function, attr cu.FunctionAttribute, value int) error {
	if !fitsInt32(value) {
		return cu.ErrorInvalidValue
	}
	return cuFuncSetAttribute(c, f, attr, int32(value)).Err()
}

func (*table) OccupancyMaxActiveBlocksPerMultiprocessor(c cu.Context, f cu.Function, blockSize, shared int) (int, error) {
	if !fitsInt32(blockSize) {
		return 0, cu.ErrorInvalidValue
	}
	var blocks int32
	r := cuOccupancyMaxActiveBlocksPerMultiprocessor(c, &blocks, f, int32(blockSize), uint64(shared))
	return int(blocks), r.Err()
}

func (*table) OccupancyMaxPotentialBlockSize(c cu.Context, f cu.Function, shared int) (minGrid, blockSize int, err error) {
	var grid, block int32
	r := cuOccupancyMaxPotentialBlockSize(c, &grid, &block, f, 0, uint64(shared), 0)
	return int(grid), int(block), r.Err()
}

func (*table) TensorMapEncodeTiled(c cu.Context, t *calls.Tiling) ([128]byte, error) {
	if t.Rank < 1 || t.Rank > len(t.Dims) {
		return [128]byte{}, cu.ErrorInvalidValue
	}
	var m cu.TensorMap
	r := cuTensorMapEncodeTiled(c, &m, cu.TensorMapDataType(t.DataType), uint32(t.Rank), ffi.Pointer(uintptr(t.Base)),
		&t.Dims[0], &t.Strides[0], &t.Box[0], &t.ElementStrides[0],
		cu.TensorMapInterleave(t.Interleave), cu.TensorMapSwizzle(t.Swizzle),
		cu.TensorMapL2promotion(t.L2Promotion), cu.TensorMapFloatOOBfill(t.OOBFill))
	return *(*[128]byte)(unsafe.Pointer(&m)), r.Err()
}
