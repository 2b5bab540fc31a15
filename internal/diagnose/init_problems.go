package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/libcuda"
	"github.com/purecuda/purecuda/internal/version"
)

const remedyKernelLog = "Look for NVRM and Xid lines in the kernel log (dmesg), and see whether nvidia-smi works."

// initProblems explains a driver that loaded and then failed to start.
func (e Evidence) initProblems() []Problem {
	if version.Parse(e.Driver.Version) < libcuda.MinVersion {
		return []Problem{problem("driver_too_old",
			fmt.Sprintf("The driver supports CUDA %s, and %s or later is needed.", e.Driver.Version, version.String(libcuda.MinVersion)),
			"Update the NVIDIA driver to release 525 or later.")}
	}
	switch e.Code {
	case cu.ErrorStubLibrary:
		return []Problem{stubProblem("Take the stubs folder off the library path, and install the NVIDIA driver.")}
	case cu.ErrorSystemDriverMismatch, cu.ErrorCompatNotSupportedOnDevice:
		return []Problem{e.mismatchProblem()}
	case cu.ErrorSystemNotReady:
		return []Problem{e.fabricProblem()}
	case cu.ErrorNoDevice, cu.ErrorUnknown, cu.ErrorInvalidDevice, cu.ErrorOperatingSystem, cu.ErrorNotInitialized:
		if problems := e.accessProblems(); len(problems) > 0 {
			return problems
		}
	}
	return []Problem{e.genericProblem()}
}

// isCompatLibrary reports whether the driver's library is a forward-compatibility one.
func (e Evidence) isCompatLibrary() bool { return strings.Contains(e.Driver.Path, "compat") }

func (e Evidence) mismatchProblem() Problem {
	details := []string{
		fmt.Sprintf("library: %s (release %s, via %s)", e.Driver.Path, cmp.Or(e.Driver.Release, "unknown"), e.Driver.Via),
		"kernel module: " + cmp.Or(e.Machine.KernelModule, "unknown"),
	}
	const remove = "Take the compat folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d, or remove the cuda-compat package"
	switch {
	case e.Code == cu.ErrorCompatNotSupportedOnDevice:
		return problem("compat_not_allowed", "libcuda is newer than the kernel module, which only data-centre GPUs allow.",
			remove+". If there is none, the driver was updated while in use: reboot.", details...)
	case e.isCompatLibrary():
		return problem("compat_shadows_driver", "A compat libcuda shadows the host's, and does not suit its kernel module.", remove+".", details...)
	}
	return problem("version_mismatch", "libcuda and the kernel module are from different releases of the driver.",
		"Reboot if the driver was just updated. Otherwise remove the stray library; a container image should hold no driver of its own.", details...)
}

func (e Evidence) fabricProblem() Problem {
	m := e.Machine
	matching := "the nvidia-fabricmanager of the driver's exact version"
	if m.KernelModule != "" {
		matching = "nvidia-fabricmanager " + m.KernelModule
	}
	const start = "systemctl enable --now nvidia-fabricmanager"
	switch {
	case m.Container:
		return problem("fabric_manager_absent", "The GPUs need the host's fabric manager, which is absent or of another version.",
			"On the host, install "+matching+" and run "+start+".")
	case m.FabricManager != "" && m.KernelModule != "" && m.FabricManager != m.KernelModule:
		return problem("fabric_manager_version", fmt.Sprintf("The fabric manager is %s, and the driver is %s.", m.FabricManager, m.KernelModule),
			"Install "+matching+" and restart the service.")
	case m.FabricManagerRunning:
		return problem("fabric_not_ready", "The fabric manager is running, but has not set up the GPUs.",
			"Give it a minute after boot. Then read /var/log/fabricmanager.log, and make sure that it is "+matching+".")
	}
	return problem("fabric_manager_absent", "The GPUs need the fabric manager, which is not running.", "Install "+matching+" and run "+start+".")
}

// accessProblems lists the reasons why the driver cannot reach the GPUs.
func (e Evidence) accessProblems() (problems []Problem) {
	fault, broken := e.machineFault()
	if broken {
		problems = append(problems, fault)
	}
	// If nothing else is wrong, any value of this variable may be what hides the GPUs.
	value, set := e.Machine.Environment["CUDA_VISIBLE_DEVICES"]
	if set && (e.Code == cu.ErrorNoDevice || e.Code == cu.ErrorInvalidDevice) && (!broken || hidesAll(value)) {
		problems = append(problems, problem("devices_hidden", fmt.Sprintf("CUDA_VISIBLE_DEVICES=%q selects no usable GPU.", value),
			"Unset it, or list each GPU once by its ordinal or its UUID from nvidia-smi -L."))
	}
	if !broken && e.Code == cu.ErrorUnknown && e.Machine.UVMModule {
		summary := "Everything is in place, so the nvidia_uvm module has probably gone stale."
		if e.Machine.Suspended {
			summary = "The machine has been suspended, which leaves the nvidia_uvm module stale."
		}
		problems = append(problems, problem("uvm_stale", summary,
			"End every CUDA program, then run sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm, or reboot."))
	}
	return problems
}

// hidesAll reports whether a value of CUDA_VISIBLE_DEVICES selects nothing on any
// machine. The driver stops at the first entry that is wrong.
func hidesAll(value string) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(value), ",")
	if n, err := strconv.Atoi(first); err == nil {
		return n < 0
	}
	return !strings.HasPrefix(first, "GPU-") && !strings.HasPrefix(first, "MIG-")
}

