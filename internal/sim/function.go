package sim

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/interp"
	"github.com/purecuda/purecuda/internal/ptx"
)

type function struct {
	owned
	*entry
	module *module
	decl   *ptx.Function // nil in a cubin or fatbin
	name   string
	kernel *Kernel        // nil if none is registered
	code   *interp.Kernel // decoded at the first launch, if there is no Go function
	attrs  map[cu.FunctionAttribute]int
}

// entry is what a launch must know of a kernel.
type entry struct {
	params     []variable
	shared     int       // bytes of static shared memory
	maxThreads int       // from .maxntid, or 0
	threads    [3]uint32 // from .reqntid, or zero
	cluster    [3]uint32 // from .reqnctapercluster, or zero
}

// variable is the layout of a kernel's parameter.
type variable struct{ size, align int }

func newEntry(m *ptx.Checked, kernel *ptx.Function) *entry {
	const aboveAnyLimit = 1 << 10 // threads along one dimension; keeps the product in range
	most := kernel.Dims("maxntid")
	e := &entry{
		shared:     int(m.SharedLayout(kernel).Size),
		maxThreads: int(min(most[0], aboveAnyLimit) * min(most[1], aboveAnyLimit) * min(most[2], aboveAnyLimit)),
		threads:    kernel.Dims("reqntid"),
		cluster:    kernel.Dims("reqnctapercluster"),
	}
	for _, p := range kernel.Params {
		e.params = append(e.params, variable{size: int(p.Size()), align: p.Alignment()})
	}
	return e
}

func (f *function) defaultAttributes() map[cu.FunctionAttribute]int {
	d := f.ctx.dev
	threads := d.attrs[cu.DeviceAttributeMaxThreadsPerBlock]
	if f.maxThreads > 0 {
		threads = min(threads, f.maxThreads)
	}
	shared := d.attrs[cu.DeviceAttributeMaxSharedMemoryPerBlock]
	if f.shared > shared {
		shared = d.attrs[cu.DeviceAttributeMaxSharedMemoryPerBlockOptin]
	}
	return map[cu.FunctionAttribute]int{
		cu.FuncAttributeMaxThreadsPerBlock:                threads,
		cu.FuncAttributeSharedSizeBytes:                   f.shared,
		cu.FuncAttributeConstSizeBytes:                    0,
		cu.FuncAttributeLocalSizeBytes:                    0,
		cu.FuncAttributeNumRegs:                           16,
		cu.FuncAttributePtxVersion:                        d.arch(),
		cu.FuncAttributeBinaryVersion:                     d.arch(),
		cu.FuncAttributeCacheModeCa:                       0,
		cu.FuncAttributeMaxDynamicSharedSizeBytes:         shared - f.shared,
		cu.FuncAttributePreferredSharedMemoryCarveout:     -1,
		cu.FuncAttributeClusterSizeMustBeSet:              flag(f.cluster[0] > 0),
		cu.FuncAttributeRequiredClusterWidth:              int(f.cluster[0]),
		cu.FuncAttributeRequiredClusterHeight:             int(f.cluster[1]),
		cu.FuncAttributeRequiredClusterDepth:              int(f.cluster[2]),
		cu.FuncAttributeNonPortableClusterSizeAllowed:     0,
		cu.FuncAttributeClusterSchedulingPolicyPreference: 0,
	}
}

func (s *Sim) enterFunction(call string, c cu.Context, h cu.Function) (*function, error) {
	return enterWith[*function](s, call, c, "kernel", uintptr(h))
}

// FuncGetParamInfo implements [calls.Modules].
func (s *Sim) FuncGetParamInfo(c cu.Context, h cu.Function, index int) (offset, size int, err error) {
	f, err := s.enterFunction("cuFuncGetParamInfo", c, h)
	defer s.leave()
	switch {
	case err != nil:
		return 0, 0, err
	case s.cfg.DriverVersion < 12040:
		return 0, 0, explain(cu.ErrorNotSupported, "cuFuncGetParamInfo needs CUDA 12.4")
	case index < 0 || index >= len(f.params):
		return 0, 0, cu.ErrorInvalidValue
	}
	for _, p := range f.params[:index+1] {
		offset, size = roundUp(offset+size, p.align), p.size
	}
	return offset, size, nil
}

