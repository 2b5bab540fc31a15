package main

import "path"

// A Library holds all that is particular to one of CUDA's libraries.
type Library struct {
	Dir      string    // the package to write, relative to the module's root
	Loader   string    // its variable in package loader
	Releases []Version // oldest first; scripts/fetch-headers pins each

	Header  string   // the header to include
	Sources []string // other headers whose declarations belong to the library
	Status  string   // the C type that its functions return

	// History is a header with a typedef PFN_name_vN for each version N of a
	// function. Without one, a function dates from the first release that has it.
	History string

	// ReusesSymbols says that a symbol may mean something else in another major
	// version, so that a call must first check the version of the library.
	ReusesSymbols bool

	// ScopedDir is a package that gets a context-first form of each function
	// whose symbol its code mentions.
	ScopedDir string

	// Unrelaxed has prefixes of the functions there that are frequent, and that are
	// allowed during a capture. They leave the thread's capture mode alone.
	Unrelaxed []string

	Prefixes []string          // dropped from the front of a C name; the first match counts
	Renames  map[string]string // C name to Go name, where the rules of names.go will not do
}

// Package is the name of the library's Go package.
func (l *Library) Package() string { return path.Base(l.Dir) }

var releases = []Version{12000, 12010, 12020, 12040, 12060, 12080, 12090, 13000, 13010, 13020}

var libraries = []*Library{
	{
		Dir:       "driver/cu",
		Loader:    "Driver",
		Releases:  releases,
		Header:    "cuda.h",
		Status:    "CUresult",
		History:   "cudaTypedefs.h",
		ScopedDir: "internal/libcuda",
		Unrelaxed: []string{
			"cuEventRecord", "cuLaunch", "cuMemcpy", "cuMemset", "cuPointerGetAttributes", "cuStreamIsCapturing", "cuStreamWaitEvent",
		},
		Prefixes: []string{"CUDA_", "CU_", "CU", "cu"},
		Renames: map[string]string{
			"CUDA_VERSION": "HeaderVersion",

			// These types would share a name with a function or a constant.
			"CUDA_MEMCPY2D":                              "Memcpy2DParams",
			"CUDA_MEMCPY3D":                              "Memcpy3DParams",
			"CUDA_MEMCPY3D_PEER":                         "Memcpy3DPeerParams",
			"CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS":        "PointerAccessFlags",
			"CUDA_POINTER_ATTRIBUTE_P2P_TOKENS":          "PointerP2PTokens",
			"CUCoredumpGenerationFlags":                  "CoredumpFlags",
			"CUjit_cacheMode":                            "JitCacheOption",
			"CUjit_target":                               "Target",
			"CUlibraryHostUniversalFunctionAndDataTable": "LibraryHostTable",
			"CUmem_advise":                               "MemAdvice",
		},
	},
	{
		Dir:           "runtime/cudart",
		Loader:        "Runtime",
		Releases:      releases,
		Header:        "cuda_runtime_api.h",
		Sources:       []string{"driver_types.h", "surface_types.h", "texture_types.h"},
		Status:        "cudaError_t",
		ReusesSymbols: true,
		Prefixes:      []string{"CUDART_", "CUDA_", "cuda", "CU"},
		Renames: map[string]string{
			"CUDART_VERSION": "HeaderVersion",
			"cudaError_t":    "Result",

			// These types would share a name with a constant.
			"cudaJit_CacheMode":                            "JitCacheOption",
			"cudalibraryHostUniversalFunctionAndDataTable": "LibraryHostTable",
		},
	},
	{
		Dir:      "internal/nvrtcapi",
		Loader:   "NVRTC",
		Releases: []Version{12010, 12080, 12090, 13000, 13020},
		Header:   "nvrtc.h",
		Status:   "nvrtcResult",
		Prefixes: []string{"NVRTC_", "nvrtc"},
	},
}

// compounds are words that the headers run together.
var compounds = map[string]string{
	"computemode":     "ComputeMode",
	"devicemap":       "DeviceMap",
	"iomemory":        "IoMemory",
	"writecombined":   "WriteCombined",
	"deviceptr":       "DevicePtr",
	"devprop":         "DevProp",
	"memhostalloc":    "MemHostAlloc",
	"memhostregister": "MemHostRegister",
	"memorytype":      "MemoryType",
	"mempool":         "MemPool",
	"resourcetype":    "ResourceType",
	"sharedconfig":    "SharedConfig",
	"sharedmem":       "SharedMem",
	"surfref":         "SurfRef",
	"texref":          "TexRef",
}

// integers are the parameters and fields whose void pointers often hold a
// number, such as a file descriptor or an option's value. Go forbids that of
// an unsafe.Pointer, so they become uintptr. An entry is a name, or a function
// and one of its parameters.
var integers = []string{
	"userData", "payload", "osHandle", "extra",
	"optionValues", "jitOptionsValues", "libraryOptionValues",
	"cuMemPoolImportFromShareableHandle.handle",
	"cudaMemPoolImportFromShareableHandle.shareableHandle",
	"cuUserObjectCreate.ptr", "cudaUserObjectCreate.ptr",
}

// exactScalars are the typedefs that keep their width on every 64-bit system,
// whichever C type stands behind them.
var exactScalars = map[string]string{
	"size_t":     "uint64",
	"uint32_t":   "uint32",
	"uint64_t":   "uint64",
	"cuuint32_t": "uint32",
	"cuuint64_t": "uint64",
}
