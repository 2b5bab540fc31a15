// Command cgo times calls into libcuda through package cu and through cgo, in one process.
//
// It needs a C compiler and a driver library, but neither the toolkit nor a device. CUDA is not
// yet initialised, so the driver refuses the launch at once, and only the call is measured.
// Given kernels, it goes on to time real launches on a GPU.
//
//	CGO_ENABLED=1 go run -C scripts/peers/cgo . [-kernels ../../../internal/gputest/kernels.ptx]
package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include "driver.h"

static int (*version_fn)(int *);
launch_kernel *launch_fn;
int (*synchronize_fn)(uintptr_t);

// Takes the copy of the driver that package cu has loaded.
static int bind_driver(void) {
	void *lib = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	return lib && (version_fn = dlsym(lib, "cuDriverGetVersion")) && (launch_fn = dlsym(lib, "cuLaunchKernel")) &&
		(synchronize_fn = dlsym(lib, "cuStreamSynchronize"));
}

static int version(int *v) { return version_fn(v); }

// The two pointers are integers here, which spares cgo its pointer checks.
static int launch(uintptr_t f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
	unsigned shared, uintptr_t stream, uintptr_t params, uintptr_t extra) {
	return launch_fn(f, gx, gy, gz, bx, by, bz, shared, stream, (void **)params, (void **)extra);
}
*/
import "C"

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
)

// Out-parameters, off the stack for both sides.
var (
	goVersion int32
	cVersion  C.int
)

// A loop makes one call n times and returns the last status.
type loop func(n int) cu.Result

var cases = []struct {
	name    string
	cu, cgo loop
}{
	{
		"cuDriverGetVersion (1 argument)",
		func(n int) (r cu.Result) {
			for range n {
				r = cu.DriverGetVersion(&goVersion)
			}
			return r
		},
		func(n int) (r cu.Result) {
			for range n {
				r = cu.Result(C.version(&cVersion))
			}
			return r
		},
	},
	{
		"cuLaunchKernel (11, refused)",
		func(n int) (r cu.Result) {
			for range n {
				r = cu.LaunchKernel(0, 1, 2, 3, 4, 5, 6, 0, 0, nil, nil)
			}
			return r
		},
		func(n int) (r cu.Result) {
			for range n {
				r = cu.Result(C.launch(0, 1, 2, 3, 4, 5, 6, 0, 0, 0, 0))
			}
			return r
		},
	},
}

func main() {
	rounds := flag.Int("rounds", 101, "timed rounds of each call; medians are reported")
	kernels := flag.String("kernels", "", "a PTX `file` with the kernel scale, to launch on a GPU")
	flag.Parse()
	if *rounds < 1 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	err := compareCalls(*rounds)
	if err == nil && *kernels != "" {
		err = compareLaunches(*kernels, *rounds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cgo:", err)
		os.Exit(1)
	}
}

func compareCalls(rounds int) error {
	if err := cu.DriverGetVersion(&goVersion).Err(); err != nil {
		return err
	}
	if C.bind_driver() == 0 {
		return errors.New("the loaded driver is not libcuda.so.1")
	}
	if C.version(&cVersion); int32(cVersion) != goVersion {
		return fmt.Errorf("cu sees driver version %d, and cgo %d", goVersion, cVersion)
	}

	fmt.Printf("CUDA %d.%d driver, medians of %d rounds\n", goVersion/1000, goVersion%1000/10, rounds)
	fmt.Printf("%-32s %7s %7s %7s %10s %10s\n", "call", "cu ns", "cgo ns", "ratio", "cu allocs", "cgo allocs")
	for _, c := range cases {
		if ours, theirs := c.cu(1), c.cgo(1); ours != theirs {
			return fmt.Errorf("%s: cu gets %w, and cgo %w", c.name, ours, theirs)
		}
		// The sides take turns, so that a change in the machine's speed touches both.
		var ours, theirs, ratios []float64
		for range rounds {
			a, b := c.cu.nanoseconds(), c.cgo.nanoseconds()
			ours, theirs, ratios = append(ours, a), append(theirs, b), append(ratios, a/b)
		}
		fmt.Printf("%-32s %7.1f %7.1f %7.2f %10.0f %10.0f\n",
			c.name, median(ours), median(theirs), median(ratios), c.cu.allocs(), c.cgo.allocs())
	}
	return nil
}

func (l loop) nanoseconds() float64 {
	const calls = 50_000
	start := time.Now()
	_ = l(calls) // compareCalls has compared the results
	return float64(time.Since(start).Nanoseconds()) / calls
}

func (l loop) allocs() float64 { return testing.AllocsPerRun(1000, func() { _ = l(1) }) }

func median(xs []float64) float64 {
	slices.Sort(xs)
	return xs[len(xs)/2]
}
