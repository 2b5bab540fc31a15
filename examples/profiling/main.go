// Profiling is a program with a leak and a slow kernel. It writes gpu-memory.pb.gz,
// gpu-time.pb.gz and gpu-timeline.json, in which docs/profiling.md finds both.
//
// Without a GPU it runs a small problem on the simulated device.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/kernel"
	"github.com/purecuda/purecuda/profile"
)

//go:generate go tool cudagen

// sumRows is slow: a thread reads a whole row, so neighbouring threads read far apart.
//
//cuda:kernel
func sumRows(t kernel.Thread, sums, x []float32) {
	if row, n := t.Index(), len(sums); row < n {
		for _, v := range x[row*n:][:n] {
			sums[row] += v
		}
	}
}

//cuda:kernel
func divideRows(t kernel.Thread, out, x, sums []float32) {
	if i := t.Index(); i < len(x) {
		out[i] = x[i] / sums[i/len(sums)]
	}
}

// normalize returns the n×n matrix x with each row divided by its sum.
func normalize(s *driver.Stream, x alloc.Buffer[float32], n int) (alloc.Buffer[float32], error) {
	defer profile.Begin(s, "normalize").End()
	sums, err := alloc.Make[float32](s, n)
	if err != nil {
		return sums, err
	}
	defer sums.Close()
	out, err := alloc.Make[float32](s, n*n, alloc.Uninitialized())
	if err != nil {
		return out, err
	}
	return out, errors.Join(
		launchSumRows(s, driver.Cover(n, 128), sums, x),
		launchDivideRows(s, driver.Cover(n*n, 256), out, x, sums))
}

// step normalizes a matrix. It forgets to close the result.
func step(ctx context.Context, s *driver.Stream, matrix []float32, n int) error {
	defer profile.Begin(s, "step").End()
	x, err := alloc.Make[float32](s, len(matrix), alloc.Uninitialized())
	if err != nil {
		return err
	}
	defer x.Close()
	if err := async.Upload(ctx, s, x, matrix); err != nil {
		return err
	}
	out, err := normalize(s, x, n)
	if err != nil {
		return err
	}
	return async.Download(ctx, s, matrix[:n], out.Slice(0, n))
}

func main() {
	log.SetFlags(0)
	dir := flag.String("o", "", "the `folder` to write the profiles to (default a new temporary one)")
	flag.Parse()
	if err := run(context.Background(), *dir); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string) error {
	n := 2048
	dev, err := driver.Open(0)
	if errors.Is(err, driver.ErrUnavailable) && os.Getenv("PURECUDA_REQUIRE_GPU") != "1" {
		log.Print("There is no GPU, so this run is simulated.")
		var sim *cudatest.Simulator
		if sim, err = cudatest.New(); err == nil {
			dev, err = sim.Open(0)
		}
		n = 32
	}
	if err != nil {
		return err
	}
	defer dev.Close()
	p, err := profile.New(dev)
	if err != nil {
		return err
	}
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	matrix := make([]float32, n*n)
	for i := range matrix {
		matrix[i] = 1
	}
	if err := step(ctx, s, matrix, n); err != nil { // loads the kernels, and pins memory
		return err
	}

	recording, err := p.Record()
	if err != nil {
		return err
	}
	for range 50 {
		if err := step(ctx, s, matrix, n); err != nil {
			return err
		}
	}
	if err := recording.Stop(ctx); err != nil {
		return err
	}
	if matrix[0] != 1/float32(n) {
		return fmt.Errorf("an element is %v, not 1/%d", matrix[0], n)
	}

	if dir == "" {
		if dir, err = os.MkdirTemp("", "profiles"); err != nil {
			return err
		}
	}
	fmt.Println("Writing the profiles to", dir)
	return errors.Join(
		save(filepath.Join(dir, "gpu-memory.pb.gz"), p.WriteMemory),
		save(filepath.Join(dir, "gpu-time.pb.gz"), recording.WriteTime),
		save(filepath.Join(dir, "gpu-timeline.json"), recording.WriteTimeline))
}

func save(name string, write func(io.Writer) error) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
