// Package nvml is NVIDIA's management library, which nvidia-smi is built on, one to
// one, for the drivers of CUDA 12 and 13. It reports a GPU's clocks, temperature,
// errors, links and processes. The conventions are those of package cu.
//
//	if err := nvml.InitV2().Err(); err != nil {
//		return err
//	}
//	defer nvml.Shutdown()
//	var gpu nvml.Device
//	err := nvml.DeviceGetHandleByIndexV2(0, &gpu).Err()
//
// NVML needs no CUDA context, and any goroutine may call it. It numbers every GPU of
// the machine and ignores CUDA_VISIBLE_DEVICES, so match its devices with CUDA's by
// UUID or PCI address.
//
// The library comes with the driver, and the first call loads it. PURECUDA_LIBNVML can
// name the file. If there is none, the [Result] says so.
//
// # Versioned structs
//
// A struct whose first field is Version must be told which form it has. The constant
// for that is named after the struct:
//
//	memory := nvml.MemoryV2{Version: nvml.MemoryV2Version}
//
// A name with no version, such as [PlatformInfo], is an alias of the newest form. A driver
// that does not know that form returns [ErrorArgumentVersionMismatch].
//
// NVIDIA has renumbered some of the field identifiers, whose names start with Fi. The
// comment on such a constant gives its earlier value.
package nvml
