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
)

// compareLaunches times the safe Launch, with a fresh sub-slice and two variable
// scalars, against a loop in C. The kernel is scale of the given PTX file.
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
	inC := func() error {
		return cu.Result(C.launch_rows(C.uintptr_t(scale.Raw()), C.uintptr_t(s.Raw()), C.uintptr_t(buf.Addr()),
			rows, C.longlong(width), C.float(factor))).Err()
	}
	var ours, theirs, ratios []float64
	for range rounds {
		start := time.Now()
		err := inGo()
		middle := time.Now()
		if err := errors.Join(err, dev.Do(inC)); err != nil {
			return err
		}
		a, b := float64(middle.Sub(start))/rows, float64(time.Since(middle))/rows
		ours, theirs, ratios = append(ours, a), append(theirs, b), append(ratios, a/b)
	}
	if err := async.Download(ctx, s, got, buf); err != nil {
		return err
	}
	if !slices.Equal(got, want) {
		return errors.New("the two sides' launches do not undo each other")
	}
	fmt.Printf("Launch takes %.0f ns and a C loop %.0f: a ratio of %.3f\n", median(ours), median(theirs), median(ratios))
	return nil
}
