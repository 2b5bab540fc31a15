package sim

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/purecuda/purecuda/driver/cu"
)

type device struct {
	ordinal int
	uuid    [16]byte // of the whole GPU
	attrs   map[cu.DeviceAttribute]int
	used    int64
	primary *context // nil unless retained
	fault   error    // what ended its last context; as on a GPU, no new one can be made
}

func newDevice(cfg *Config, ordinal, index int) *device {
	sum := sha256.Sum256(fmt.Appendf(nil, "purecuda simulated device %d", index))
	d := &device{ordinal: ordinal, uuid: [16]byte(sum[:16]), attrs: attributes(cfg, index)}
	maps.Copy(d.attrs, cfg.Attributes)
	return d
}

func (d *device) has(feature cu.DeviceAttribute) bool { return d.attrs[feature] != 0 }

// arch is the compute capability as in sm_90.
func (d *device) arch() int {
	return 10*d.attrs[cu.DeviceAttributeComputeCapabilityMajor] + d.attrs[cu.DeviceAttributeComputeCapabilityMinor]
}

// charge adds size to *used, or fails if that would exceed limit.
func charge(used *int64, limit, size int64) error {
	if size > limit-*used {
		return cu.ErrorOutOfMemory
	}
	*used += size
	return nil
}

func (s *Sim) device(ordinal int) (*device, error) {
	if ordinal < 0 || ordinal >= len(s.devices) {
		return nil, cu.ErrorInvalidDevice
	}
	return s.devices[ordinal], nil
}

// enterDevice is begin for a call on a device.
func (s *Sim) enterDevice(call string, dev cu.Device) (*device, error) {
	if err := s.begin(call); err != nil {
		return nil, err
	}
	return s.device(int(dev))
}

// DeviceGetCount implements [calls.Devices].
func (s *Sim) DeviceGetCount() (int, error) {
	err := s.begin("cuDeviceGetCount")
	defer s.leave()
	if err != nil {
		return 0, err
	}
	return len(s.devices), nil
}

// DeviceGet implements [calls.Devices].
func (s *Sim) DeviceGet(ordinal int) (cu.Device, error) {
	err := s.begin("cuDeviceGet")
	defer s.leave()
	if err == nil {
		_, err = s.device(ordinal)
	}
	if err != nil {
		return 0, err
	}
	return cu.Device(ordinal), nil
}

// DeviceGetName implements [calls.Devices].
func (s *Sim) DeviceGetName(dev cu.Device) (string, error) {
	_, err := s.enterDevice("cuDeviceGetName", dev)
	defer s.leave()
	if err != nil {
		return "", err
	}
	return "Simulated GPU", nil
}

// DeviceGetUUID implements [calls.Devices]. Every process gives a device the same UUID.
func (s *Sim) DeviceGetUUID(dev cu.Device) ([16]byte, error) {
	d, err := s.enterDevice("cuDeviceGetUUID", dev)
	defer s.leave()
	if err != nil {
		return [16]byte{}, err
	}
	if n := s.cfg.MIGInstance; n != 0 {
		sum := sha256.Sum256(fmt.Appendf(d.uuid[:], "instance %d", n))
		return [16]byte(sum[:16]), nil
	}
	return d.uuid, nil
}

// DeviceGetParentUUID implements [calls.Devices].
func (s *Sim) DeviceGetParentUUID(dev cu.Device) ([16]byte, error) {
	d, err := s.enterDevice("cuDeviceGetParentUUID", dev)
	defer s.leave()
	if err != nil {
		return [16]byte{}, err
	}
	return d.uuid, nil
}

// DeviceGetPCIBusID implements [calls.Devices].
func (s *Sim) DeviceGetPCIBusID(dev cu.Device) (string, error) {
	d, err := s.enterDevice("cuDeviceGetPCIBusID", dev)
	defer s.leave()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%04X:%02X:%02X.0", d.attrs[cu.DeviceAttributePciDomainId],
		d.attrs[cu.DeviceAttributePciBusId], d.attrs[cu.DeviceAttributePciDeviceId]), nil
}

// DeviceTotalMem implements [calls.Devices].
func (s *Sim) DeviceTotalMem(dev cu.Device) (int64, error) {
	_, err := s.enterDevice("cuDeviceTotalMem", dev)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	return s.cfg.Memory, nil
}

// DeviceGetAttribute implements [calls.Devices].
func (s *Sim) DeviceGetAttribute(dev cu.Device, attr cu.DeviceAttribute) (int, error) {
	d, err := s.enterDevice("cuDeviceGetAttribute", dev)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if attr < 1 || attr > lastAttribute(s.cfg.DriverVersion) {
		return 0, cu.ErrorInvalidValue
	}
	return d.attrs[attr], nil
}

// DeviceCanAccessPeer implements [calls.Devices].
func (s *Sim) DeviceCanAccessPeer(dev, peer cu.Device) (bool, error) {
	_, err := s.enterDevice("cuDeviceCanAccessPeer", dev)
	defer s.leave()
	if err == nil {
		_, err = s.device(int(peer))
	}
	return err == nil && dev != peer && !s.cfg.NoPeerAccess, err
}
