package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/purecuda/purecuda/driver/nvml"
	"github.com/purecuda/purecuda/internal/diagnose"
	"github.com/purecuda/purecuda/internal/ffi"
)

// withNVML runs fn while NVML is initialised.
func withNVML(fn func() error) error {
	if err := nvml.InitV2().Err(); err != nil {
		return fmt.Errorf("nvmlInit: %w", err)
	}
	return errors.Join(fn(), nvml.Shutdown().Err())
}

// findInNVML returns NVML's handle of a GPU. NVML numbers GPUs differently from CUDA, and
// has another UUID for one that MIG divides, so the PCI address is what they share.
func findInNVML(pciAddress string) (gpu nvml.Device, err error) {
	if err := nvml.DeviceGetHandleByPciBusIdV2(&append([]byte(pciAddress), 0)[0], &gpu).Err(); err != nil {
		return 0, fmt.Errorf("NVML does not have the GPU at %s: %w", pciAddress, err)
	}
	return gpu, nil
}

// readStates sets the state of each device that NVML knows.
func readStates(devices []device) error {
	return withNVML(func() error {
		var errs []error
		for i := range devices {
			gpu, err := findInNVML(devices[i].PCIAddress)
			if errs = append(errs, err); err == nil {
				devices[i].State = readState(gpu)
			}
		}
		return errors.Join(errs...)
	})
}

// readState asks for everything. Each query fails on some GPUs, so a failure only leaves its part out.
func readState(gpu nvml.Device) *diagnose.State {
	return &diagnose.State{
		Link: readLink(gpu), Throttles: readThrottles(gpu), ECC: readECC(gpu), MIG: readMIG(gpu),
		Memory: readMemory(gpu), Processes: readProcesses(gpu),

		ClockMHz: readNumber(gpu, func(gpu nvml.Device, n *uint32) nvml.Result { return nvml.DeviceGetClockInfo(gpu, nvml.ClockSm, n) }),
		Celsius: readNumber(gpu, func(gpu nvml.Device, n *uint32) nvml.Result {
			return nvml.DeviceGetTemperature(gpu, nvml.TemperatureGpu, n)
		}),
		Milliwatts:     readNumber(gpu, nvml.DeviceGetPowerUsage),
		MilliwattLimit: readNumber(gpu, nvml.DeviceGetEnforcedPowerLimit),
	}
}

func readNumber(gpu nvml.Device, query func(nvml.Device, *uint32) nvml.Result) *int {
	var raw uint32
	if query(gpu, &raw) != nvml.Success {
		return nil
	}
	n := int(raw)
	return &n
}

func readLink(gpu nvml.Device) *diagnose.Link {
	generation, maxGeneration := readNumber(gpu, nvml.DeviceGetCurrPcieLinkGeneration), readNumber(gpu, nvml.DeviceGetMaxPcieLinkGeneration)
	width, maxWidth := readNumber(gpu, nvml.DeviceGetCurrPcieLinkWidth), readNumber(gpu, nvml.DeviceGetMaxPcieLinkWidth)
	if generation == nil || maxGeneration == nil || width == nil || maxWidth == nil {
		return nil
	}
	link := &diagnose.Link{Generation: *generation, Width: *width, MaxGeneration: *maxGeneration, MaxWidth: *maxWidth}
	if own := readNumber(gpu, nvml.DeviceGetGpuMaxPcieLinkGeneration); own != nil {
		link.GPUGeneration = *own
	}
	return link
}

var throttleBits = []struct {
	bit    uint64
	reason diagnose.Throttle
}{
	{nvml.ClocksEventReasonGpuIdle, diagnose.Idle},
	{nvml.ClocksEventReasonApplicationsClocksSetting, diagnose.ClocksSet},
	{nvml.ClocksEventReasonSwPowerCap, diagnose.PowerCap},
	{nvml.ClocksEventReasonSyncBoost, diagnose.SyncBoost},
	{nvml.ClocksEventReasonDisplayClockSetting, diagnose.DisplayClock},
	{nvml.ClocksEventReasonSwThermalSlowdown, diagnose.Temperature},
	{nvml.ClocksThrottleReasonHwThermalSlowdown, diagnose.HardwareThermal},
	{nvml.ClocksThrottleReasonHwPowerBrakeSlowdown, diagnose.PowerBrake},
	{nvml.ClocksThrottleReasonHwSlowdown, diagnose.HardwareSlowdown}, // last, because the two above also set it
}