// FuncGetAttribute implements [calls.Modules].
func (s *Sim) FuncGetAttribute(c cu.Context, h cu.Function, attr cu.FunctionAttribute) (int, error) {
	f, err := s.enterFunction("cuFuncGetAttribute", c, h)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	value, ok := f.attrs[attr]
	if !ok {
		return 0, cu.ErrorInvalidValue
	}
	return value, nil
}

// FuncSetAttribute implements [calls.Modules].
func (s *Sim) FuncSetAttribute(c cu.Context, h cu.Function, attr cu.FunctionAttribute, value int) error {
	f, err := s.enterFunction("cuFuncSetAttribute", c, h)
	defer s.leave()
	if err != nil {
		return err
	}
	var lowest, highest int
	switch attr {
	case cu.FuncAttributeMaxDynamicSharedSizeBytes:
		highest = f.ctx.dev.attrs[cu.DeviceAttributeMaxSharedMemoryPerBlockOptin] - f.shared
	case cu.FuncAttributePreferredSharedMemoryCarveout:
		lowest, highest = -1, 100
	case cu.FuncAttributeNonPortableClusterSizeAllowed:
		highest = 1
	case cu.FuncAttributeClusterSchedulingPolicyPreference:
		highest = 2
	default:
		return cu.ErrorInvalidValue
	}
	if value < lowest || value > highest {
		return cu.ErrorInvalidValue
	}
	f.attrs[attr] = value
	return nil
}

// occupancy is how many blocks fit on a multiprocessor. Registers are never the limit.
func (f *function) occupancy(threads, dynamic int) int {
	if threads > f.attrs[cu.FuncAttributeMaxThreadsPerBlock] || dynamic < 0 || dynamic > f.attrs[cu.FuncAttributeMaxDynamicSharedSizeBytes] {
		return 0
	}
	const warp, sharedUnit = 32, 128
	d := f.ctx.dev.attrs
	shared := roundUp(f.shared+dynamic+d[cu.DeviceAttributeReservedSharedMemoryPerBlock], sharedUnit)
	return min(d[cu.DeviceAttributeMaxBlocksPerMultiprocessor],
		d[cu.DeviceAttributeMaxThreadsPerMultiprocessor]/roundUp(threads, warp),
		d[cu.DeviceAttributeMaxSharedMemoryPerMultiprocessor]/max(shared, 1))
}

// resident is how many blocks fit on the whole device.
func (f *function) resident(threads, dynamic int) int {
	return f.occupancy(threads, dynamic) * f.ctx.dev.attrs[cu.DeviceAttributeMultiprocessorCount]
}

// OccupancyMaxActiveBlocksPerMultiprocessor implements [calls.Modules].
func (s *Sim) OccupancyMaxActiveBlocksPerMultiprocessor(c cu.Context, h cu.Function, blockSize, shared int) (int, error) {
	f, err := s.enterFunction("cuOccupancyMaxActiveBlocksPerMultiprocessor", c, h)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if blockSize <= 0 {
		return 0, cu.ErrorInvalidValue
	}
	return f.occupancy(blockSize, shared), nil
}

// OccupancyMaxPotentialBlockSize implements [calls.Modules].
func (s *Sim) OccupancyMaxPotentialBlockSize(c cu.Context, h cu.Function, shared int) (minGrid, blockSize int, err error) {
	f, err := s.enterFunction("cuOccupancyMaxPotentialBlockSize", c, h)
	defer s.leave()
	if err != nil {
		return 0, 0, err
	}
	for threads := f.attrs[cu.FuncAttributeMaxThreadsPerBlock]; threads > 0; threads = (threads - 1) / 32 * 32 {
		if blocks := f.resident(threads, shared); blocks*threads > minGrid*blockSize {
			minGrid, blockSize = blocks, threads
		}
	}
	return minGrid, blockSize, nil
}
