// Package blas multiplies matrices on a GPU, with NVIDIA's cuBLAS.
//
// A [Matrix] gives an [alloc.Buffer] a shape. It is row-major, as a Go [][]T would
// be, and its transposes and blocks share its memory:
//
//	x, w := blas.MatrixOf(input, 32, 768), blas.MatrixOf(weights, 3072, 768)
//	y := blas.MatrixOf(output, 32, 3072)
//	err := blas.Mul(s, y, x, w.T(), blas.Bias(b), blas.GELU())
//
// [Mul], [MulVec] and [MulBatch] queue their work on a stream and return. They may
// be called from any goroutine and inside a capture. They check shapes and overlap
// first, and keep the buffers until the work is done, so a buffer may be closed as
// soon as the call returns. There is no handle or workspace to manage.
//
// # Types
//
//	Inputs            Result                  Summed in
//	float64           float64                 float64
//	float32           float32                 float32; see TF32
//	alloc.Float16     the same, or float32    float32
//	alloc.BFloat16    the same, or float32    float32
//	int8              int32                   int32
//
// # The library
//
// The first product on a GPU loads cuBLASLt, of CUDA 12 or 13, from a toolkit, a conda
// prefix or a pip wheel. Without it the error matches [driver.ErrUnavailable]. A simulated
// device from package cudatest needs no library, and computes products on the CPU.
//
// Packages cublas and cublaslt have the rest of the library.
package blas
