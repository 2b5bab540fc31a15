package catalog

// cudaStub is CUDA_ERROR_STUB_LIBRARY.
const cudaStub = 34

// Driver is libcuda, the driver API.
var Driver = &Library{
	Name:    "cuda",
	Title:   "libcuda",
	Product: "CUDA",
	Env:     "PURECUDA_LIBCUDA",
	// Never libcuda.so: on many machines only the toolkit's stub has that name.
	Files:      []File{{0, "libcuda.so.1", "nvcuda.dll"}},
	WithDriver: true,
	Remedy:     "install the NVIDIA driver, or give the container a GPU",
	Companions: []string{"libnvidia-gpucomp.so.*", "libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm.so.4"},
	Probe:      Probe{"cuDriverGetVersion", Packed, cudaStub},
	Binding: &Binding{
		Dir:          "driver/cu",
		Loader:       "Driver",
		Pins:         everyToolkit(),
		Header:       "cuda.h",
		History:      "cudaTypedefs.h",
		Status:       "CUresult",
		NotSupported: "CUDA_ERROR_NOT_SUPPORTED",
		Prefixes:     []string{"CUDA_", "CU_", "CU", "cu"},
		Renames: []Rename{
			{"CUDA_VERSION", "HeaderVersion"},

			// These types would share a name with a function or a constant.
			{"CUDA_MEMCPY2D", "Memcpy2DParams"},
			{"CUDA_MEMCPY3D", "Memcpy3DParams"},
			{"CUDA_MEMCPY3D_PEER", "Memcpy3DPeerParams"},
			{"CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS", "PointerAccessFlags"},
			{"CUDA_POINTER_ATTRIBUTE_P2P_TOKENS", "PointerP2PTokens"},
			{"CUCoredumpGenerationFlags", "CoredumpFlags"},
			{"CUjit_cacheMode", "JitCacheOption"},
			{"CUjit_target", "Target"},
			{"CUlibraryHostUniversalFunctionAndDataTable", "LibraryHostTable"},
			{"CUmem_advise", "MemAdvice"},
		},
		Skips: []Skip{
			{
				Why:      "they choose the per-thread default stream, which Go code passes as StreamPerThread",
				Patterns: []string{"__CUDA_API_PT*"},
			},
			{Why: "they size the private part of a struct", Patterns: []string{"RESOURCE_ABI_*"}},
			{
				Why:      "they use the per-thread default stream, which Go code passes as StreamPerThread",
				Hidden:   true,
				Patterns: []string{"*_ptsz"},
			},
			{
				Why:      "every supported driver has a newer form",
				Hidden:   true,
				Patterns: []string{OlderForms, "cuGraphInstantiate", "cuGraphInstantiate_v2"},
			},
		},
		ScopedDir: "internal/libcuda",
		Unrelaxed: []string{
			"cuEventRecord", "cuLaunch", "cuMemcpy", "cuMemset", "cuPointerGetAttributes", "cuStreamIsCapturing", "cuStreamWaitEvent",
		},
	},
}

// Runtime is libcudart, the runtime API.
var Runtime = &Library{
	Name:    "cudart",
	Title:   "libcudart",
	Product: "CUDA",
	Env:     "PURECUDA_LIBCUDART",
	Files:   toolkitFiles("cudart"),
	Remedy:  "install the CUDA toolkit, conda's cuda-cudart or pip's nvidia-cuda-runtime",
	After:   []*Library{Driver},
	Probe:   Probe{"cudaRuntimeGetVersion", Packed, cudaStub},
	Binding: &Binding{
		Dir:            "runtime/cudart",
		Loader:         "Runtime",
		Pins:           everyToolkit(),
		Header:         "cuda_runtime_api.h",
		Sources:        []string{"driver_types.h", "surface_types.h", "texture_types.h"},
		Status:         "cudaError_t",
		NotSupported:   "cudaErrorNotSupported",
		DriverStatuses: true,
		ReusesSymbols:  true,
		Prefixes:       []string{"CUDART_", "CUDA_", "cuda", "CU"},
		Renames: []Rename{
			{"CUDART_VERSION", "HeaderVersion"},

			// These types would share a name with a constant.
			{"cudaJit_CacheMode", "JitCacheOption"},
			{"cudalibraryHostUniversalFunctionAndDataTable", "LibraryHostTable"},
		},
		Skips: []Skip{
			{
				Why:      "they choose the per-thread default stream, which Go code passes as StreamPerThread",
				Patterns: []string{"__CUDART_API_PT*"},
			},
			{Why: "it is an attribute for nvcc", Patterns: []string{"CUDART_DEVICE"}},
			{Why: "it is private to the header, and equals HeaderVersion", Patterns: []string{"__CUDART_API_VERSION"}},
			{
				Why:      "they use the per-thread default stream, which Go code passes as StreamPerThread",
				Hidden:   true,
				Patterns: []string{"*_ptsz"},
			},
		},
	},
}

// NVRTC is the run-time compiler.
var NVRTC = &Library{
	Name:    "nvrtc",
	Title:   "NVRTC",
	Product: "CUDA",
	Env:     "PURECUDA_LIBNVRTC",
	Files: []File{
		{13, "libnvrtc.so.13", "nvrtc64_130_0.dll"},
		{12, "libnvrtc.so.12", "nvrtc64_120_0.dll"},
	},
	Remedy:     "install the CUDA toolkit, conda's cuda-nvrtc or pip's nvidia-cuda-nvrtc",
	After:      []*Library{Driver},
	Companions: []string{"libnvrtc-builtins.so.{major}.{minor}", "nvrtc-builtins64_{major}{minor}.dll"},
	Probe:      Probe{"nvrtcVersion", MajorMinor, cudaStub},
	Binding: &Binding{
		Dir:    "internal/nvrtcapi",
		Loader: "NVRTC",
		Pins: []Pin{
			{12010, 12010, "cuda-nvrtc-dev=12.1.105"},
			{12080, 12080, "cuda-nvrtc-dev=12.8.93"},
			{12090, 12090, "cuda-nvrtc-dev=12.9.86"},
			{13000, 13000, "cuda-nvrtc-dev=13.0.88"},
			{13020, 13020, "cuda-nvrtc-dev=13.2.51"},
		},
		Header:   "nvrtc.h",
		Status:   "nvrtcResult",
		Prefixes: []string{"NVRTC_", "nvrtc"},
		Skips: []Skip{
			{Why: "it is a C++ template", Hidden: true, Patterns: []string{"nvrtcGetTypeName"}},
		},
	},
}
