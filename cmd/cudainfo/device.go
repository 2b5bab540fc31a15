package main

import (
	"fmt"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/diagnose"
)

type device struct {
	Ordinal    int    `json:"ordinal"`
	Name       string `json:"name"`
	UUID       string `json:"uuid"`
	PCIAddress string `json:"pci_address"`
	Capability string `json:"compute_capability"`
	Cores      int    `json:"cores,omitempty"` // unknown for a new architecture
	Memory     int64  `json:"memory_bytes"`
	FreeMemory *int64 `json:"free_memory_bytes,omitempty"`
	Error      string `json:"error,omitempty"` // from opening it

	State *diagnose.State `json:"state,omitempty"` // from NVML

	Features   map[string]bool    `json:"features"`
	Attributes map[string]int     `json:"attributes"` // without any that the driver does not know
	Peers      diagnose.List[int] `json:"peers"`      // the ordinals whose memory its kernels can reach
}

// features lists the optional features of a GPU, in the order in which they are shown.
var features = []struct {
	key, label string
	attribute  cu.DeviceAttribute // says whether a GPU has the feature
	capability int                // if there is no attribute: the lowest major compute capability that has it
}{
	{key: "ipc", label: "IPC", attribute: cu.DeviceAttributeIpcEventSupported},
	{key: "vmm", label: "VMM", attribute: cu.DeviceAttributeVirtualMemoryManagementSupported},
	{key: "pools", label: "pools", attribute: cu.DeviceAttributeMemoryPoolsSupported},
	{key: "managed_memory", label: "managed memory", attribute: cu.DeviceAttributeManagedMemory},
	{key: "cp_async", label: "cp.async", capability: 8},
	{key: "bulk_tensor_copies", label: "bulk tensor copies", attribute: cu.DeviceAttributeTensorMapAccessSupported},
	{key: "clusters", label: "clusters", attribute: cu.DeviceAttributeClusterLaunch},
	{key: "cooperative_launch", label: "cooperative launch", attribute: cu.DeviceAttributeCooperativeLaunch},
	{key: "concurrent_kernels", label: "concurrent kernels", attribute: cu.DeviceAttributeConcurrentKernels},
	{key: "compute_preemption", label: "preemption", attribute: cu.DeviceAttributeComputePreemptionSupported},
	{key: "unified_addressing", label: "unified addressing", attribute: cu.DeviceAttributeUnifiedAddressing},
	{key: "mapped_host_memory", label: "mapped host memory", attribute: cu.DeviceAttributeCanMapHostMemory},
	{key: "host_register", label: "registered memory", attribute: cu.DeviceAttributeHostRegisterSupported},
	{key: "concurrent_managed_access", label: "demand paging", attribute: cu.DeviceAttributeConcurrentManagedAccess},
	{key: "pageable_memory_access", label: "pageable access", attribute: cu.DeviceAttributePageableMemoryAccess},
	{key: "gpudirect_rdma", label: "GPUDirect RDMA", attribute: cu.DeviceAttributeGpuDirectRdmaSupported},
}

