package catalog

// cuBLAS and cuBLASLt come in one package. From CUDA 13 on, their minor version runs ahead of the toolkit's.
var cublasPins = []Pin{
	{12000, 12000, "libcublas-dev=12.0.1.189"},
	{12010, 12010, "libcublas-dev=12.1.3.1"},
	{12020, 12020, "libcublas-dev=12.2.5.6"},
	{12040, 12040, "libcublas-dev=12.4.5.8"},
	{12060, 12060, "libcublas-dev=12.6.4.1"},
	{12080, 12080, "libcublas-dev=12.8.4.1"},
	{12090, 12090, "libcublas-dev=12.9.1.4"},
	{13010, 13000, "libcublas-dev=13.1.0.3"},
	{13020, 13010, "libcublas-dev=13.2.1.1"},
	{13030, 13020, "libcublas-dev=13.3.0.5"},
}

const cublasRemedy = "install the CUDA toolkit, conda's libcublas or pip's nvidia-cublas"

// withoutHalfHeaders are the include guards of cuda_fp16.h and cuda_bf16.h. Those headers declare
// their types for C++ only, and need headers of CUDA's C++ library that are not pinned.
var withoutHalfHeaders = []string{"__CUDA_FP16_H__", "__CUDA_BF16_H__"}

// CUBLAS is cuBLAS, the library of dense linear algebra.
var CUBLAS = &Library{
	Name:    "cublas",
	Title:   "cuBLAS",
	Product: "cuBLAS",
	Env:     "PURECUDA_LIBCUBLAS",
	Files:   toolkitFiles("cublas"),
	Remedy:  cublasRemedy,
	After:   []*Library{Driver},
	Probe:   Probe{"cublasGetProperty", ByProperty, 50},
	Binding: &Binding{
		Dir:          "blas/cublas",
		Loader:       "CUBLAS",
		Pins:         cublasPins,
		Header:       "cublas_v2.h",
		Sources:      []string{"cublas_api.h", "library_types.h"},
		Defines:      withoutHalfHeaders,
		Status:       "cublasStatus_t",
		NotSupported: "CUBLAS_STATUS_NOT_SUPPORTED",
		Prefixes:     []string{"CUBLAS_", "cublas", "CUDA_", "cuda"},
		MacroNames:   true,
		Renames: []Rename{
			{"CUBLAS_VERSION", "HeaderVersion"},

			// The toolkit has an enum of the same name as cuBLAS's own.
			{"cudaEmulationStrategy_t", "CudaEmulationStrategy"},
			{"cudaEmulationStrategy", "CudaEmulationStrategy"},
			{"CUDA_EMULATION_STRATEGY_DEFAULT", "CudaEmulationStrategyDefault"},
			{"CUDA_EMULATION_STRATEGY_PERFORMANT", "CudaEmulationStrategyPerformant"},
			{"CUDA_EMULATION_STRATEGY_EAGER", "CudaEmulationStrategyEager"},
		},
		HostPointers: []string{"cublasSetVector*.x", "cublasGetVector*.y", "cublasSetMatrix*.A", "cublasGetMatrix*.B"},
		DevicePointers: []string{
			"*.[ABCPxy]", "*.[ABCxy]array", "*.AP", "*.Ainv", "*.TauArray", "*.dev*", "*.workspace",
			"cublas?getr[fi]Batched.info", "cublas?matinvBatched.info", "cublasSet*BitCountPointer.mantissaBitCount",
		},
		DeviceResults: []string{"cublasGet*BitCountPointer.mantissaBitCount"},
		Skips: []Skip{
			{Why: "these macros name functions that do not exist", Patterns: []string{"cublas?rotg_64", "cublas?rotmg_64"}},
			{
				Why:      "they are declared for C++ only; GemmEx and its batched forms take the same types",
				Hidden:   true,
				Patterns: []string{"cublasHgemm*", "cublas[HT]S[HTS]gemv*"},
			},
			{
				Why:      "it is an inline function for C++",
				Hidden:   true,
				Patterns: []string{"cublasMigrateComputeType"},
			},
		},
	},
}

// CUBLASLt is cuBLASLt, the part of cuBLAS that multiplies matrices and can fuse other work in.
var CUBLASLt = &Library{
	Name:    "cublasLt",
	Title:   "cuBLASLt",
	Product: "cuBLAS",
	Env:     "PURECUDA_LIBCUBLASLT",
	Files:   toolkitFiles("cublasLt"),
	Remedy:  cublasRemedy,
	// cuBLAS works only with the cuBLASLt of its own release, and loading it brings that copy in.
	After: []*Library{Driver, CUBLAS},
	Probe: Probe{"cublasLtGetProperty", ByProperty, 52},
	Binding: &Binding{
		Dir:            "blas/cublaslt",
		Loader:         "CUBLASLt",
		Pins:           cublasPins,
		Header:         "cublasLt.h",
		Defines:        withoutHalfHeaders,
		Status:         "cublasStatus_t",
		Shares:         CUBLAS,
		Prefixes:       []string{"CUBLASLT_", "cublasLt"},
		DevicePointers: []string{"*.[ABCD]", "*.workspace", "cublasLtGroupedMatrixLayoutCreate.*_array"},
		Skips: []Skip{
			{
				Why:      "they set up a descriptor in the caller's memory, and the Create functions do the same in the library's",
				Patterns: []string{"cublasLt*LayoutInit*", "cublasLt*DescInit*", "cublasLt*PreferenceInit*", "cublasLt*Opaque_t"},
			},
			{
				Why:      "it takes a FILE of the C library; LoggerOpenFile takes a name",
				Patterns: []string{"cublasLtLoggerSetFile"},
			},
		},
		ScopedDir: "internal/libcublas",
	},
}
