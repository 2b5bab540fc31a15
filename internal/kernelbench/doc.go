// Package kernelbench measures the kernel compiler. It has twelve kernels, written
// as a Go programmer would, with int and with every check on. testdata/baseline.cu
// has the same algorithms in CUDA C, with 32-bit indices and no checks.
//
// BenchmarkAgainstNVCC needs a GPU, and nvcc on the PATH or its output in
// PURECUDA_BASELINE_CUBIN. It reports each kernel's time over the baseline's.
package kernelbench

//go:generate go tool cudagen
