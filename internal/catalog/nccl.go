package catalog

// NCCL is the library of collective operations among GPUs. It has no build for Windows.
var NCCL = &Library{
	Name:    "nccl",
	Title:   "NCCL",
	Product: "NCCL",
	Env:     "PURECUDA_LIBNCCL",
	Files:   []File{{0, "libnccl.so.2", ""}},
	Remedy:  "on Linux, install conda's nccl, or pip's nvidia-nccl-cu13 or nvidia-nccl-cu12",
	After:   []*Library{Driver, NVML},
	Probe:   Probe{"ncclGetVersion", VersionCode, 0},
	Binding: &Binding{
		Dir:    "collective/nccl",
		Loader: "NCCL",
		// Only two, because the header comes in one package with the library.
		Pins: []Pin{
			{2220, 12060, "nccl=2.22.3.1"},
			{2290, 13020, "nccl=2.29.2.1"},
		},
		Header:    "nccl.h",
		Defines:   withoutHalfHeaders,
		Status:    "ncclResult_t",
		SizeField: "size",
		Prefixes:  []string{"NCCL_", "nccl"},
		Renames: []Rename{
			{"NCCL_VERSION_CODE", "HeaderVersion"},
		},
		DevicePointers: []string{"*.*buff", "ncclMemFree.ptr"},
		DeviceResults:  []string{"ncclMemAlloc.ptr", "ncclWinGetUserPtr.outUserPtr"},
		Skips: []Skip{
			{
				Why:      "they are the profiling interface: every function again, under another name",
				Patterns: []string{"pnccl*"},
			},
			{
				Why:      "they are struct literals, which NewConfig and NewSimInfo return",
				Patterns: []string{"NCCL_*_INITIALIZER"},
			},
			{Why: "it takes arguments; HeaderVersion is its value for this header", Patterns: []string{"NCCL_VERSION"}},
			{
				Why:      "they are null pointers, which Go writes as nil or 0",
				Patterns: []string{"NCCL_COMM_NULL", "NCCL_CONFIG_UNDEF_PTR"},
			},
			{Why: "it only serves to size an enum", Patterns: []string{"ncclRedOp_dummy_t"}},
		},
		ScopedDir: "internal/libnccl",
	},
}
