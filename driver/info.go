package driver

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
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

	table calls.Table
	gpu   cu.Device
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

// String returns the UUID as nvidia-smi prints it.
func (u UUID) String() string {
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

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
	if i.UUID, err = t.DeviceGetUUID(gpu); err != nil {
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

// Matches reports whether id is this GPU's ordinal ("0"), UUID (with or without
// "GPU-" or "MIG-") or PCI address (with or without its domain), in either case.
func (i Info) Matches(id string) bool {
	id = strings.ToLower(strings.TrimSpace(id))
	if address, ok := parsePCI(id); ok {
		own, ok := parsePCI(i.PCIAddress)
		return ok && address == own
	}
	digits := strings.NewReplacer("gpu-", "", "mig-", "", "-", "").Replace(id)
	return id == strconv.Itoa(i.Ordinal) || digits == hex.EncodeToString(i.UUID[:])
}

// parsePCI reads [domain:]bus:device.function. Tools pad the domain differently.
func parsePCI(s string) (address [4]uint64, ok bool) {
	if strings.Count(s, ":") == 1 {
		s = "0:" + s
	}
	s, function, _ := strings.Cut(s, ".")
	parts := append(strings.Split(s, ":"), function)
	if len(parts) != len(address) {
		return address, false
	}
	for n, part := range parts {
		var err error
		if address[n], err = strconv.ParseUint(part, 16, 32); err != nil {
			return address, false
		}
	}
	return address, true
}
