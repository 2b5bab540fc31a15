// Quickstart moves a Go slice to the GPU, doubles it with a kernel written in Go,
// brings it back and checks every element.
//
// Without a GPU it says why there is none, and runs the same compiled kernel on the
// simulated device.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/kernel"
)

//go:generate go tool cudagen

// scale runs once in each thread. "go generate" compiles it, and writes launchScale.
//
//cuda:kernel
func scale(t kernel.Thread, x []float32, a float32) {
	if i := t.Index(); i < len(x) {
		x[i] *= a
	}
}

func main() {
	log.SetFlags(0)
	mib := flag.Uint("mib", 0, "MiB of data (default 1024 on a GPU, 4 on the simulator)")
	flag.Parse()
	if err := run(context.Background(), *mib); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, mib uint) error {
	size := uint(1024)
	dev, err := driver.Open(0)
	if errors.Is(err, driver.ErrUnavailable) && os.Getenv("PURECUDA_REQUIRE_GPU") != "1" {
		fmt.Printf("There is no GPU, so this run is simulated.\n%v\n\n", err)
		size = 4
		dev, err = simulate()
	}
	if err != nil {
		return err
	}
	defer dev.Close()
	info, err := dev.Info()
	if err != nil {
		return err
	}

	size = cmp.Or(mib, size)
	x := make([]float32, size<<20/4)
	for i := range x {
		x[i] = rand.Float32()
	}
	original := slices.Clone(x)

	start := time.Now()
	if err := double(ctx, dev, x); err != nil {
		return err
	}
	took := time.Since(start)

	for i, v := range original {
		if x[i] != 2*v {
			return fmt.Errorf("element %d is %v, not %v", i, x[i], 2*v)
		}
	}
	fmt.Printf("%s doubled %d MiB in %v, set-up included. All %d elements are right.\n",
		info.Name, size, took.Round(time.Millisecond), len(x))
	return nil
}

// double is the main job.
func double(ctx context.Context, dev *driver.Device, x []float32) error {
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	defer s.Close()

	buf, err := alloc.Make[float32](s, len(x))
	if err != nil {
		return err
	}
	defer buf.Close()

	if err := async.Upload(ctx, s, buf, x); err != nil {
		return err
	}
	if err := launchScale(s, driver.Cover(len(x), 256), buf, 2); err != nil {
		return err
	}
	return async.Download(ctx, s, x, buf)
}

func simulate() (*driver.Device, error) {
	sim, err := cudatest.New()
	if err != nil {
		return nil, err
	}
	return sim.Open(0)
}
