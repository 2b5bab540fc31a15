// Probe prints, as a JSON object of strings, what it finds out about its own process. The tests compare
// the answers of converted and unconverted copies.
//
// Usage: probe FIXTURE [argument...], where FIXTURE is the library built from fixture.c.
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/driver/nvrtc"
	"github.com/purecuda/purecuda/internal/ffi"
	cudaruntime "github.com/purecuda/purecuda/runtime"
	"github.com/purecuda/purecuda/runtime/cudart"
)

var facts = map[string]string{}

// note records a value or, if there is one, the error.
func note(name string, value any, err error) {
	switch {
	case errors.Is(err, driver.ErrUnavailable):
		facts[name] = "unavailable: " + err.Error()
	case err != nil:
		facts[name] = "error: " + err.Error()
	default:
		facts[name] = fmt.Sprint(value)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) == 1 {
		fmt.Print("the child ran")
		return
	}
	probeStart()
	probeRuntime()
	probeCUDA()
	probeC(os.Args[1])
	probeSimulator()
	if err := json.NewEncoder(os.Stdout).Encode(facts); err != nil {
		log.Fatal(err)
	}
}

// probeStart looks at what the stub could have left behind or disturbed.
func probeStart() {
	var open []int
	for fd := 3; fd < 16; fd++ {
		// The Go runtime's own descriptors are close-on-exec, and none is of an ELF file.
		flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0)
		magic := make([]byte, 4)
		_, _ = syscall.Pread(fd, magic, 0)
		if errno == 0 && (flags&syscall.FD_CLOEXEC == 0 || string(magic) == "\x7fELF") {
			open = append(open, fd)
		}
	}
	note("stray descriptors", open, nil)
	_, err := syscall.Wait4(-1, nil, syscall.WNOHANG|syscall.WALL, nil)
	note("has children", !errors.Is(err, syscall.ECHILD), nil)
	var children syscall.Rusage
	err = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children)
	note("ran a trial", children.Minflt+children.Maxrss > 0, err)
	var limit syscall.Rlimit
	err = syscall.Getrlimit(syscall.RLIMIT_CPU, &limit)
	note("CPU limit", limit, err)

	note("arguments", fmt.Sprintf("%q", os.Args[2:]), nil)
	note("environment", fmt.Sprintf("%q", slices.Sorted(slices.Values(os.Environ()))), nil)
	note("effective user", os.Geteuid(), nil)
	self, err := os.Executable()
	note("executable", self, err)
	child := exec.Command(os.Args[0])
	child.Stdin, child.Stderr = os.Stdin, os.Stderr // there may be no /dev/null
	out, err := child.Output()
	note("child", string(out), err)
}

// probeRuntime uses the parts of Go's runtime that work differently when there is a libc.
func probeRuntime() {
	note("setenv", "done", errors.Join(os.Setenv("SET_IN_GO", "yes"), os.Setenv("UNSET_IN_GO", "no"), os.Unsetenv("UNSET_IN_GO")))

	var threads sync.WaitGroup
	for range 8 {
		threads.Go(func() {
			runtime.LockOSThread() // so the thread ends with the goroutine
			time.Sleep(time.Millisecond)
		})
	}
	threads.Wait()
	runtime.GC()

	// Each of these has its own hook into libc. None changes anything.
	const same = -1
	uid, gid := os.Geteuid(), os.Getegid()
	_ = syscall.Setgroups(must(os.Getgroups())) // only root may
	note("setuid", "done", errors.Join(
		syscall.Setresuid(same, same, same), syscall.Setreuid(same, same), syscall.Seteuid(uid), syscall.Setuid(uid),
		syscall.Setresgid(same, same, same), syscall.Setregid(same, same), syscall.Setegid(gid), syscall.Setgid(gid)))

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	err := syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	note("signal", <-signals, err)
	note("nil dereference", recoverFromFault(), nil)

	if os.Getenv("PROBE_PROFILE") != "" {
		note("profile", profile(), nil)
	}
}

func recoverFromFault() (reason any) {
	defer func() { reason = recover() }()
	var p *int
	return *p
}

// profile reports whether the CPU profiler catches a busy function.
func profile() bool {
	for range 100 {
		var compressed bytes.Buffer
		if err := pprof.StartCPUProfile(&compressed); err != nil {
			log.Fatal(err)
		}
		spin()
		pprof.StopCPUProfile()
		if bytes.Contains(must(io.ReadAll(must(gzip.NewReader(&compressed)))), []byte("main.spin")) {
			return true
		}
	}
	return false
}

//go:noinline
func spin() {
	for start := time.Now(); time.Since(start) < 50*time.Millisecond; {
	}
}

// probeCUDA takes each way into NVIDIA's libraries.
func probeCUDA() {
	_, err := driver.Open(0)
	note("driver.Open", "opened", err)
	version, err := cudaruntime.DriverVersion()
	note("driver version", version, err)
	version, err = cudaruntime.Version()
	note("runtime version", version, err)
	version, err = nvrtc.Version()
	note("NVRTC version", version, err)
	var raw int32
	err = cu.DriverGetVersion(&raw).Err()
	note("cu", raw, err)
	err = cudart.RuntimeGetVersion(&raw).Err()
	note("cudart", raw, err)
	_, err = cu.NewHostFn(func(uintptr) {})
	note("cu callback", "made", err)
	_, err = cudart.NewHostFn(func(uintptr) {})
	note("cudart callback", "made", err)
	_, err = driver.LoadLibrary("c", "libc.so.6")
	note("driver.LoadLibrary", "loaded", err)
}

// probeC asks C code what it sees.
func probeC(fixture string) {
	library, err := ffi.Open(fixture)
	note("fixture", "loaded", err)
	if err != nil {
		note("symbol lookup", ffi.Loaded("libc.so.6")+ffi.Lookup(0, "malloc"), nil)
		return
	}
	var (
		callOnNewThread func(cu.HostFn)
		seesDynamic     func() int32
		isSecure        func() int32
		getVariable     func(string) string
		programName     func() string
	)
	ffi.Bind(&callOnNewThread, ffi.Lookup(library, "call_on_new_thread"))
	ffi.Bind(&seesDynamic, ffi.Lookup(library, "sees_dynamic_program"))
	ffi.Bind(&isSecure, ffi.Lookup(library, "is_secure"))
	ffi.Bind(&getVariable, ffi.Lookup(library, "get_variable"))
	ffi.Bind(&programName, ffi.Lookup(library, "program_name"))

	callOnNewThread(must(cu.NewHostFn(func(argument uintptr) { note("callback from C", argument, nil) })))
	note("C sees a dynamic program", seesDynamic(), nil)
	note("C is in secure mode", isSecure(), nil)
	note("C's environment", getVariable("SET_IN_GO")+getVariable("UNSET_IN_GO"), nil)
	note("C's program name", programName(), nil)
}

func probeSimulator() {
	dev := must(must(cudatest.New()).Open(0))
	stream := must(dev.NewStream())
	buf := must(alloc.Make[int32](stream, 3))
	got := make([]int32, 3)
	ctx := context.Background()
	note("simulator", &got, errors.Join(async.Upload(ctx, stream, buf, []int32{1, 2, 3}), async.Download(ctx, stream, got, buf), dev.Close()))
}
