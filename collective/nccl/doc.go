// Package nccl is NVIDIA's library of collective operations among GPUs, one to one,
// for NCCL 2.22 to 2.29. Other releases of NCCL 2 work for the functions that they
// have. The conventions are those of package cu. Buffers are in GPU memory, and are
// passed as a [cu.DevicePtr].
//
// The first call loads libnccl.so.2, from the system, a conda prefix or a pip wheel.
// PURECUDA_LIBNCCL can name the file. If there is none, as on Windows, the [Result]
// says so.
//
// NCCL keeps an open group for each thread, and takes a new communicator's GPU from
// the thread's current context. So make the calls from [GroupStart] to [GroupEnd], and
// those that create a communicator, inside one Device.Do of package driver.
package nccl
