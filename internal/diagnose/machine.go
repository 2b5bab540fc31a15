package diagnose

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/catalog"
)

// Machine describes the system. Outside Linux, only the platform and the environment
// are filled in.
type Machine struct {
	OS        string `json:"os"`
	Arch      string `json:"arch"`
	Kernel    string `json:"kernel,omitempty"`
	Container bool   `json:"container"`
	WSL       bool   `json:"wsl"`
	Jetson    bool   `json:"jetson"`

	KernelModule string `json:"kernel_module,omitempty"` // its version, if it is loaded
	OpenModule   bool   `json:"open_module"`
	UVMModule    bool   `json:"uvm_module"`
	Suspended    bool   `json:"suspended"` // at some time since it started

	PCI   List[PCIDevice] `json:"pci_gpus"`
	Nodes List[Node]      `json:"device_nodes"`
	NVML  string          `json:"nvml,omitempty"` // its path

	FabricManagerRunning bool   `json:"fabric_manager_running,omitempty"`
	FabricManager        string `json:"fabric_manager,omitempty"` // the version that dpkg installed

	Environment map[string]string `json:"environment"`
}

// PCIDevice is an NVIDIA GPU on the PCI bus.
type PCIDevice struct {
	Address string `json:"address"`
	Driver  string `json:"driver,omitempty"` // the kernel's
}

// Node is a device file.
type Node struct {
	Path   string `json:"path"`
	Denied bool   `json:"denied"` // this process may not read and write it
}

// A System gives access to a machine's files and environment. Tests make fake ones.
type System struct {
	OS        string
	Files     fs.FS // from the root
	Denied    func(path string) bool
	LookupEnv func(name string) (string, bool)
}

// SystemAt returns this system, with its files below root.
func SystemAt(root string) System {
	return System{
		OS:        runtime.GOOS,
		Files:     os.DirFS(root),
		Denied:    func(path string) bool { return denied(filepath.Join(root, path)) },
		LookupEnv: os.LookupEnv,
	}
}

// variables lists the environment variables that affect CUDA, besides those that name a library.
// No others are reported.
var variables = []string{
	"LD_LIBRARY_PATH", "LD_PRELOAD",
	"CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_LAUNCH_BLOCKING",
	"CUDA_DISABLE_PTX_JIT", "CUDA_MPS_PIPE_DIRECTORY", "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES",
}

var (
	moduleVersion = regexp.MustCompile(`^NVRM version:.*? (\d{2,}(?:\.\d+)+)\s`)
	pciDriver     = regexp.MustCompile(`(?m)^DRIVER=(.+)$`)
	fabricPackage = regexp.MustCompile(`(?m)^Package: nvidia-fabricmanager(?:-\d+)?\nStatus: \w+ ok installed\n(?:.+\n)*?Version: (?:\d+:)?([\d.]+)`)
)

// Inspect reads the machine's state. It opens no device, and what it cannot read stays zero.
func (s System) Inspect() Machine {
	m := Machine{OS: s.OS, Arch: runtime.GOARCH, Environment: map[string]string{}}
	names := slices.Clone(variables)
	for _, entry := range catalog.All {
		names = append(names, entry.Env)
	}
	for _, name := range names {
		if value, ok := s.LookupEnv(name); ok {
			m.Environment[name] = value
		}
	}
	if s.OS != "linux" {
		return m
	}
	m.Kernel = s.read("proc/sys/kernel/osrelease")
	m.WSL = strings.Contains(strings.ToLower(m.Kernel), "microsoft")
	m.Jetson = len(s.find("etc/nv_tegra_release", "sys/module/nvgpu")) > 0
	m.Container = len(s.find(".dockerenv", "run/.containerenv")) > 0 ||
		slices.ContainsFunc([]string{"container", "KUBERNETES_SERVICE_HOST", "APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"},
			func(name string) bool { _, ok := s.LookupEnv(name); return ok })

	banner := s.read("proc/driver/nvidia/version")
	m.KernelModule = cmp.Or(firstMatch(moduleVersion, banner+"\n"), s.read("sys/module/nvidia/version"))
	m.OpenModule = strings.Contains(banner, "Open Kernel Module")
	m.UVMModule = len(s.find("sys/module/nvidia_uvm")) > 0 || strings.Contains("\n"+s.read("proc/modules"), "\nnvidia_uvm ")
	m.Suspended = strings.Trim(s.read("sys/power/suspend_stats/success"), "0") != ""

	m.PCI = s.gpusOnTheBus()
	for _, node := range s.find("dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia[0-9]*", "dev/dxg") {
		m.Nodes = append(m.Nodes, Node{"/" + node, s.Denied("/" + node)})
	}
	const nvml = "/libnvidia-ml.so.1"
	if found := s.find("usr/lib/*-linux-gnu"+nvml, "usr/lib64"+nvml, "usr/lib"+nvml, "usr/local/nvidia/lib*"+nvml); len(found) > 0 {
		m.NVML = "/" + found[0]
	}
	return m
}

// InspectFabric adds the state of the fabric manager, which takes longer to read.
func (s System) InspectFabric(m *Machine) {
	m.FabricManager = firstMatch(fabricPackage, s.read("var/lib/dpkg/status"))
	m.FabricManagerRunning = slices.ContainsFunc(s.find("proc/[0-9]*/comm"), func(name string) bool {
		return strings.HasPrefix(s.read(name), "nv-fabricmanage") // the kernel keeps 15 characters
	})
}

func (s System) gpusOnTheBus() (gpus []PCIDevice) {
	const nvidia, display = "0x10de", "0x03"
	for _, dir := range s.find("sys/bus/pci/devices/*") {
		if s.read(dir+"/vendor") == nvidia && strings.HasPrefix(s.read(dir+"/class"), display) {
			gpus = append(gpus, PCIDevice{path.Base(dir), firstMatch(pciDriver, s.read(dir+"/uevent"))})
		}
	}
	return gpus
}

func (s System) read(name string) string {
	data, _ := fs.ReadFile(s.Files, name)
	return strings.TrimSpace(string(data))
}

func (s System) find(patterns ...string) (names []string) {
	for _, pattern := range patterns {
		found, _ := fs.Glob(s.Files, pattern) // fails only for a malformed pattern
		names = append(names, found...)
	}
	return names
}

func (m Machine) hasNode(path string) bool {
	return slices.ContainsFunc(m.Nodes, func(n Node) bool { return n.Path == path })
}

// isGPU reports whether n is /dev/nvidia0, /dev/nvidia1 or the like.
func (n Node) isGPU() bool { return strings.TrimRight(n.Path, "0123456789") == "/dev/nvidia" }

// hasGPUNode ignores the control node, which libcuda creates as root even without a GPU.
func (m Machine) hasGPUNode() bool {
	return slices.ContainsFunc(m.Nodes, Node.isGPU) || m.hasNode("/dev/dxg")
}

// hasNoGPUSigns reports whether this is Linux, and shows no sign of an NVIDIA GPU.
func (m Machine) hasNoGPUSigns() bool {
	return m.OS == "linux" && !m.WSL && !m.Jetson && len(m.PCI) == 0 && !m.hasGPUNode() && m.KernelModule == ""
}

// describePCI describes each GPU on the PCI bus in a line.
func (m Machine) describePCI() (lines []string) {
	for _, gpu := range m.PCI {
		lines = append(lines, "GPU at PCI "+gpu.Address+", kernel driver: "+cmp.Or(gpu.Driver, "none"))
	}
	return lines
}
