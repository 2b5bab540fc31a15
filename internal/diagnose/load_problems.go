package diagnose

const (
	remedyAddGPU = "Start the container with a GPU: docker run --gpus all, with the NVIDIA Container Toolkit on the host, " +
		"or a limit of nvidia.com/gpu in Kubernetes."
	remedyWSLDriver = "Install or update NVIDIA's driver in Windows, then run wsl --shutdown. Install no Linux driver inside WSL."
)

// loadProblem explains a driver library that did not load.
func (e Evidence) loadProblem() Problem {
	p := e.missingLibraryProblem()
	_, overridden := e.Machine.Environment["PURECUDA_LIBCUDA"]
	switch e.Driver.Reason {
	case reasonUnsupported:
		p = problem("unsupported_build", "This program was built without CUDA support.",
			"Build it for linux/amd64, linux/arm64 or windows/amd64, without the nocuda tag.")
	case reasonNoGlibc:
		p = problem("no_glibc", "This system has no usable glibc. The program runs without it, but NVIDIA's driver does not.",
			"Run this same file on a host or image with glibc, such as Debian, Ubuntu or distroless base. "+
				"Alpine's gcompat is not enough.", e.Driver.Error)
	case reasonStub:
		remedy := "Take the stubs folder off the library path. " + p.Remedy
		if overridden {
			remedy = "Unset PURECUDA_LIBCUDA, or point it at the driver's own libcuda.so.1."
		}
		p = stubProblem(remedy)
	case reasonOverride:
		p = problem("bad_override", "PURECUDA_LIBCUDA names a file that cannot be used, and no other is tried.",
			"Set it to the absolute path of the driver's library, or unset it.")
	case reasonUnusable:
		p = problem("library_unusable", "The driver's library is there, but it does not load.",
			"Remove the file if it is a leftover, and otherwise reinstall the NVIDIA driver.")
	}
	p.Details = append(p.Details, e.Driver.describeAttempts()...)
	return p
}

func stubProblem(remedy string) Problem {
	return problem("stub_library", "The libcuda that was found is the CUDA toolkit's stub, which is only for linking.", remedy)
}

// missingLibraryProblem explains why the machine has no driver library.
func (e Evidence) missingLibraryProblem() Problem {
	const name = " If it is in an unusual place, PURECUDA_LIBCUDA can name the file."
	switch m := e.Machine; {
	case m.Container && m.NVML != "":
		return problem("no_compute_capability", "The container has NVML but no libcuda: it was not granted the compute capability.",
			"Start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility.", "NVML is "+m.NVML)
	case m.Container && !m.hasNoGPUSigns() && !m.hasGPUNode():
		return containerWithoutGPU(m)
	case m.Container && m.hasGPUNode():
		return problem("library_missing", "The container has the GPU's device nodes, but not the driver's library.", remedyAddGPU+name)
	case m.WSL:
		return problem("no_driver", "WSL has no NVIDIA driver: /usr/lib/wsl/lib lacks libcuda.", remedyWSLDriver)
	case m.KernelModule != "" || m.NVML != "":
		return problem("library_missing", "Part of the NVIDIA driver is installed, but not its CUDA library.",
			"Install the package that has libcuda.so.1 in the driver's version: libcuda1, libnvidia-compute or nvidia-driver-cuda-libs."+name)
	case len(m.PCI) > 0:
		return problem("no_driver", "There is an NVIDIA GPU, but no NVIDIA driver.", "Install the NVIDIA driver, and reboot."+name, m.describePCI()...)
	case m.hasNoGPUSigns() && m.Container:
		return problem("no_driver", "There is no NVIDIA driver, and no sign of an NVIDIA GPU.", "Use a host with an NVIDIA GPU and its driver. "+remedyAddGPU)
	case m.hasNoGPUSigns():
		return problem("no_driver", "There is no NVIDIA driver, and no sign of an NVIDIA GPU.",
			"Use a machine that has an NVIDIA GPU, and install its driver.")
	}
	return problem("no_driver", "There is no NVIDIA driver.", "Install the NVIDIA driver."+name)
}

func containerWithoutGPU(m Machine) Problem {
	return problem("container_without_gpu", "This container was started without a GPU.", remedyAddGPU, m.describePCI()...)
}
