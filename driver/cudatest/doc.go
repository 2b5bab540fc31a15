// Package cudatest runs GPU code in tests, on machines with a GPU and without.
//
// Three functions give a test a device, and close it when the test ends:
//
//	dev := cudatest.GPU(t)       // the real one, or a skip that says why not
//	dev := cudatest.Device(t)    // the real one if there is one, else a simulated one
//	dev := cudatest.Simulated(t) // always a simulated one
//
// Each fails the test if it leaves a buffer open. Where a GPU is expected, set
// PURECUDA_REQUIRE_GPU=1: then GPU and Device fail if they find none.
//
// # The simulator
//
// A [Simulator] takes the place of NVIDIA's driver, so everything above it is the
// code that runs in production. It interprets a kernel's PTX, with the results
// that a GPU gives, and reports the kernel's mistakes: accesses out of bounds,
// races, barriers that not all threads reach, and deadlock. [Kernel] puts a Go
// function in the place of a kernel that cannot be interpreted.
//
// It is as strict with the host. Streams run as late as they may, so a missing
// dependency gives a wrong result, and with -race a report. Fresh memory reads as
// NaN. Misuse that a GPU would let pass fails the test; see [Simulator.Violations].
// [Simulator.Fail] and [Simulator.Fault] reach error paths that a GPU seldom takes.
//
// Nothing chooses the simulator unasked, and a program that does not import this
// package does not contain it. Its timings mean nothing.
package cudatest
