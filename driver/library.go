package driver

import (
	"strings"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/loader"
)

// Library is a shared library that has been loaded, for the rest of the process.
type Library struct {
	Path string // with symbolic links resolved
	Via  string // how it was found, such as "CUDA_HOME" or "already loaded"

	// Handle is the system's, for purego.RegisterLibFunc, dlsym or GetProcAddress.
	Handle uintptr
}

// LoadLibrary finds and loads a library of the CUDA toolkit, such as "cublas",
// for a binding of your own. It prefers a copy that the process already has,
// and then one that the driver supports, from a toolkit, a conda prefix, a pip
// wheel or the system. If there is none, the error matches [ErrUnavailable] and
// lists the places tried.
//
// Most libraries are numbered after their CUDA release, as libcublas.so.13 is.
// For one that is not, give its file names, the most wanted first:
// LoadLibrary("cudnn", "libcudnn.so.9", "cudnn64_9.dll").
func LoadLibrary(name string, files ...string) (Library, error) {
	spec := loader.Spec{Name: name}
	for _, file := range files {
		if strings.HasSuffix(strings.ToLower(file), ".dll") {
			spec.Releases = append(spec.Releases, loader.Release{Windows: file})
		} else {
			spec.Releases = append(spec.Releases, loader.Release{Linux: file})
		}
	}
	info, err := loader.New(spec).Load()
	if err != nil {
		return Library{}, core.Wrap("load library "+name, err)
	}
	return Library{Path: info.Path, Via: info.Via, Handle: info.Handle}, nil
}
