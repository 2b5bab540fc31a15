// Package cublas is NVIDIA's cuBLAS, one to one, for CUDA 12 and 13. Programs
// that multiply matrices want package blas instead, and come here for the rest of
// the BLAS. The conventions are those of package cu, with the differences below.
//
//	var handle cublas.Handle
//	err := dev.Do(func() error { return cublas.Create(&handle).Err() })
//
// The first call loads the library, from a toolkit, a conda prefix or a pip wheel.
// PURECUDA_LIBCUBLAS can name the file. If there is none, the [Result] says so.
//
// # Names
//
// A function has the name that C code calls it by: cublasSgemm, whose symbol is
// cublasSgemm_v2, is [Sgemm], and its form with 64-bit sizes is [Sgemm64]. The
// package also has the types that the toolkit's libraries share, such as [DataType].
//
// cuBLAS declares its functions on half-precision pointers, such as cublasHgemm,
// only for C++, so they are not here. [GemmEx] and its batched forms take those types.
//
// # Pointers
//
// Matrices are in column-major order. A matrix, a vector, or an array of pointers
// to them is in GPU memory, and is passed as a [cu.DevicePtr].
//
// Scalars such as alpha, beta and a dot product's result are passed as Go pointers,
// which suits the default [PointerModeHost]. In [PointerModeDevice], convert the GPU
// address to the pointer's type. A complex128 that cuBLAS reads must lie at a multiple of
// 16 bytes, as a variable of its own and an element of a slice do.
package cublas
