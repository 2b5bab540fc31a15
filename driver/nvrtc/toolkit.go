package nvrtc

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/loader"
)

// toolkit is the installation that an NVRTC library belongs to.
type toolkit struct {
	library string // the path of NVRTC
}

// loadedToolkit returns the toolkit of the NVRTC in use. Without one it has no folders.
func loadedToolkit() toolkit {
	info, err := loader.NVRTC.Load()
	if err != nil {
		return toolkit{}
	}
	return toolkit{info.Path}
}

func exists(elem ...string) bool {
	_, err := os.Stat(filepath.Join(elem...))
	return err == nil
}

// subfolders returns the paths of the entries of dir, if there is such a folder.
func subfolders(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		paths = append(paths, filepath.Join(dir, e.Name()))
	}
	return paths
}

// sharedWheel matches the one folder that all of pip's packages for CUDA 13 and later share.
var sharedWheel = regexp.MustCompile(`^cu[0-9]+$`)

// roots returns the folders that may have the toolkit's include and lib folders.
func (t toolkit) roots() []string {
	if t.library == "" {
		return nil
	}
	// The library is in lib, lib64 or bin, or one deeper: bin/x64, lib/x86_64-linux-gnu.
	root := filepath.Dir(filepath.Dir(t.library))
	if name := filepath.Base(root); name == "bin" || name == "lib" {
		root = filepath.Dir(root)
	}
	// For CUDA 12, pip gives each package a folder of its own.
	if filepath.Base(root) == "cuda_nvrtc" {
		return slices.DeleteFunc(subfolders(filepath.Dir(root)), func(dir string) bool { return sharedWheel.MatchString(filepath.Base(dir)) })
	}
	return append([]string{root}, subfolders(filepath.Join(root, "targets"))...)
}

// includeDirs returns the folders of the toolkit's headers.
func (t toolkit) includeDirs() (dirs []string) {
	for _, root := range t.roots() {
		// CUDA 13 moved the C++ core libraries to cccl. Conda on Windows keeps them under targets.
		for _, below := range []string{"include", "include/cccl", "include/targets/x64", "include/targets/x64/cccl"} {
			dir := filepath.Join(root, below)
			// A folder such as /usr/include counts only if CUDA has put something in it.
			if slices.ContainsFunc([]string{"cuda_fp16.h", "crt/host_defines.h", "nv/target", "cuda/std", "curand_kernel.h"},
				func(file string) bool { return exists(dir, file) }) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func (t toolkit) includeFlags() (flags []string) {
	for _, dir := range t.includeDirs() {
		flags = append(flags, "--include-path="+dir)
	}
	return flags
}

// DeviceRuntime returns the contents of libcudadevrt.a (cudadevrt.lib on Windows)
// from the installation that NVRTC was loaded from. Kernels that launch kernels
// are compiled with the flag -rdc=true and linked with it:
//
//	prog, err := nvrtc.Compile(dev, source, nvrtc.Flags("-rdc=true"))
//	runtime, err := nvrtc.DeviceRuntime()
//	mod, err := dev.LinkModule([][]byte{prog.Image, runtime})
//
// If the installation lacks it, the error matches [fs.ErrNotExist].
func DeviceRuntime() ([]byte, error) {
	const op = "read the device runtime"
	info, err := loader.NVRTC.Load()
	if err != nil {
		return nil, cudaerr.Wrap(op, err)
	}
	library, err := toolkit{info.Path}.deviceRuntime()
	return library, cudaerr.Wrap(op, err)
}

func (t toolkit) deviceRuntime() ([]byte, error) {
	dirs := []string{filepath.Dir(t.library)}
	for _, root := range t.roots() {
		dirs = append(dirs, filepath.Join(root, "lib"), filepath.Join(root, "lib", "x64"))
	}
	for _, dir := range dirs {
		for _, name := range []string{"libcudadevrt.a", "cudadevrt.lib"} {
			if exists(dir, name) {
				return os.ReadFile(filepath.Join(dir, name))
			}
		}
	}
	return nil, fmt.Errorf("libcudadevrt.a was not found with %s; install the whole toolkit, conda's cuda-cudart-static "+
		"or pip's nvidia-cuda-runtime: %w", t.library, fs.ErrNotExist)
}

var standardHeader = regexp.MustCompile(`^(c?(std[a-z]+|math|assert|float|limits|string|inttypes)(\.h)?|type_traits|utility|array|tuple|algorithm|complex|atomic|vector|iostream)$`)

// adviseOn says what to do about a header that the compiler did not find.
func (t toolkit) adviseOn(header string) string {
	if standardHeader.MatchString(header) {
		return "NVRTC has no standard library. The toolkit has much of one under <cuda/std/...>, such as <cuda/std/cstdint>."
	}
	where := "The toolkit's headers were not found with " + t.library
	if dirs := t.includeDirs(); len(dirs) > 0 {
		where = "The toolkit's headers were looked for in " + strings.Join(dirs, ", ")
	}
	return fmt.Sprintf(`%s. If %s is one of them, install the whole toolkit, or conda's cuda-cudart-dev, cuda-crt and cuda-cccl, `+
		`or pip's nvidia-cuda-runtime, nvidia-cuda-crt and nvidia-cuda-cccl (for CUDA 12: nvidia-cuda-runtime-cu12, nvidia-cuda-nvcc-cu12 `+
		`and nvidia-cuda-cccl-cu12). Otherwise supply it with nvrtc.Headers, or name its folder with nvrtc.Flags("-I...").`, where, header)
}
