package cudaerr

import "github.com/purecuda/purecuda/driver/cu"

// Advice is the likely cause of a driver error and what to do about it.
type Advice struct{ Cause, Remedy string }

// Advise returns the advice for a code, if there is any.
func Advise(code cu.Result) (Advice, bool) {
	a, ok := advice[code]
	return a, ok
}

const (
	afterFault    = "The context is lost: restart the process, and find the kernel with compute-sanitizer, with PURECUDA_NO_CACHE=1 so that it sees overruns."
	hardwareFault = "Look for Xid lines in the kernel log, and have the GPU reset."
)

var advice = map[cu.Result]Advice{
	cu.ErrorStubLibrary: {
		"The library loaded is the toolkit's link-time stub.",
		"Install the NVIDIA driver, and take the stubs folder off LD_LIBRARY_PATH.",
	},
	cu.ErrorDeviceUnavailable: {
		"Another process holds the GPU in exclusive mode, or its compute mode forbids use.",
		"See which with nvidia-smi.",
	},
	cu.ErrorNoDevice: {
		"There is no NVIDIA GPU, its device nodes are out of reach, or CUDA_VISIBLE_DEVICES hides it.",
		"Run cudainfo to see which.",
	},
	cu.ErrorInvalidImage: {
		"The image is not PTX, a cubin or a fatbin, or it is cut short.",
		"Load the compiler's output, not the source.",
	},
	cu.ErrorNoBinaryForGpu: {
		"The image holds no code that this GPU can run.",
		"Compile for its architecture, or include PTX for an older one.",
	},
	cu.ErrorInvalidPtx: {
		"The PTX has an error, or targets a newer architecture than this GPU's.",
		"Read the JIT compiler's log, and compile for this GPU or an older one.",
	},
	cu.ErrorEccUncorrectable: {"The GPU's memory has an error that ECC could not correct.", hardwareFault},
	cu.ErrorUnsupportedPtxVersion: {
		"The PTX comes from a toolkit newer than the driver.",
		"Update the driver, use an older toolkit, or load a cubin.",
	},
	cu.ErrorJitCompilerNotFound: {
		"The driver was installed or mounted without libnvidia-ptxjitcompiler.",
		"Install the whole driver, or load a cubin.",
	},
	cu.ErrorJitCompilationDisabled: {
		"CUDA_DISABLE_PTX_JIT is set, and the image has no machine code for this GPU.",
		"Unset it, or load a cubin.",
	},
	cu.ErrorDeviceNotLicensed: {
		"The virtual GPU has not obtained a licence.",
		"See its state with nvidia-smi -q, and check nvidia-gridd.",
	},
	cu.ErrorMpsConnectionFailed: {
		"The GPU is set up for MPS, but its daemon does not answer.",
		"Start nvidia-cuda-mps-control, or correct CUDA_MPS_PIPE_DIRECTORY.",
	},
	cu.ErrorIllegalAddress: {"A kernel touched memory that it does not own.", afterFault},
	cu.ErrorLaunchOutOfResources: {
		"The block needs more registers or shared memory than a multiprocessor has.",
		"Launch fewer threads per block.",
	},
	cu.ErrorLaunchTimeout: {
		"A kernel ran longer than the display watchdog allows.",
		"Restart the process, and split the work or use a GPU that drives no display.",
	},
	cu.ErrorAssert:              {"A kernel failed an assert.", afterFault},
	cu.ErrorHardwareStackError:  {"A kernel overflowed or corrupted its stack.", afterFault},
	cu.ErrorIllegalInstruction:  {"A kernel ran an illegal instruction.", afterFault},
	cu.ErrorMisalignedAddress:   {"A kernel used an address that is not aligned to its type.", afterFault},
	cu.ErrorInvalidAddressSpace: {"A kernel used an address in the wrong address space.", afterFault},
	cu.ErrorInvalidPc:           {"A kernel jumped to a bad address.", afterFault},
	cu.ErrorLaunchFailed:        {"A kernel trapped or raised an exception.", afterFault},
	cu.ErrorCooperativeLaunchTooLarge: {
		"A cooperative grid must fit on the GPU all at once.",
		"Launch at most the blocks that Kernel.Occupancy reports.",
	},
	cu.ErrorSystemNotReady: {
		"The fabric manager is not running, or its version is not the driver's.",
		"Start the nvidia-fabricmanager that matches the driver.",
	},
	cu.ErrorSystemDriverMismatch: {
		"libcuda and the kernel module differ in version, often because a compat libcuda shadows the host's.",
		"Run cudainfo to see both; remove the compat library, or reboot after a driver update.",
	},
	cu.ErrorCompatNotSupportedOnDevice: {
		"A compat libcuda is in use on a GPU that does not allow it.",
		"Take the compat folder off the library path, or update the host's driver.",
	},
	cu.ErrorUnknown: {
		"Often the nvidia_uvm module is missing, or stale after a suspend.",
		"Run cudainfo to check, and reload the module.",
	},
}

// IsSticky reports whether code means that the context can run nothing more, so
// that every later call fails too.
func IsSticky(code cu.Result) bool {
	switch code {
	case cu.ErrorEccUncorrectable, cu.ErrorNvlinkUncorrectable, cu.ErrorContained,
		cu.ErrorIllegalAddress, cu.ErrorLaunchTimeout, cu.ErrorContextIsDestroyed, cu.ErrorAssert,
		cu.ErrorHardwareStackError, cu.ErrorIllegalInstruction, cu.ErrorMisalignedAddress,
		cu.ErrorInvalidAddressSpace, cu.ErrorInvalidPc, cu.ErrorLaunchFailed, cu.ErrorTensorMemoryLeak,
		cu.ErrorMpsClientTerminated, cu.ErrorExternalDevice:
		return true
	}
	return false
}
