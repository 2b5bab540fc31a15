package diagnose

import (
	"fmt"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/version"
)

// Warnings returns what does not stop CUDA from starting, but will trouble some programs.
func (e Evidence) Warnings() (warnings []Problem) {
	add := func(p Problem) { warnings = append(warnings, p) }
	if e.Driver.Loaded() && len(e.Driver.Tried) > 0 {
		add(problem("library_skipped", "An unusable libcuda comes before the real one. It was skipped here, but other programs will take it.",
			"Remove the file, or take its folder off the library path.", e.Driver.describeAttempts()...))
	}
	for _, l := range e.Optional {
		if l.Error != "" && !l.Absent() && l.Reason != reasonUnsupported && !l.NeedsGlibc() {
			add(problem("optional_library_unusable", l.Name+" cannot be loaded: "+l.Error+".",
				"Repair or remove the file, or correct the variable that names it.", l.describeAttempts()...))
		}
	}

	cudart, compiler := e.Find(catalog.Runtime), e.Find(catalog.NVRTC)
	driver, runtime, nvrtc := version.Parse(e.Driver.Version), version.Parse(cudart.Version), version.Parse(compiler.Version)
	release := version.Major(driver)
	if driver != 0 && version.Major(runtime) > release {
		add(problem("runtime_too_new",
			fmt.Sprintf("The driver supports CUDA %s, which is too old for libcudart %s: runtime calls fail with error 35.", e.Driver.Version, cudart.Version),
			fmt.Sprintf("Update the driver, or use libcudart %d.", release), "libcudart is "+cudart.Path))
	}
	if driver != 0 && nvrtc > driver {
		what, remedy := "its PTX fails to load with error 222", "Compile to a cubin, as nvrtc.Compile does, or update the driver."
		if version.Major(nvrtc) > release {
			what, remedy = "nothing that it compiles will load", fmt.Sprintf("Update the driver, or use NVRTC %d.", release)
		}
		add(problem("compiler_too_new",
			fmt.Sprintf("NVRTC %s is newer than the driver, which supports CUDA %s: %s.", compiler.Version, e.Driver.Version, what),
			remedy, "NVRTC is "+compiler.Path))
	}
	if blas := e.Find(catalog.CUBLAS); driver != 0 && version.Major(version.Parse(blas.OwnVersion)) > release {
		add(problem("cublas_too_new",
			fmt.Sprintf("The driver supports CUDA %s, which is too old for cuBLAS %s: it will not start.", e.Driver.Version, blas.OwnVersion),
			fmt.Sprintf("Update the driver, or use cuBLAS %d.", release), "cuBLAS is "+blas.Path))
	}
	if e.NVMLFailure != "" {
		add(problem("nvml_fails", "NVML does not work, so the state of the GPUs is not shown, and NCCL may fail.",
			"See whether nvidia-smi works. After an update of the driver, reboot.", e.NVMLFailure))
	}
	if e.Machine.Environment["CUDA_DISABLE_PTX_JIT"] == "1" {
		add(problem("jit_disabled", "CUDA_DISABLE_PTX_JIT is set, so no PTX will load.", "Unset it, unless every kernel is a cubin."))
	}
	return warnings
}
