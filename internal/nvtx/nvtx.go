// Package nvtx sends named ranges to a profiling tool, such as Nsight.
//
// NVTX has no library to load. A tool that starts a program names a library of its own
// in NVTX_INJECTION64_PATH. The program calls that library's InitializeInjectionNvtx2,
// which asks for tables of function slots, and fills in those that it implements.
package nvtx

import (
	"strings"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
)

// Tool is a profiling tool that has started this process.
type Tool struct {
	rangeStart func(message string) uint64
	rangeEnd   func(id uint64)
}

// Attached returns the tool, or nil if there is none or it takes no ranges.
var Attached = sync.OnceValue(attach)

// Start begins a range, which any thread may end.
func (t *Tool) Start(name string) (id uint64) {
	return t.rangeStart(strings.ReplaceAll(name, "\x00", "\uFFFD")) // C would stop at a zero byte
}

// End ends a range.
func (t *Tool) End(id uint64) { t.rangeEnd(id) }

// Numbers from NVTX's nvtxTypes.h.
const (
	apiVersion = 3

	exportCallbacks   = 1
	exportVersionInfo = 3

	moduleCore      = 1
	coreRangeStartA = 5
	coreRangeEnd    = 7
)

// moduleSizes has, for each module of the API, its highest function number plus one.
var moduleSizes = [...]uint32{moduleCore: 16, 2: 9, 3: 15, 4: 7, 5: 16, 6: 7}

// The tool keeps pointers to these, which is safe because package variables never move.
var (
	slots [len(moduleSizes)][16]uintptr
	// tables[m][i] points to slots[m][i]. Entry 0 and the one after the last are nil.
	tables [len(moduleSizes)][17]*uintptr

	callbacks struct{ size, getModuleFunctionTable uintptr }
	versions  struct {
		size                uintptr
		version, _          uint32
		setInjectionVersion uintptr
	}
)

func attach() *Tool {
	path := loader.TrustedEnv("NVTX_INJECTION64_PATH")
	if path == "" {
		return nil
	}
	// Like NVTX itself, go on without the tool if anything fails.
	library, err := ffi.Open(path)
	if err != nil {
		return nil
	}
	initialize := ffi.Lookup(library, "InitializeInjectionNvtx2")
	if initialize == 0 {
		return nil
	}
	callbacks.size, callbacks.getModuleFunctionTable = unsafe.Sizeof(callbacks), ffi.NewCallback(getModuleFunctionTable)
	versions.size, versions.version = unsafe.Sizeof(versions), apiVersion
	versions.setInjectionVersion = ffi.NewCallback(func(uintptr) uintptr { return 0 })
	if ffi.Call6(initialize, ffi.NewCallback(getExportTable), 0, 0, 0, 0, 0) == 0 {
		return nil
	}

	start, end, t := slots[moduleCore][coreRangeStartA], slots[moduleCore][coreRangeEnd], new(Tool)
	if start == 0 || end == 0 || ffi.Bind(&t.rangeStart, start) != nil || ffi.Bind(&t.rangeEnd, end) != nil {
		return nil
	}
	return t
}

// The tool calls these two. Their numbers are 32 bits wide, in registers whose upper half
// may hold anything.

func getExportTable(id uintptr) uintptr {
	switch uint32(id) {
	case exportCallbacks:
		return uintptr(unsafe.Pointer(&callbacks))
	case exportVersionInfo:
		return uintptr(unsafe.Pointer(&versions))
	}
	return 0
}

func getModuleFunctionTable(module, outTable, outSize uintptr) (ok uintptr) {
	m := uint32(module)
	if m == 0 || m >= uint32(len(moduleSizes)) {
		return 0
	}
	for i := uint32(1); i < moduleSizes[m]; i++ {
		tables[m][i] = &slots[m][i]
	}
	if outTable != 0 {
		*(*uintptr)(ffi.Pointer(outTable)) = uintptr(unsafe.Pointer(&tables[m]))
	}
	if outSize != 0 {
		*(*uint32)(ffi.Pointer(outSize)) = moduleSizes[m]
	}
	return 1
}
