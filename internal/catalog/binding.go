package catalog

import "slices"

// A Binding tells the generator how to turn a library's headers into a Go package.
// Its patterns are those of [path.Match].
type Binding struct {
	Dir    string // the package to write, relative to the module's root
	Loader string // the library's variable in package loader
	Pins   []Pin  // the releases whose headers are read, oldest first

	Header  string   // the header to include
	Sources []string // other headers whose declarations belong to the library
	Defines []string // macros to define before including it

	// History is a header with a typedef PFN_name_vN for each version N of a function. Without
	// one, a function dates from the first pinned release that has it.
	History string

	Status       string // the C type that its functions return
	NotSupported string // the status that a function missing from the library also matches, if any
	// DriverStatuses says that a status means the same as the driver's status of that number.
	DriverStatuses bool

	// Shares is a library whose header this one includes, and whose Go types it uses.
	Shares *Library

	// ReusesSymbols says that a symbol may mean something else in another major version, so that
	// a call must first check the version of the library.
	ReusesSymbols bool
	// SizeField names the first field of the structs that tell the library their own size or
	// version. Such a struct may differ between releases.
	SizeField string
	// UsedFields lists the fields that are named like reserved space but hold a value, as "struct tag.field".
	UsedFields []string
	// RenamedFields gives the later C name of a field that a release renamed.
	RenamedFields []Rename

	Prefixes []string // dropped from the front of a C name; the first match counts
	Renames  []Rename // where the generator's rules give a clash or a poor name
	// MacroNames names a function after the macro that C code calls it by, and not after its
	// symbol. That suits a library whose macros never move on to another symbol.
	MacroNames bool
	// VersionMacro computes the value for a struct's version field. The constants that are made
	// with it get the suffix Version, since they would otherwise be named like the struct.
	VersionMacro string

	// These give pointer parameters a Go type that their C type does not imply. A pattern matches
	// "function.parameter".
	HostPointers   []string // exceptions to DevicePointers
	DevicePointers []string // hold a GPU address, and become cu.DevicePtr
	DeviceResults  []string // receive a GPU address, and become *cu.DevicePtr

	// Skips lists everything in the headers that has no Go form. Anything else that the generator
	// cannot translate is an error.
	Skips []Skip

	// ScopedDir is a package that gets, for each function whose symbol its code mentions, a form
	// that makes a context current for the call.
	ScopedDir string
	// Unrelaxed has prefixes of the functions there that are frequent, and that are allowed during a
	// capture. They leave the thread's capture mode alone.
	Unrelaxed []string
}

// A Pin is one release of a library.
type Pin struct {
	Version int    // as [Library.Product] counts
	CUDA    int    // the one of [Toolkits] that its headers are read with
	Package string // the conda-forge package that has them, unless the toolkit does
}

// A Rename gives a C name another name.
type Rename struct{ From, To string }

// A Skip leaves declarations out of a binding.
type Skip struct {
	Why      string
	Patterns []string // of C names

	// Hidden makes the patterns apply to the functions that the preprocessor hides from a C
	// compiler, and to nothing else.
	Hidden bool
}

// OlderForms is a pattern for a hidden [Skip]. It matches each function that has a later form
// with the same name and a higher _v suffix.
const OlderForms = "older forms"

// A Toolkit is a release of CUDA whose basic headers are pinned.
type Toolkit struct {
	Version  int
	Packages []string // from conda-forge
}

// Toolkits lists the pinned releases of CUDA, oldest first.
var Toolkits = []Toolkit{
	// The crt headers came with nvcc until 12.2.
	{12000, []string{"cuda-cudart-dev_linux-64=12.0.107", "cuda-nvcc-dev_linux-64=12.0.76"}},
	{12010, []string{"cuda-cudart-dev_linux-64=12.1.105", "cuda-nvcc-dev_linux-64=12.1.105"}},
	{12020, []string{"cuda-cudart-dev_linux-64=12.2.140", "cuda-crt-dev_linux-64=12.2.140"}},
	{12040, []string{"cuda-cudart-dev_linux-64=12.4.127", "cuda-crt-dev_linux-64=12.4.131"}},
	{12060, []string{"cuda-cudart-dev_linux-64=12.6.77", "cuda-crt-dev_linux-64=12.6.85"}},
	{12080, []string{"cuda-cudart-dev_linux-64=12.8.90", "cuda-crt-dev_linux-64=12.8.93"}},
	{12090, []string{"cuda-cudart-dev_linux-64=12.9.79", "cuda-crt-dev_linux-64=12.9.86"}},
	{13000, []string{"cuda-cudart-dev_linux-64=13.0.96", "cuda-crt-dev_linux-64=13.0.88"}},
	{13010, []string{"cuda-cudart-dev_linux-64=13.1.80", "cuda-crt-dev_linux-64=13.1.115"}},
	{13020, []string{"cuda-cudart-dev_linux-64=13.2.75", "cuda-crt-dev_linux-64=13.2.78"}},
}

// AllPackages returns the toolkit's packages, and those of the libraries that are pinned with it.
func (t Toolkit) AllPackages() []string {
	packages := slices.Clone(t.Packages)
	for _, lib := range All {
		for _, pin := range lib.Binding.Pins {
			if pin.CUDA == t.Version && pin.Package != "" && !slices.Contains(packages, pin.Package) {
				packages = append(packages, pin.Package)
			}
		}
	}
	return packages
}

// everyToolkit pins a library whose headers are among each toolkit's own.
func everyToolkit() []Pin {
	pins := make([]Pin, len(Toolkits))
	for i, t := range Toolkits {
		pins[i] = Pin{Version: t.Version, CUDA: t.Version}
	}
	return pins
}

// Integers are the parameters and fields, in any library, whose void pointers often hold a number,
// such as a file descriptor or an option's value. Go forbids that of an unsafe.Pointer, so they
// become uintptr. An entry is a name, or a function and one of its parameters.
var Integers = []string{
	"userData", "payload", "osHandle", "extra",
	"optionValues", "jitOptionsValues", "libraryOptionValues",
	"cuMemPoolImportFromShareableHandle.handle",
	"cudaMemPoolImportFromShareableHandle.shareableHandle",
	"cuUserObjectCreate.ptr", "cudaUserObjectCreate.ptr",
	"ncclCommRegister.handle", "ncclCommDeregister.handle",
}

// ExternalTypes gives the Go types for C types that a library uses and another header declares.
var ExternalTypes = []Rename{
	{"cudaStream_t", "cu.Stream"},
	{"cuComplex", "complex64"},
	{"cuDoubleComplex", "complex128"},
}
