// Package conformance keeps the simulator true. Its tests run unchanged on both
// call tables, as the subtests "simulated" and "real", and expect the same results
// and error codes of each. Where the two differ, the simulator is wrong.
//
// What the driver leaves undefined, such as using a destroyed handle, is tested in
// package sim alone.
package conformance
