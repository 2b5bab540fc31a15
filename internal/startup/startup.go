// Package startup is the stub that runs first in a program that cudastatic has made static.
//
// Every linux/amd64 and linux/arm64 program that uses purecuda without cgo links the stub, but the
// stub runs only once cudastatic has made it the entry point. The kernel then starts the program as a
// static one, and the stub decides what the process becomes:
//
//  1. It checks that the file at the loader's path is glibc's loader, and maps it (loader.go).
//  2. It makes sure that the loader will find its libraries, since one that does not ends the process.
//     On an ordinary system ldconfig's cache shows that (installed.go). Elsewhere a short-lived child
//     process tries the loader first (trial.go).
//  3. If both succeed, it jumps to the loader, and the process is an ordinary dynamic one (stub.go).
//  4. If not, it disconnects the Go runtime from C (hooks.go) and jumps to the runtime's entry point.
//     [Err] then says why, and any call into C would be a fatal error.
//
// # Writing code for the stub
//
// The stub is Go, but it runs before the Go runtime has started, on the process's first stack. It must
// not allocate, panic or defer, must not read a variable that has an initialiser, and may call no other
// package except to make a raw system call. The tests of cmd/cudastatic run it, also as compiled without
// optimisation.
//
// The build constraints leave the stub out on Go releases whose hooks have not been reviewed. To add a
// release, update hooks.go, the constraints, and the list in cmd/cudastatic.
package startup

import "errors"

// ErrNoGlibc is matched by the error of [Err].
var ErrNoGlibc = errors.New("this system has no glibc that the program can use")

// noGlibc is set during package initialisation, from what the stub found.
var noGlibc error

// Err returns nil unless the program was made static and started without glibc. Then it says what was
// wrong with the loader, and nothing may call C.
func Err() error { return noGlibc }
