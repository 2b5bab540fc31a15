// Package kerneltest has the kernels that test package kernel and the launchers.
// Its tests run each on the CPU and on a device, which is simulated where there is
// no GPU, and expect the same of both.
package kerneltest

//go:generate go tool cudagen
