package driver

import (
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gpuid"
	"github.com/purecuda/purecuda/internal/libcuda"
	"github.com/purecuda/purecuda/internal/version"
)

// Info describes a GPU. Getting and using one creates no context.
type Info struct {
	Ordinal    int // its number in this process, which CUDA_VISIBLE_DEVICES affects
	Name       string
	UUID       UUID
	PCIAddress string // such as "0000:3b:00.0"
	Memory     int64  // in bytes

	Capability      Version // the compute capability: 9.0 is sm_90
	Multiprocessors int
	Driver          Version // the newest CUDA that the driver supports

	table  calls.Table
	gpu    cu.Device
	parent UUID // of the whole GPU, if this is a MIG instance
}

// Version is a CUDA version or a compute capability.
type Version struct{ Major, Minor int }

// AtLeast reports whether v is major.minor or later.
func (v Version) AtLeast(major, minor int) bool {
	return v.Major > major || v.Major == major && v.Minor >= minor
}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// UUID names a GPU in every process and after every restart.
type UUID [16]byte

// String returns the UUID as nvidia-smi prints it. It starts with "MIG-" for a MIG
// instance that this process sees, and otherwise with "GPU-".
func (u UUID) String() string { return gpuid.Format(u) }

// Devices lists the GPUs that this process can use, by ordinal. If there are
// none, the error matches [ErrUnavailable].
func Devices() ([]Info, error) {
	t, err := libcuda.Open()
	if err != nil {
		return nil, cudaerr.Wrap("list devices", err)
	}
	return list(t)
}

func list(t calls.Table) ([]Info, error) {
	n, err := t.DeviceGetCount()
	infos := make([]Info, n)
	for i := 0; i < n && err == nil; i++ {
		infos[i], err = describe(t, i)
	}
	if err != nil {
		return nil, cudaerr.Wrap("list devices", err)
	}
	return infos, nil
}

func describe(t calls.Table, ordinal int) (Info, error) {
	gpu, err := t.DeviceGet(ordinal)
	if err != nil {
		return Info{}, err
	}
	v := t.DriverVersion()
	i := Info{Ordinal: ordinal, Driver: Version{version.Major(v), version.Minor(v)}, table: t, gpu: gpu}
	if i.Name, err = t.DeviceGetName(gpu); err != nil {
		return Info{}, err
	}
	if i.UUID, i.parent, err = gpuid.Identify(t, gpu); err != nil {
		return Info{}, err
	}
	if i.PCIAddress, err = t.DeviceGetPCIBusID(gpu); err != nil {
		return Info{}, err
	}
	i.PCIAddress = strings.ToLower(i.PCIAddress)
	if i.Memory, err = t.DeviceTotalMem(gpu); err != nil {
		return Info{}, err
	}
	for attr, field := range map[cu.DeviceAttribute]*int{
		cu.DeviceAttributeComputeCapabilityMajor: &i.Capability.Major,
		cu.DeviceAttributeComputeCapabilityMinor: &i.Capability.Minor,
		cu.DeviceAttributeMultiprocessorCount:    &i.Multiprocessors,
	} {
		if *field, err = t.DeviceGetAttribute(gpu, attr); err != nil {
			return Info{}, err
		}
	}
	return i, nil
}

var errZeroInfo = cudaerr.Invalid("the Info did not come from Devices or Device.Info")

// Attribute returns any of the properties that the driver knows.
func (i Info) Attribute(attr cu.DeviceAttribute) (int, error) {
	const op = "read device attribute"
	if i.table == nil {
		return 0, cudaerr.Wrap(op, errZeroInfo)
	}
	v, err := i.table.DeviceGetAttribute(i.gpu, attr)
	return v, cudaerr.Wrap(op, err)
}

// CanAccessPeer reports whether kernels on this GPU can be given access to
// peer's memory. A GPU is not its own peer.
func (i Info) CanAccessPeer(peer Info) (bool, error) {
	const op = "check peer access"
	if i.table == nil || peer.table == nil {
		return false, cudaerr.Wrap(op, errZeroInfo)
	}
	if i.table != peer.table || i.gpu == peer.gpu {
		return false, nil
	}
	ok, err := i.table.DeviceCanAccessPeer(i.gpu, peer.gpu)
	return ok, cudaerr.Wrap(op, err)
}

// Matches reports whether id names this GPU, in upper or lower case:
//
//   - its ordinal: "0";
//   - its UUID, with or without "GPU-" or "MIG-", or that prefix and its first digits;
//   - its PCI address, of which the domain or the function may be left out;
//   - its board's serial number;
//   - for a MIG instance, "GPU:INSTANCE" by nvidia-smi's indices, "MIG-GPU-UUID/GI/CI",
//     or any ID of the whole GPU but its index.
//
// Serial numbers and those two forms for MIG are looked up with the driver's NVML library.
func (i Info) Matches(id string) bool {
	if i.table != nil && !i.table.Simulated() {
		id = gpuid.Resolve(id)
	}
	return gpuid.GPU{Ordinal: i.Ordinal, UUID: i.UUID, Parent: i.parent, PCIAddress: i.PCIAddress}.Matches(id)
}
