// Package torture holds only tests. They take one table of the operations of
// driver, alloc, async, async/tile, blas, collective, profile and a generated launcher,
// and put each through the same tests:
//
//   - every driver call that it makes fails in turn, on the simulator;
//   - each of its handles, or its device, is closed under it, or the GPU faults;
//   - 256 goroutines mix it with all the others, and cancel at random, while
//     another does the things that stall the driver.
//
// The last runs on the GPU if there is one, for about a second. For longer:
//
//	PURECUDA_SOAK=2m go test -v -run TestSoak ./internal/torture
//
// Under -race, the tests that need a new simulator for each driver call take a
// sample of the calls, and do not watch its large allocations. The same setting
// ends both savings.
//
// A new operation needs an entry in the table and nothing more.
//
// Two smaller tables, of those triggers and of the calls that take a context, check
// that every deadline holds beside every trigger. The benchmarks measure how closely.
package torture
