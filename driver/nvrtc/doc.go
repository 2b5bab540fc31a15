// Package nvrtc compiles CUDA C++ while the program runs.
//
//	prog, err := nvrtc.Compile(dev, source, nvrtc.Names("scale<float>"))
//	mod, err := dev.LoadModule(prog.Image)
//	scale, err := mod.Kernel(prog.Names["scale<float>"])
//
// It needs NVIDIA's NVRTC library, which is not part of the driver. The library
// loads on first use, from the CUDA toolkit, a conda prefix or a pip wheel, or
// from the file that PURECUDA_LIBNVRTC names. Without it every function returns
// an error that matches [driver.ErrUnavailable].
//
// [Compile] makes machine code for the device whenever it can, because a driver
// loads machine code from any compiler of its own major version, but PTX only
// from one that is no newer than itself. [CompileFor] takes the target by name
// and needs no GPU, so it can run in a build.
//
// NVRTC has no standard library. A source includes only what [Headers] supplies
// and what lies in a directory given by an -I flag.
//
// A [Program] is plain data, with nothing to close. Compiling is safe from any
// goroutine, and cannot be cancelled.
package nvrtc
