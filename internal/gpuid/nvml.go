package gpuid

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/driver/nvml"
)

// Resolve returns the UUID for an ID that only NVML knows, and any other ID
// unchanged. Those are a board's serial number, and two names of a MIG instance:
// "GPU:INSTANCE", by their indices, and "MIG-GPU-UUID/GI/CI".
func Resolve(id string) string {
	if !needsNVML(normalize(id)) || nvml.InitV2().Err() != nil {
		return id
	}
	defer func() { _ = nvml.Shutdown() }() // it only undoes the count of InitV2
	if uuid, ok := aliases(readBoards())[normalize(id)]; ok {
		return uuid
	}
	return id
}

// minSerialDigits tells a serial number, which has 13 digits, from an ordinal.
const minSerialDigits = 8

func needsNVML(id string) bool {
	isNumber := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	gpu, instance, _ := strings.Cut(id, ":")
	return strings.Contains(id, "/") || isNumber(gpu) && isNumber(instance) || isNumber(id) && len(id) >= minSerialDigits
}

// board is a whole GPU as NVML lists it.
type board struct {
	index        uint32
	uuid, serial string
	instances    []instance
}

type instance struct {
	index                        uint32
	uuid                         string
	gpuInstance, computeInstance uint32
}

// aliases maps each ID that needs NVML, in lower case, to a UUID.
func aliases(boards []board) map[string]string {
	uuids := map[string]string{}
	for _, b := range boards {
		if _, taken := uuids[b.serial]; !taken { // a board with two GPUs has one number
			uuids[b.serial] = b.uuid
		}
		for _, i := range b.instances {
			uuids[fmt.Sprintf("%d:%d", b.index, i.index)] = i.uuid
			uuids[normalize(fmt.Sprintf("MIG-%s/%d/%d", b.uuid, i.gpuInstance, i.computeInstance))] = i.uuid
		}
	}
	return uuids
}

// readBoards leaves out what NVML refuses to describe: a container sees only some
// GPUs, a consumer GPU has no serial number, and most have no MIG instances.
func readBoards() (boards []board) {
	var count uint32
	_ = nvml.DeviceGetCountV2(&count)
	for index := range count {
		var gpu nvml.Device
		if nvml.DeviceGetHandleByIndexV2(index, &gpu).Err() != nil {
			continue
		}
		b := board{index: index, uuid: readText(nvml.DeviceGetUUID, gpu), serial: readText(nvml.DeviceGetSerial, gpu)}
		var places uint32
		_ = nvml.DeviceGetMaxMigDeviceCount(gpu, &places)
		for place := range places {
			var mig nvml.Device
			i := instance{index: place}
			if nvml.DeviceGetMigDeviceHandleByIndex(gpu, place, &mig).Err() == nil &&
				nvml.DeviceGetGpuInstanceId(mig, &i.gpuInstance).Err() == nil &&
				nvml.DeviceGetComputeInstanceId(mig, &i.computeInstance).Err() == nil {
				i.uuid = readText(nvml.DeviceGetUUID, mig)
				b.instances = append(b.instances, i)
			}
		}
		boards = append(boards, b)
	}
	return boards
}

func readText(get func(nvml.Device, *byte, uint32) nvml.Result, gpu nvml.Device) string {
	var buffer [96]byte
	if get(gpu, &buffer[0], uint32(len(buffer))).Err() != nil {
		return ""
	}
	text, _, _ := bytes.Cut(buffer[:], []byte{0})
	return string(text)
}
