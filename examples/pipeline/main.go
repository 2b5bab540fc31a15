// Pipeline squares a large Go slice on the GPU in three ways, checks every
// element, and prints how long each way took:
//
//   - all at once, with one step after another;
//   - in chunks that overlap, with two pipelines and commit and wait;
//   - the same in one call of async.Map.
//
// Without a GPU it runs on the simulated device, whose times mean nothing.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/purecuda/purecuda/driver"
)

//go:embed square.ptx
var ptx []byte

func main() {
	log.SetFlags(0)
	mib := flag.Uint("mib", 0, "MiB of data (default 1024 on a GPU, 16 on the simulator)")
	flag.Parse()

	size := uint(1024)
	dev, err := driver.Open(0)
	if errors.Is(err, driver.ErrUnavailable) && os.Getenv("PURECUDA_REQUIRE_GPU") != "1" {
		fmt.Printf("There is no GPU, so this run is simulated and its times mean nothing.\n%v\n\n", err)
		size = 16
		dev, err = simulate()
	}
	if err != nil {
		log.Fatal(err)
	}
	const mostMiB = 1 << 20
	if size = cmp.Or(*mib, size); size > mostMiB {
		log.Fatalf("-mib can be at most %d", mostMiB)
	}
	if err := errors.Join(run(context.Background(), os.Stdout, dev, int(size)<<18), dev.Close()); err != nil {
		log.Fatal(err)
	}
}

// run squares n floats in each way.
func run(ctx context.Context, out io.Writer, dev *driver.Device, n int) error {
	mod, err := dev.LoadModule(ptx)
	if err != nil {
		return err
	}
	defer mod.Close()
	q := squarer{chunk: n/32 + 1}
	if q.kernel, err = mod.Kernel("square"); err != nil {
		return err
	}
	if q.stream, err = dev.NewStream(); err != nil {
		return err
	}
	defer q.stream.Close()

	src, dst := make([]float32, n), make([]float32, n)
	for i := range src {
		src[i] = rand.Float32()
	}
	for _, way := range []struct {
		name   string
		square func(ctx context.Context, dst, src []float32) error
	}{{"all at once", q.atOnce}, {"commit and wait", q.withPipelines}, {"async.Map", q.withMap}} {
		var took time.Duration
		for range 2 { // the first run pins and allocates memory
			clear(dst)
			start := time.Now()
			if err := way.square(ctx, dst, src); err != nil {
				return err
			}
			took = time.Since(start)
		}
		for i, v := range src {
			if dst[i] != v*v {
				return fmt.Errorf("%s: element %d is %v, not %v", way.name, i, dst[i], v*v)
			}
		}
		fmt.Fprintf(out, "%-16s %8.1f ms  all %d elements are right\n", way.name, took.Seconds()*1000, n)
	}
	return nil
}
