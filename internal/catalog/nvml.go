package catalog

// NVML is the management library, which nvidia-smi is built on.
var NVML = &Library{
	Name:       "nvidia-ml",
	Title:      "NVML",
	Product:    "CUDA",
	Env:        "PURECUDA_LIBNVML",
	Files:      []File{{0, "libnvidia-ml.so.1", "nvml.dll"}},
	WithDriver: true,
	Remedy:     "install the NVIDIA driver, or give the container the driver capability \"utility\"",
	// The one function that works before nvmlInit. Only the stub says NVML_ERROR_DRIVER_NOT_LOADED there.
	Probe: Probe{"nvmlSystemGetNVMLVersion", Text, 9},
	Binding: &Binding{
		Dir:    "driver/nvml",
		Loader: "NVML",
		Pins: []Pin{
			{12010, 12010, "cuda-nvml-dev=12.1.105"},
			{12020, 12020, "cuda-nvml-dev=12.2.140"},
			{12040, 12040, "cuda-nvml-dev=12.4.127"},
			{12060, 12060, "cuda-nvml-dev=12.6.77"},
			{12080, 12080, "cuda-nvml-dev=12.8.90"},
			{12090, 12090, "cuda-nvml-dev=12.9.79"},
			{13010, 13010, "cuda-nvml-dev=13.1.115"},
			{13020, 13020, "cuda-nvml-dev=13.2.51"},
		},
		Header:        "nvml.h",
		Status:        "nvmlReturn_t",
		NotSupported:  "NVML_ERROR_FUNCTION_NOT_FOUND",
		SizeField:     "version",
		UsedFields:    []string{"struct nvmlMemory_v2_st.reserved"},
		RenamedFields: []Rename{{"partitionId", "cliqueId"}},
		Prefixes:      []string{"NVML_", "nvml"},
		VersionMacro:  "NVML_STRUCT_VERSION",
		Renames: []Rename{
			{"nvmlGpmMetricsGet_t", "GpmMetricsGetParams"}, // would share a name with the function
			{"NVML_255_MASK_BITS_PER_ELEM", "Mask255BitsPerElem"},
			{"NVML_255_MASK_NUM_ELEMS", "Mask255NumElems"},
		},
		Skips: []Skip{
			{Why: "the constants that it computes are generated", Patterns: []string{"NVML_STRUCT_VERSION"}},
			{Why: "it is an attribute", Patterns: []string{"DEPRECATED"}},
			{
				Why:      "they are C expressions over their arguments; the masks and shifts that they use are generated",
				Patterns: []string{"NVML_DEVICE_PCI_BUS_ID_FMT_ARGS", "NVML_CUDA_DRIVER_VERSION_M*", "NVML_GPU_FABRIC_HEALTH_GET", "NVML_GPU_FABRIC_HEALTH_TEST", "NVML_NVLINK_ERROR_COUNTER_BER_GET", "NVML_255_MASK_BIT_[GS]ET*", "NVML_POWER_SMOOTHING_IDX_FROM_FIELD_VAL"},
			},
			{
				Why:      "they are ranges of bits, written 0:0, and not C expressions",
				Patterns: []string{"NVML_VGPU_*VIRTUALIZATION_CAP_MIGRATION"},
			},
			{
				Why:      "every supported driver has a newer form",
				Hidden:   true,
				Patterns: []string{OlderForms},
			},
		},
	},
}
