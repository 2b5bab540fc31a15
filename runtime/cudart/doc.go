// Package cudart is NVIDIA's CUDA runtime API, one to one: every function, type
// and constant of cuda_runtime_api.h from CUDA 12.0 to 13.2. It is for porting
// code that is written against that API. Unlike the driver, libcudart comes with
// the toolkit, conda or pip, and the first call looks for it there.
//
//	var version int32
//	if err := cudart.RuntimeGetVersion(&version).Err(); err != nil {
//		return err
//	}
//
// Names, types, Go memory and callbacks follow the rules of package
// [github.com/purecuda/purecuda/driver/cu]. cudaMalloc is [Malloc], and
// cudaError_t is [Result]. The two packages' handles convert to each other.
//
// # CUDA 12 and 13
//
// libcudart 13 reuses some of libcudart 12's names for functions with other
// parameters and for structs with another layout. Each of those is here twice,
// with the major version at the end of its name, as in [MemAdvise12] and
// [MemAdvise13], or [DeviceProp12] and [DeviceProp13]. Other functions exist in
// only one of the two, like [GetDevicePropertiesV2] and [GetDeviceProperties].
// Each function's comment says which releases have it.
//
// A function that does not belong to the loaded library is never called: it
// returns a Result that matches [ErrorNotSupported]. Choose by the version that
// [RuntimeGetVersion] gives.
//
// # Threads
//
// The runtime keeps the current device and the last error for each thread, and
// a goroutine changes threads without notice. Calls that depend on [SetDevice]
// or [GetLastError] belong between [runtime.LockOSThread] and its undoing.
package cudart