var attributes = map[string]cu.DeviceAttribute{
	"multiprocessors":       cu.DeviceAttributeMultiprocessorCount,
	"clock_khz":             cu.DeviceAttributeClockRate,
	"memory_clock_khz":      cu.DeviceAttributeMemoryClockRate,
	"memory_bus_bits":       cu.DeviceAttributeGlobalMemoryBusWidth,
	"l2_cache_bytes":        cu.DeviceAttributeL2CacheSize,
	"constant_memory_bytes": cu.DeviceAttributeTotalConstantMemory,
	"copy_engines":          cu.DeviceAttributeAsyncEngineCount,
	"max_pitch_bytes":       cu.DeviceAttributeMaxPitch,

	"compute_mode": cu.DeviceAttributeComputeMode,
	"ecc":          cu.DeviceAttributeEccEnabled,
	"integrated":   cu.DeviceAttributeIntegrated,
	"watchdog":     cu.DeviceAttributeKernelExecTimeout,
	"tcc":          cu.DeviceAttributeTccDriver,

	"warp_size":                      cu.DeviceAttributeWarpSize,
	"max_threads_per_block":          cu.DeviceAttributeMaxThreadsPerBlock,
	"max_threads_per_multiprocessor": cu.DeviceAttributeMaxThreadsPerMultiprocessor,
	"max_blocks_per_multiprocessor":  cu.DeviceAttributeMaxBlocksPerMultiprocessor,
	"max_block_x":                    cu.DeviceAttributeMaxBlockDimX,
	"max_block_y":                    cu.DeviceAttributeMaxBlockDimY,
	"max_block_z":                    cu.DeviceAttributeMaxBlockDimZ,
	"max_grid_x":                     cu.DeviceAttributeMaxGridDimX,
	"max_grid_y":                     cu.DeviceAttributeMaxGridDimY,
	"max_grid_z":                     cu.DeviceAttributeMaxGridDimZ,

	"registers_per_block":             cu.DeviceAttributeMaxRegistersPerBlock,
	"registers_per_multiprocessor":    cu.DeviceAttributeMaxRegistersPerMultiprocessor,
	"shared_bytes_per_block":          cu.DeviceAttributeMaxSharedMemoryPerBlock,
	"shared_bytes_per_block_opt_in":   cu.DeviceAttributeMaxSharedMemoryPerBlockOptin,
	"shared_bytes_per_multiprocessor": cu.DeviceAttributeMaxSharedMemoryPerMultiprocessor,

	"texture_alignment_bytes": cu.DeviceAttributeTextureAlignment,
	"surface_alignment_bytes": cu.DeviceAttributeSurfaceAlignment,
	"max_texture_1d_x":        cu.DeviceAttributeMaximumTexture1DWidth,
	"max_texture_2d_x":        cu.DeviceAttributeMaximumTexture2DWidth,
	"max_texture_2d_y":        cu.DeviceAttributeMaximumTexture2DHeight,
	"max_texture_3d_x":        cu.DeviceAttributeMaximumTexture3DWidth,
	"max_texture_3d_y":        cu.DeviceAttributeMaximumTexture3DHeight,
	"max_texture_3d_z":        cu.DeviceAttributeMaximumTexture3DDepth,
	"max_layered_1d_x":        cu.DeviceAttributeMaximumTexture1DLayeredWidth,
	"max_layered_1d_layers":   cu.DeviceAttributeMaximumTexture1DLayeredLayers,
	"max_layered_2d_x":        cu.DeviceAttributeMaximumTexture2DLayeredWidth,
	"max_layered_2d_y":        cu.DeviceAttributeMaximumTexture2DLayeredHeight,
	"max_layered_2d_layers":   cu.DeviceAttributeMaximumTexture2DLayeredLayers,
}

func describe(info driver.Info, all []driver.Info) device {
	d := device{
		Ordinal: info.Ordinal, Name: info.Name, UUID: info.UUID.String(), PCIAddress: info.PCIAddress,
		Capability: info.Capability.String(), Memory: info.Memory,
		Cores:    info.Multiprocessors * coresPerSM(info.Capability),
		Features: featuresOf(info), Attributes: map[string]int{},
	}
	for key, attribute := range attributes {
		if value, err := info.Attribute(attribute); err == nil {
			d.Attributes[key] = value
		}
	}
	for _, peer := range all {
		if can, err := info.CanAccessPeer(peer); err == nil && can {
			d.Peers = append(d.Peers, peer.Ordinal)
		}
	}
	return d
}

func featuresOf(info driver.Info) map[string]bool {
	has := map[string]bool{}
	for _, f := range features {
		if f.attribute == 0 {
			has[f.key] = info.Capability.Major >= f.capability
		} else {
			value, err := info.Attribute(f.attribute)
			has[f.key] = err == nil && value != 0
		}
	}
	return has
}

// coresPerSM returns the number of 32-bit floating-point cores in a multiprocessor, which the
// driver does not report. It is 0 for an unknown architecture.
func coresPerSM(capability driver.Version) int {
	switch major := capability.Major; {
	case major == 7, capability.Minor == 0 && (major == 6 || major == 8):
		return 64
	case major >= 5 && major <= 12:
		return 128
	}
	return 0
}

func (d device) title() string { return fmt.Sprintf("GPU %d: %s", d.Ordinal, d.Name) }