// machineFault returns the first fault that it finds, looking from the PCI bus up to the
// driver's library.
func (e Evidence) machineFault() (p Problem, found bool) {
	m := e.Machine
	var forbidden []string
	for _, n := range m.Nodes {
		if n.Denied {
			forbidden = append(forbidden, n.Path)
		}
	}
	// A batch scheduler denies access to other jobs' GPUs. That is not a fault as long as one
	// GPU can be used.
	someGPU := slices.ContainsFunc(m.Nodes, func(n Node) bool { return !n.Denied && n.isGPU() })
	noAccess := len(forbidden) > 0 && (!someGPU || slices.Contains(forbidden, "/dev/nvidiactl") || slices.Contains(forbidden, "/dev/nvidia-uvm"))
	taken := len(m.PCI) > 0 && !slices.ContainsFunc(m.PCI, func(d PCIDevice) bool { return d.Driver == "" || d.Driver == "nvidia" })

	switch {
	case m.OS != "linux" || m.Jetson:
		return p, false
	case m.hasNoGPUSigns():
		remedy := "Use a machine that has one. In a virtual machine, pass the GPU through."
		if m.Container {
			remedy = "Use a host that has one. " + remedyAddGPU
		}
		p = problem("no_gpu", "The driver's library works, but there is no sign of an NVIDIA GPU.", remedy)
	case m.Container && !m.hasGPUNode():
		p = containerWithoutGPU(m)
	case m.WSL && !m.hasNode("/dev/dxg"):
		p = problem("wsl_without_gpu", "WSL has no GPU: /dev/dxg is missing.", "Use WSL 2. "+remedyWSLDriver)
	case m.WSL && !m.Container && !strings.HasPrefix(e.Driver.Path, "/usr/lib/wsl/"):
		p = problem("wsl_linux_driver", "The library is from a Linux driver, which cannot work in WSL.", remedyWSLDriver, "library: "+e.Driver.Path)
	case noAccess:
		p = problem("device_nodes_forbidden", "This process may not use the GPU's device nodes.",
			"Join the group that owns them, often video. In a container or a batch job, ask for a GPU; restart a container that has lost its own.",
			"forbidden: "+strings.Join(forbidden, ", "))
	case m.WSL:
		return p, false
	case taken:
		p = problem("gpu_taken", "Another kernel driver, "+m.PCI[0].Driver+", holds the GPU.",
			"Blacklist that module or release the GPU from it, rebuild the initramfs, and reboot.", m.describePCI()...)
	case m.KernelModule == "" && !m.Container: // a sandbox may hide /proc/driver
		p = problem("module_not_loaded", "The nvidia kernel module is not loaded.",
			"Run sudo modprobe nvidia. If that fails, the module was not built for this kernel, or Secure Boot refuses it.", m.describePCI()...)
	case !m.hasNode("/dev/nvidiactl") || !m.hasGPUNode():
		p = problem("device_nodes_missing", "/dev/nvidiactl or the GPU's own device node is missing.",
			onHost(m, "Run sudo nvidia-modprobe -c 0 -u, or nvidia-smi as root, to create them."), m.describePCI()...)
	case !m.hasNode("/dev/nvidia-uvm") && !m.UVMModule:
		p = problem("uvm_missing", "The nvidia_uvm kernel module is not loaded. CUDA needs it, though nvidia-smi does not.",
			onHost(m, "Run sudo nvidia-modprobe -c 0 -u."))
	case !m.hasNode("/dev/nvidia-uvm"):
		p = problem("device_nodes_missing", "/dev/nvidia-uvm is missing. CUDA needs it, though nvidia-smi does not.",
			onHost(m, "Run sudo nvidia-modprobe -c 0 -u."))
	case e.Driver.Release != "" && m.KernelModule != "" && e.Driver.Release != m.KernelModule && !e.isCompatLibrary():
		p = e.mismatchProblem()
	default:
		return p, false
	}
	if e.Confined && !m.Container && slices.Contains([]string{"module_not_loaded", "device_nodes_missing", "uvm_missing"}, p.ID) {
		p.Details = append(p.Details, "The driver may repair this by itself in the first program to use it. "+
			"This report changes nothing and did not let it; cudainfo check does.")
	}
	return p, true
}

func onHost(m Machine, remedy string) string {
	if m.Container {
		return remedy + " Do that on the host, then restart the container with a GPU."
	}
	return remedy
}

func (e Evidence) genericProblem() Problem {
	p := problem("driver_failed", "The driver loads, but does not start.", remedyKernelLog)
	if e.Machine.OS != "linux" {
		p.Remedy = "See whether nvidia-smi works, and reinstall the NVIDIA driver if it does not."
	}
	switch advice, ok := cudaerr.Advise(e.Code); {
	case e.Code == cu.ErrorNoDevice:
		p.ID, p.Summary = "no_gpu", "The driver finds no GPU that it can use."
		p.Remedy += " A GPU in MIG mode needs an instance."
	case ok && e.Code != cu.ErrorUnknown: // the advice for that code is to run cudainfo
		p.Summary, p.Remedy = advice.Cause, advice.Remedy
	}
	return p
}
