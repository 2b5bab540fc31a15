package nvml

import "github.com/purecuda/purecuda/internal/capi"

func (r Result) text() string {
	if r == ErrorUnknown {
		return "the driver failed for a reason that it does not give"
	}
	return capi.Text(texts[:], r)
}

var texts = [...]string{
	Success:                      "success",
	ErrorUninitialized:           "NVML has not been initialised",
	ErrorInvalidArgument:         "an argument is not valid",
	ErrorNotSupported:            "the GPU does not support this",
	ErrorNoPermission:            "this user may not do that",
	ErrorAlreadyInitialized:      "NVML has been initialised already",
	ErrorNotFound:                "no such object was found",
	ErrorInsufficientSize:        "a buffer is too small",
	ErrorInsufficientPower:       "the GPU's power cables are not connected properly",
	ErrorDriverNotLoaded:         "the kernel's NVIDIA driver is not loaded",
	ErrorTimeout:                 "the time ran out",
	ErrorIrqIssue:                "the kernel found a problem with the GPU's interrupts",
	ErrorLibraryNotFound:         "a library that NVML needs was not found",
	ErrorFunctionNotFound:        "this NVML lacks the function",
	ErrorCorruptedInforom:        "the GPU's stored information is corrupt",
	ErrorGpuIsLost:               "the GPU can no longer be reached",
	ErrorResetRequired:           "the GPU must be reset",
	ErrorOperatingSystem:         "the operating system has blocked access to the GPU",
	ErrorLibRmVersionMismatch:    "NVML and the kernel's driver are of different versions",
	ErrorInUse:                   "the GPU is in use",
	ErrorMemory:                  "out of memory",
	ErrorNoData:                  "there is no data",
	ErrorVgpuEccNotSupported:     "the virtual GPU cannot do this with ECC on",
	ErrorInsufficientResources:   "a resource other than memory has run out",
	ErrorFreqNotSupported:        "the GPU does not support that frequency",
	ErrorArgumentVersionMismatch: "the driver does not know this version of the struct",
	ErrorDeprecated:              "the feature has been withdrawn",
	ErrorNotReady:                "the system is not ready for this yet",
	ErrorGpuNotFound:             "no GPU was found",
	ErrorInvalidState:            "the object is not in a state that allows this",
	ErrorResetTypeNotSupported:   "the GPU does not support that kind of reset",
}
