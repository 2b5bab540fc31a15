// Package catalog lists the NVIDIA libraries that this module binds, with every fact that is
// particular to one of them. The loader, the generator in scripts/gen and cudainfo all read it, so
// a new library needs one entry here and no new code there.
package catalog

import (
	"runtime"
	"slices"
)

// All lists the libraries. Each comes after those that it names in [Library.After].
var All = []*Library{Driver, Runtime, NVRTC, NVML, CUBLAS, CUBLASLt, NCCL}

// A Library describes a shared library.
type Library struct {
	// Name is the file's name without "lib" or a suffix, such as "cublas".
	Name string
	// Title is what people call it, such as "cuBLAS".
	Title string
	// Product is what its version numbers count: releases of "CUDA", or of the library itself.
	// Either way they have the form of package version.
	Product string

	// Env, if not empty, is an environment variable that can give the file's absolute path.
	Env string
	// Files lists the library's file names, the most wanted first.
	Files []File
	// WithDriver says that the library is installed with NVIDIA's driver, and not with a toolkit.
	WithDriver bool
	// Remedy says how to get the library.
	Remedy string

	// After lists the libraries to load first, where they can be. This one asks the system for them
	// by bare name, or they for it, and the system then uses the copy that is already loaded.
	After []*Library
	// Companions are patterns for files in the library's directory that it later loads by bare name.
	// {major} and {minor} stand for the library's version.
	Companions []string

	// Probe tells the library's version. It is the zero value for a library that is not in [All].
	Probe Probe

	// Binding says how its Go package is generated. It is nil for a library that is not in [All].
	Binding *Binding
}

// Places returns where to look for the library, in order.
func (l *Library) Places() []Place {
	driver, toolkit := places()
	if l.WithDriver {
		return driver
	}
	return toolkit
}

// StatesCUDARelease reports whether the version that the library reports is a release of CUDA.
func (l *Library) StatesCUDARelease() bool { return l.Product == "CUDA" && l.Probe.Form != Text }

// A File gives a library's file names in one major release of CUDA.
type File struct {
	// CUDA is the major release that the driver must support, or 0 for any.
	CUDA int
	// Linux and Windows are file names without a directory. An empty one is not looked for.
	Linux, Windows string
}

// Name returns the file's name on this system.
func (f File) Name() string {
	if runtime.GOOS == "windows" {
		return f.Windows
	}
	return f.Linux
}

// A Probe is a function that reports a library's version. It needs no GPU and initialises nothing.
type Probe struct {
	Symbol string
	Form   ProbeForm
	// StubStatus, if not 0, is what it returns in the toolkit's stub of the library.
	StubStatus uint32
}

// A ProbeForm is the signature of a [Probe]. Each form returns a status.
type ProbeForm int

// The forms of probe.
const (
	Packed      ProbeForm = iota // f(int *v), with 1000*major + 10*minor
	MajorMinor                   // f(int *major, int *minor)
	ByProperty                   // f(int which, int *v), with 0, 1 and 2 for the major, minor and patch numbers
	VersionCode                  // f(int *v), with 10000*major + 100*minor + patch
	Text                         // f(char *text, unsigned size), with the major number, a dot, and the driver's version
)

// Find returns the library with a name. One that is not in [All] is taken to be installed like the
// rest of the toolkit, as libname.so.13 or libname.so.12. Any files replace the usual names.
func Find(name string, files ...File) *Library {
	if len(files) == 0 {
		if i := slices.IndexFunc(All, func(l *Library) bool { return l.Name == name }); i >= 0 {
			return All[i]
		}
		files = toolkitFiles(name)
	}
	return &Library{
		Name:    name,
		Title:   name,
		Product: "CUDA",
		Files:   slices.Clone(files),
		Remedy:  "install it from the CUDA toolkit, conda or pip",
		After:   []*Library{Driver},
	}
}

// toolkitFiles returns the names of a library that is numbered after its CUDA release.
func toolkitFiles(name string) []File {
	return []File{
		{13, "lib" + name + ".so.13", name + "64_13.dll"},
		{12, "lib" + name + ".so.12", name + "64_12.dll"},
	}
}