func readThrottles(gpu nvml.Device) *diagnose.Throttles {
	// The function was renamed in CUDA 12.2.
	var bits uint64
	if nvml.DeviceGetCurrentClocksEventReasons(gpu, &bits) != nvml.Success && nvml.DeviceGetCurrentClocksThrottleReasons(gpu, &bits) != nvml.Success {
		return nil
	}
	var reasons diagnose.Throttles
	for _, t := range throttleBits {
		if bits&t.bit != 0 {
			reasons = append(reasons, t.reason)
		}
	}
	return &reasons
}

func readECC(gpu nvml.Device) *diagnose.ECCErrors {
	var e diagnose.ECCErrors
	if nvml.DeviceGetTotalEccErrors(gpu, nvml.MemoryErrorTypeCorrected, nvml.VolatileEcc, &e.Corrected) != nvml.Success ||
		nvml.DeviceGetTotalEccErrors(gpu, nvml.MemoryErrorTypeUncorrected, nvml.VolatileEcc, &e.Uncorrected) != nvml.Success {
		return nil
	}
	return &e
}

func readMIG(gpu nvml.Device) *bool {
	var current, pending uint32
	if nvml.DeviceGetMigMode(gpu, &current, &pending) != nvml.Success {
		return nil
	}
	enabled := current == nvml.DeviceMigEnable
	return &enabled
}

func readMemory(gpu nvml.Device) *diagnose.MemoryUse {
	m := nvml.MemoryV2{Version: nvml.MemoryV2Version}
	if nvml.DeviceGetMemoryInfoV2(gpu, &m) != nvml.Success {
		return nil
	}
	return &diagnose.MemoryUse{Used: int64(m.Used), Free: int64(m.Free)}
}

type processQuery func(nvml.Device, *uint32, *nvml.ProcessInfo) nvml.Result

func readProcesses(gpu nvml.Device) *diagnose.List[diagnose.Process] {
	computing, ok := listProcesses(gpu, nvml.DeviceGetComputeRunningProcessesV3)
	if !ok {
		return nil
	}
	drawing, _ := listProcesses(gpu, nvml.DeviceGetGraphicsRunningProcessesV3) // a GPU may have no graphics

	var list diagnose.List[diagnose.Process]
	seen := map[uint32]bool{uint32(os.Getpid()): true} // a process may both compute and draw
	for _, info := range append(computing, drawing...) {
		if seen[info.Pid] {
			continue
		}
		seen[info.Pid] = true
		p := diagnose.Process{PID: int(info.Pid)}
		if info.UsedGpuMemory != math.MaxUint64 { // which means unknown, as it is on Windows
			p.Memory = int64(info.UsedGpuMemory)
		}
		if name := make([]byte, 1024); nvml.SystemGetProcessName(info.Pid, &name[0], uint32(len(name)-1)) == nvml.Success && name[0] != 0 {
			p.Name = filepath.Base(ffi.GoString(&name[0]))
		}
		list = append(list, p)
	}
	slices.SortStableFunc(list, func(a, b diagnose.Process) int { return cmp.Compare(b.Memory, a.Memory) })
	return &list
}

// listProcesses asks again with more room while that is too small, since processes may start meanwhile.
func listProcesses(gpu nvml.Device, query processQuery) (_ []nvml.ProcessInfo, ok bool) {
	for room := 64; room <= 1<<16; room *= 4 {
		infos, count := make([]nvml.ProcessInfo, room), uint32(room)
		if r := query(gpu, &count, &infos[0]); r != nvml.ErrorInsufficientSize {
			if r != nvml.Success {
				break
			}
			return infos[:count], true
		}
	}
	return nil, false
}
