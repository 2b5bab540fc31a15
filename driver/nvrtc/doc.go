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
// A source can include what [Headers] supplies, what lies in a folder given by an
// -I flag, and the headers of the toolkit, conda prefix or pip environment that
// NVRTC was loaded from, such as <cuda_fp16.h> and <cooperative_groups.h>. As
// with any C compiler, a quoted name in the source is also looked for on disk
// beside its [File], by default in the working directory. There is no standard
// library but the toolkit's <cuda/std/...>.
//
// Sources and headers may have any line endings, and a byte-order mark for UTF-8
// or UTF-16.
//
// A [Program] is plain data, with nothing to close. Compiling is safe from any
// goroutine, and cannot be cancelled.
package nvrtc
