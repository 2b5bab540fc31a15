package driver

import (
	"reflect"
	"strings"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
)

// Library is a shared library that has been loaded, for the rest of the process.
// There is nothing to close.
type Library struct {
	Path string // with symbolic links resolved
	Via  string // how it was found, such as "CUDA_HOME" or "already loaded"

	// Raw is the handle from dlopen or LoadLibrary, for a binding that looks up symbols itself.
	Raw uintptr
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
	var names []catalog.File
	for _, file := range files {
		if strings.HasSuffix(strings.ToLower(file), ".dll") {
			names = append(names, catalog.File{Windows: file})
		} else {
			names = append(names, catalog.File{Linux: file})
		}
	}
	info, err := loader.For(catalog.Find(name, names...)).Load()
	if err != nil {
		return Library{}, cudaerr.Wrap("load library "+name, err)
	}
	return Library{Path: info.Path, Via: info.Via, Raw: info.Handle}, nil
}

// Bind makes the function variable that fn points to call one of the library's
// C functions. It is purego's RegisterLibFunc, but builds for every platform and
// with the tag nocuda, and returns errors:
//
//	var create func(handle *uintptr) int32
//	err := lib.Bind(&create, "cublasCreate_v2")
//
// Nothing can check that the two signatures agree. A C int or enum is an int32,
// a handle a uintptr, and a GPU address a cu.DevicePtr. C must not keep a Go
// pointer. Most functions need a current context, so call them within [Device.Do].
//
// A struct, an array or a complex number of up to 192 bytes is passed by value,
// as the C struct with the same layout would be.
//
// If the library lacks the symbol, the error matches [errors.ErrUnsupported].
func (l Library) Bind(fn any, symbol string) error {
	return cudaerr.Wrap("bind "+symbol, l.bind(fn, symbol))
}

func (l Library) bind(fn any, symbol string) error {
	v := reflect.ValueOf(fn)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Func {
		return cudaerr.Invalid("a %T does not point to a function variable", fn)
	}
	if l.Raw == 0 {
		return cudaerr.Invalid("the library did not come from LoadLibrary")
	}
	addr := ffi.Lookup(l.Raw, symbol)
	if addr == 0 {
		return cudaerr.Unsupported("%s has no such function", l.Path)
	}
	if err := ffi.Bind(fn, addr); err != nil {
		return cudaerr.Invalid("a %v cannot call C: %v", v.Elem().Type(), err)
	}
	return nil
}
