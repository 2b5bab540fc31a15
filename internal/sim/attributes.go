package sim

import "github.com/purecuda/purecuda/driver/cu"

// attributes describes the device with the given place on the bus. Sizes are an
// H100's; features follow the compute capability, the driver and the system.
// Whatever is not listed reads as 0.
func attributes(cfg *Config, index int) map[cu.DeviceAttribute]int {
	hostNUMA := canShare && cfg.DriverVersion >= 12020
	return map[cu.DeviceAttribute]int{
		cu.DeviceAttributeComputeCapabilityMajor: cfg.Major,
		cu.DeviceAttributeComputeCapabilityMinor: cfg.Minor,
		cu.DeviceAttributePciBusId:               0x1A + index,
		cu.DeviceAttributeNumaId:                 -1,

		cu.DeviceAttributeMultiprocessorCount:              132,
		cu.DeviceAttributeWarpSize:                         32,
		cu.DeviceAttributeMaxThreadsPerBlock:               1024,
		cu.DeviceAttributeMaxThreadsPerMultiprocessor:      2048,
		cu.DeviceAttributeMaxBlocksPerMultiprocessor:       32,
		cu.DeviceAttributeMaxBlockDimX:                     1024,
		cu.DeviceAttributeMaxBlockDimY:                     1024,
		cu.DeviceAttributeMaxBlockDimZ:                     64,
		cu.DeviceAttributeMaxGridDimX:                      1<<31 - 1,
		cu.DeviceAttributeMaxGridDimY:                      65535,
		cu.DeviceAttributeMaxGridDimZ:                      65535,
		cu.DeviceAttributeMaxRegistersPerBlock:             65536,
		cu.DeviceAttributeMaxRegistersPerMultiprocessor:    65536,
		cu.DeviceAttributeMaxSharedMemoryPerBlock:          48 << 10,
		cu.DeviceAttributeMaxSharedMemoryPerBlockOptin:     227 << 10,
		cu.DeviceAttributeMaxSharedMemoryPerMultiprocessor: 228 << 10,
		cu.DeviceAttributeReservedSharedMemoryPerBlock:     1 << 10,
		cu.DeviceAttributeTotalConstantMemory:              64 << 10,
		cu.DeviceAttributeMaxPitch:                         1<<31 - 1,
		cu.DeviceAttributeL2CacheSize:                      50 << 20,
		cu.DeviceAttributeClockRate:                        1980000,
		cu.DeviceAttributeMemoryClockRate:                  2619000,
		cu.DeviceAttributeGlobalMemoryBusWidth:             5120,
		cu.DeviceAttributeAsyncEngineCount:                 3,
		cu.DeviceAttributeSingleToDoublePrecisionPerfRatio: 2,

		cu.DeviceAttributeGpuOverlap:                        1,
		cu.DeviceAttributeEccEnabled:                        1,
		cu.DeviceAttributeConcurrentKernels:                 1,
		cu.DeviceAttributeStreamPrioritiesSupported:         1,
		cu.DeviceAttributeComputePreemptionSupported:        1,
		cu.DeviceAttributeGlobalL1CacheSupported:            1,
		cu.DeviceAttributeLocalL1CacheSupported:             1,
		cu.DeviceAttributeUnifiedAddressing:                 1,
		cu.DeviceAttributeCanMapHostMemory:                  1,
		cu.DeviceAttributeHostRegisterSupported:             1,
		cu.DeviceAttributeCanUseHostPointerForRegisteredMem: 1,
		cu.DeviceAttributeManagedMemory:                     1,
		cu.DeviceAttributeMemoryPoolsSupported:              1,
		cu.DeviceAttributeConcurrentManagedAccess:           flag(cfg.Major >= 6),
		cu.DeviceAttributeCooperativeLaunch:                 flag(cfg.Major >= 6),
		cu.DeviceAttributeClusterLaunch:                     flag(cfg.Major >= 9),
		cu.DeviceAttributeTensorMapAccessSupported:          flag(cfg.Major >= 9),

		cu.DeviceAttributeIpcEventSupported:                        flag(canShare),
		cu.DeviceAttributeVirtualMemoryManagementSupported:         flag(canShare),
		cu.DeviceAttributeHandleTypePosixFileDescriptorSupported:   flag(canShare),
		cu.DeviceAttributeGpuDirectRdmaSupported:                   flag(canShare),
		cu.DeviceAttributeGpuDirectRdmaWithCudaVmmSupported:        flag(canShare),
		cu.DeviceAttributeHostNumaVirtualMemoryManagementSupported: flag(hostNUMA),
	}
}

// lastAttribute is the highest attribute that a driver knows.
func lastAttribute(version int) cu.DeviceAttribute {
	switch {
	case version < 12010:
		return 129
	case version < 12020:
		return 132
	case version < 12080:
		return 135
	case version < 12090:
		return 140
	case version < 13000:
		return 143
	}
	return 147
}

func flag(on bool) int {
	if on {
		return 1
	}
	return 0
}
