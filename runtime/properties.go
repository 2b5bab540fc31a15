package runtime

import (
	"bytes"
	"math"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/runtime/cudart"
)

// Properties is the part of cudaDeviceProp that programs read, with the fields that
// CUDA 13 dropped from it. Sizes are in bytes. [driver.Info.Attribute] has the rest.
type Properties struct {
	Name           string
	UUID           driver.UUID
	Major, Minor   int // the compute capability
	TotalGlobalMem int64

	PCIDomainID, PCIBusID, PCIDeviceID int

	MultiProcessorCount int
	ClockRate           int // in kHz
	MemoryClockRate     int // in kHz
	MemoryBusWidth      int // in bits
	L2CacheSize         int
	TotalConstMem       int
	AsyncEngineCount    int
	ComputeMode         cudart.ComputeMode

	WarpSize                    int
	MaxThreadsPerBlock          int
	MaxThreadsDim               [3]int
	MaxGridSize                 [3]int
	MaxThreadsPerMultiProcessor int
	MaxBlocksPerMultiProcessor  int
	RegsPerBlock                int
	RegsPerMultiprocessor       int
	SharedMemPerBlock           int
	SharedMemPerBlockOptin      int
	SharedMemPerMultiprocessor  int

	Integrated               bool
	ECCEnabled               bool
	KernelExecTimeoutEnabled bool
	ConcurrentKernels        bool
	CooperativeLaunch        bool
	ClusterLaunch            bool
	UnifiedAddressing        bool
	CanMapHostMemory         bool
	HostRegisterSupported    bool
	ManagedMemory            bool
	ConcurrentManagedAccess  bool
	PageableMemoryAccess     bool
	MemoryPoolsSupported     bool
	IPCEventSupported        bool
}

// DeviceProperties describes the GPU with the given ordinal. It creates no context.
func DeviceProperties(ordinal int) (Properties, error) {
	v, err := Version()
	if err != nil {
		return Properties{}, err
	}
	if ordinal < 0 || ordinal > math.MaxInt32 {
		ordinal = -1 // for the runtime to refuse, after whatever else is wrong
	}
	var p Properties
	err = query("read device properties", func() cudart.Result {
		if r := p.readIdentity(v.Major, int32(ordinal)); r != cudart.Success {
			return r
		}
		return p.readAttributes(int32(ordinal))
	})
	if err != nil {
		return Properties{}, err
	}
	return p, nil
}

// readIdentity reads what only the struct has.
func (p *Properties) readIdentity(major int, device int32) (r cudart.Result) {
	var name [256]byte
	if major == 12 {
		var raw cudart.DeviceProp12
		r = cudart.GetDevicePropertiesV2(&raw, device)
		name, p.UUID, p.TotalGlobalMem = raw.Name, driver.UUID(raw.Uuid), int64(raw.TotalGlobalMem)
	} else {
		var raw cudart.DeviceProp13
		r = cudart.GetDeviceProperties(&raw, device)
		name, p.UUID, p.TotalGlobalMem = raw.Name, driver.UUID(raw.Uuid), int64(raw.TotalGlobalMem)
	}
	text, _, _ := bytes.Cut(name[:], []byte{0})
	p.Name = string(text)
	return r
}

// readAttributes reads the rest by attribute, which is alike in every release.
func (p *Properties) readAttributes(device int32) (r cudart.Result) {
	number := func(attr cudart.DeviceAttr) int {
		var value int32
		if r == cudart.Success {
			r = cudart.DeviceGetAttribute(&value, attr, device)
		}
		return int(value)
	}
	flag := func(attr cudart.DeviceAttr) bool { return number(attr) != 0 }

	p.Major, p.Minor = number(cudart.DevAttrComputeCapabilityMajor), number(cudart.DevAttrComputeCapabilityMinor)
	p.PCIDomainID = number(cudart.DevAttrPciDomainId)
	p.PCIBusID = number(cudart.DevAttrPciBusId)
	p.PCIDeviceID = number(cudart.DevAttrPciDeviceId)

	p.MultiProcessorCount = number(cudart.DevAttrMultiProcessorCount)
	p.ClockRate = number(cudart.DevAttrClockRate)
	p.MemoryClockRate = number(cudart.DevAttrMemoryClockRate)
	p.MemoryBusWidth = number(cudart.DevAttrGlobalMemoryBusWidth)
	p.L2CacheSize = number(cudart.DevAttrL2CacheSize)
	p.TotalConstMem = number(cudart.DevAttrTotalConstantMemory)
	p.AsyncEngineCount = number(cudart.DevAttrAsyncEngineCount)
	p.ComputeMode = cudart.ComputeMode(number(cudart.DevAttrComputeMode))

	p.WarpSize = number(cudart.DevAttrWarpSize)
	p.MaxThreadsPerBlock = number(cudart.DevAttrMaxThreadsPerBlock)
	p.MaxThreadsDim = [3]int{number(cudart.DevAttrMaxBlockDimX), number(cudart.DevAttrMaxBlockDimY), number(cudart.DevAttrMaxBlockDimZ)}
	p.MaxGridSize = [3]int{number(cudart.DevAttrMaxGridDimX), number(cudart.DevAttrMaxGridDimY), number(cudart.DevAttrMaxGridDimZ)}
	p.MaxThreadsPerMultiProcessor = number(cudart.DevAttrMaxThreadsPerMultiProcessor)
	p.MaxBlocksPerMultiProcessor = number(cudart.DevAttrMaxBlocksPerMultiprocessor)
	p.RegsPerBlock = number(cudart.DevAttrMaxRegistersPerBlock)
	p.RegsPerMultiprocessor = number(cudart.DevAttrMaxRegistersPerMultiprocessor)
	p.SharedMemPerBlock = number(cudart.DevAttrMaxSharedMemoryPerBlock)
	p.SharedMemPerBlockOptin = number(cudart.DevAttrMaxSharedMemoryPerBlockOptin)
	p.SharedMemPerMultiprocessor = number(cudart.DevAttrMaxSharedMemoryPerMultiprocessor)

	p.Integrated = flag(cudart.DevAttrIntegrated)
	p.ECCEnabled = flag(cudart.DevAttrEccEnabled)
	p.KernelExecTimeoutEnabled = flag(cudart.DevAttrKernelExecTimeout)
	p.ConcurrentKernels = flag(cudart.DevAttrConcurrentKernels)
	p.CooperativeLaunch = flag(cudart.DevAttrCooperativeLaunch)
	p.ClusterLaunch = flag(cudart.DevAttrClusterLaunch)
	p.UnifiedAddressing = flag(cudart.DevAttrUnifiedAddressing)
	p.CanMapHostMemory = flag(cudart.DevAttrCanMapHostMemory)
	p.HostRegisterSupported = flag(cudart.DevAttrHostRegisterSupported)
	p.ManagedMemory = flag(cudart.DevAttrManagedMemory)
	p.ConcurrentManagedAccess = flag(cudart.DevAttrConcurrentManagedAccess)
	p.PageableMemoryAccess = flag(cudart.DevAttrPageableMemoryAccess)
	p.MemoryPoolsSupported = flag(cudart.DevAttrMemoryPoolsSupported)
	p.IPCEventSupported = flag(cudart.DevAttrIpcEventSupport)
	return r
}
