// Package cublaslt is NVIDIA's cuBLASLt, one to one, for CUDA 12 and 13: the part
// of cuBLAS that multiplies matrices with a choice of algorithm, and can fuse a bias
// and an activation into the product. Most programs want package blas instead.
//
// The conventions are those of package cublas, whose [cublas.Result], [cublas.DataType]
// and [cublas.ComputeType] the functions use. PURECUDA_LIBCUBLASLT can name the
// library's file; otherwise it is the one that belongs to the cuBLAS that is found.
//
// A descriptor is a handle that a Create function returns and a Destroy function
// frees. The Init functions, which set one up in the caller's memory, are not here.
//
// An attribute is set through a pointer and a size. Constants that are only ever
// passed that way are untyped, so give the variable the type that NVIDIA's reference names:
//
//	epilogue := uint32(cublaslt.EpilogueRelu)
//	r := cublaslt.MatmulDescSetAttribute(desc, cublaslt.MatmulDescEpilogue, unsafe.Pointer(&epilogue), 4)
package cublaslt
