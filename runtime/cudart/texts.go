package cudart

import "github.com/purecuda/purecuda/driver/cu"

func (r Result) text() string {
	switch {
	case r == ErrorApiFailureBase:
		return "the driver failed in a way that the runtime does not know"
	case r >= 0 && int(r) < len(texts) && texts[r] != "":
		return texts[r]
	}
	return cu.Result(r).Text()
}

// texts says what the runtime's own statuses mean. The rest are the driver's.
var texts = [...]string{
	ErrorInitializationError:            "the runtime could not initialise the driver",
	ErrorCudartUnloading:                "the runtime is shutting down",
	ErrorInvalidConfiguration:           "the grid, block or shared memory size does not suit the GPU",
	ErrorVersionTranslation:             "the runtime cannot express what a newer driver returned",
	ErrorInvalidPitchValue:              "the pitch is out of range",
	ErrorInvalidSymbol:                  "the symbol is not valid",
	ErrorInvalidHostPointer:             "a host pointer is not valid",
	ErrorInvalidDevicePointer:           "a device pointer is not valid",
	ErrorInvalidTexture:                 "the texture is not valid",
	ErrorInvalidTextureBinding:          "the texture is not bound",
	ErrorInvalidChannelDescriptor:       "the channel format is not valid",
	ErrorInvalidMemcpyDirection:         "the copy's direction is not valid",
	ErrorAddressOfConstant:              "a constant's address cannot be taken",
	ErrorTextureFetchFailed:             "an emulated texture fetch failed",
	ErrorTextureNotBound:                "an emulated texture is not bound",
	ErrorSynchronizationError:           "an emulated synchronisation failed",
	ErrorInvalidFilterSetting:           "linear filtering needs a texture of floats",
	ErrorInvalidNormSetting:             "the texture's format cannot be read as normalised floats",
	ErrorMixedDeviceExecution:           "real and emulated device code cannot be mixed",
	ErrorNotYetImplemented:              "the runtime does not implement the call",
	ErrorMemoryValueTooLarge:            "an emulated pointer is too large",
	ErrorInsufficientDriver:             "the driver is missing, or older than this runtime",
	ErrorInvalidSurface:                 "the surface is not valid",
	ErrorDuplicateVariableName:          "two device variables have the same name",
	ErrorDuplicateTextureName:           "two textures have the same name",
	ErrorDuplicateSurfaceName:           "two surfaces have the same name",
	ErrorIncompatibleDriverContext:      "the runtime cannot use the current context",
	ErrorMissingConfiguration:           "the launch has no configuration",
	ErrorPriorLaunchFailure:             "an earlier launch failed",
	ErrorLaunchMaxDepthExceeded:         "launches from kernels are nested too deeply",
	ErrorLaunchFileScopedTex:            "a kernel that uses a global texture cannot be launched from the device",
	ErrorLaunchFileScopedSurf:           "a kernel that uses a global surface cannot be launched from the device",
	ErrorSyncDepthExceeded:              "a kernel synchronised from too deep a nesting",
	ErrorLaunchPendingCountExceeded:     "too many launches from kernels are waiting",
	ErrorInvalidDeviceFunction:          "the kernel does not exist, or was not compiled for this GPU",
	ErrorSoftwareValidityNotEstablished: "the runtime or the driver failed its integrity check",
	ErrorStartupFailure:                 "the runtime failed to start",
}
