package main

/*
#cgo CFLAGS: -O2
#include "driver.h"

// Launches scale on each of n rows and waits, on a thread whose context is current.
static int launch_rows(uintptr_t scale, uintptr_t stream, uintptr_t x, int n, long long width, float factor) {
	for (int i = 0; i < n; i++, x += width * sizeof(float)) {
		void *args[] = {&x, &factor, &width};
		int status = launch_fn(scale, 1, 1, 1, width, 1, 1, 0, stream, args, 0);
		if (status) return status;
	}
	return synchronize_fn(stream);
}

// The body of that loop, for Go to call once for each row.
static int launch_row(uintptr_t scale, uintptr_t stream, uintptr_t x, long long width, float factor) {
	void *args[] = {&x, &factor, &width};
	return launch_fn(scale, 1, 1, 1, width, 1, 1, 0, stream, args, 0);
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/scripts/peers/internal/generated"
)

// compareLaunches times the safe Launch, with a fresh sub-slice and two variable
// scalars, against a loop in C. So it does a generated launcher, and a loop of bare cgo
// calls, which is the least that any Go program pays. The kernel is scale of the given
// PTX file, or for the launcher the same in Go.
// It follows compareCalls, which binds the driver for C.
func compareLaunches(ptxFile string, rounds int) error {
	const rows = 1000
	width, factor := 32, float32(-1)
	ctx := context.Background()
	ptx, err := os.ReadFile(ptxFile)
	if err != nil {
		return err
	}
	dev, err := driver.Open(0)
	if err != nil {
		return err
	}
	defer dev.Close()
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	mod, err := dev.LoadModule(ptx)
	if err != nil {
		return err
	}
	scale, err := mod.Kernel("scale")
	if err != nil {
		return err
	}
	want, got := make([]float32, rows*width), make([]float32, rows*width)
	for i := range want {
		want[i] = rand.Float32()
	}
	buf, err := alloc.Make[float32](s, len(want))
	if err != nil {
		return err
	}
	defer buf.Close()
	if err := errors.Join(async.Upload(ctx, s, buf, want), s.Wait(ctx)); err != nil {
		return err
	}

	inGo := func() error {
		for i := range rows {
			if err := s.Launch(scale, driver.Cover(width, width), buf.Slice(i*width, (i+1)*width), factor, int64(width)); err != nil {
				return err
			}
		}
		return s.Wait(ctx)
	}
	byLauncher := func() error {
		for i := range rows {
			if err := generated.LaunchScale(s, driver.Cover(width, width), buf.Slice(i*width, (i+1)*width), factor); err != nil {
				return err
			}
		}
		return s.Wait(ctx)
	}
	inC := func() error {
		return cu.Result(C.launch_rows(C.uintptr_t(scale.Raw()), C.uintptr_t(s.Raw()), C.uintptr_t(buf.Addr()),
			rows, C.longlong(width), C.float(factor))).Err()
	}
	inCgo := func() error {
		kernel, stream, x := C.uintptr_t(scale.Raw()), C.uintptr_t(s.Raw()), C.uintptr_t(buf.Addr())
		for i := range rows {
			if status := C.launch_row(kernel, stream, x+C.uintptr_t(4*i*width), C.longlong(width), C.float(factor)); status != 0 {
				return cu.Result(status)
			}
		}
		return cu.StreamSynchronize(s.Raw()).Err()
	}
	timed := func(loop func() error) float64 {
		start := time.Now()
		err = errors.Join(err, loop())
		return float64(time.Since(start)) / rows
	}
	withContext := func(loop func() error) func() error { return func() error { return dev.Do(loop) } }
	loops := []struct {
		name          string
		run           func() error
		times, ratios []float64
	}{{name: "bare cgo", run: withContext(inCgo)}, {name: "Launch", run: inGo}, {name: "generated launcher", run: byLauncher}}
	for range rounds {
		for i := range loops {
			// Each loop negates the data, so they run in pairs.
			l := &loops[i]
			ours, theirs := timed(l.run), timed(withContext(inC))
			l.times, l.ratios = append(l.times, ours), append(l.ratios, ours/theirs)
		}
		if err != nil {
			return err
		}
	}
	if err := async.Download(ctx, s, got, buf); err != nil {
		return err
	}
	if !slices.Equal(got, want) {
		return errors.New("the two sides' launches do not undo each other")
	}
	for _, l := range loops {
		fmt.Printf("%-20s %5.0f ns a launch, %.3f times a C loop\n", l.name, median(l.times), median(l.ratios))
	}
	return nil
}
