package loader

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/version"
)

// A Spec describes a library of the CUDA toolkit, or one that is installed like them.
type Spec struct {
	// Name is the library's name without "lib" or a suffix, such as "cublas".
	Name string
	// Env, if not empty, is an environment variable that can give the file's absolute path.
	Env string
	// Releases lists the library's file names, the most wanted first. If it is empty, they follow
	// the toolkit's usual pattern for CUDA 13 and 12: libcublas.so.13 and cublas64_13.dll.
	Releases []Release
}

// A Release gives a library's file names in one major release of CUDA.
type Release struct {
	// CUDA is the major release that the driver must support, or 0 for any.
	CUDA int
	// Linux and Windows are file names without a directory. An empty one is not looked for.
	Linux, Windows string
}

func (r Release) file() string {
	if runtime.GOOS == "windows" {
		return r.Windows
	}
	return r.Linux
}

// A kind holds what the loader knows about a library beyond its names.
type kind struct {
	// places is the search order.
	places []place
	// remedy says how to get the library.
	remedy string
	// probe is an exported function that tells the library's version, and version calls it.
	probe   string
	version func(fn uintptr) (version int, status uint32)
	// companions are patterns for the files that the library later loads by bare name, which fails
	// unless their directory is on the system's search path or they are loaded already. {major}
	// and {minor} stand for the library's version.
	companions []string
}

// New returns a library that is looked for in the same places as [Runtime].
func New(spec Spec) *Library {
	return newLibrary(spec, kind{places: toolkitPlaces, remedy: "install it from the CUDA toolkit, conda or pip"})
}

func newLibrary(spec Spec, k kind) *Library {
	spec.Releases = slices.Clone(spec.Releases)
	if len(spec.Releases) == 0 {
		spec.Releases = []Release{
			{13, "lib" + spec.Name + ".so.13", spec.Name + "64_13.dll"},
			{12, "lib" + spec.Name + ".so.12", spec.Name + "64_12.dll"},
		}
	}
	return &Library{spec: spec, kind: k}
}

// The libraries that this module binds.
var (
	// Driver is libcuda, which comes with the NVIDIA driver.
	Driver = newLibrary(
		// Never libcuda.so: on many machines only the toolkit's stub has that name.
		Spec{Name: driverName, Env: "PURECUDA_LIBCUDA", Releases: []Release{{0, "libcuda.so.1", "nvcuda.dll"}}},
		kind{
			places:     driverPlaces,
			remedy:     "install the NVIDIA driver, or give the container a GPU",
			probe:      "cuDriverGetVersion",
			version:    packedVersion,
			companions: []string{"libnvidia-gpucomp.so.*", "libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm.so.4"},
		})

	// Runtime is libcudart.
	Runtime = newLibrary(
		Spec{Name: "cudart", Env: "PURECUDA_LIBCUDART"},
		kind{
			places:  toolkitPlaces,
			remedy:  "install the CUDA toolkit, conda's cuda-cudart or pip's nvidia-cuda-runtime",
			probe:   "cudaRuntimeGetVersion",
			version: packedVersion,
		})

	// NVRTC is the run-time compiler.
	NVRTC = newLibrary(
		Spec{Name: "nvrtc", Env: "PURECUDA_LIBNVRTC", Releases: []Release{
			{13, "libnvrtc.so.13", "nvrtc64_130_0.dll"},
			{12, "libnvrtc.so.12", "nvrtc64_120_0.dll"},
		}},
		kind{
			places:     toolkitPlaces,
			remedy:     "install the CUDA toolkit, conda's cuda-nvrtc or pip's nvidia-cuda-nvrtc",
			probe:      "nvrtcVersion",
			version:    splitVersion,
			companions: []string{"libnvrtc-builtins.so.{major}.{minor}", "nvrtc-builtins64_{major}{minor}.dll"},
		})
)

const driverName = "cuda"

// statusStub is CUDA_ERROR_STUB_LIBRARY.
const statusStub = 34

// identify asks an open library for its version, and refuses one that is not the real thing.
func (k kind) identify(handle uintptr) (int, error) {
	fn := ffi.Lookup(handle, k.probe)
	if fn == 0 {
		return 0, fmt.Errorf("it is some other library: it has no %s", k.probe)
	}
	switch version, status := k.version(fn); {
	case status == statusStub:
		return 0, ErrStub
	case status != 0:
		return 0, fmt.Errorf("%s failed with error %d", k.probe, int32(status))
	default:
		return version, nil
	}
}

func packedVersion(fn uintptr) (int, uint32) {
	var v int32
	status := ffi.Call6(fn, uintptr(unsafe.Pointer(&v)), 0, 0, 0, 0, 0)
	return int(v), status
}

func splitVersion(fn uintptr) (int, uint32) {
	var major, minor int32
	status := ffi.Call6(fn, uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)), 0, 0, 0, 0)
	return version.Of(int(major), int(minor)), status
}
