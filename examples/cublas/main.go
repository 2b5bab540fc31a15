// Cublas multiplies half-precision matrices with NVIDIA's cuBLAS, on purecuda's
// buffers and two of its streams, and checks the product on the CPU. Any other
// CUDA library is bound in the same way; see cublas.go.
//
// It needs a GPU, and libcublas from a toolkit, a conda package or a pip wheel.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dev, err := driver.Open(0)
	if err != nil {
		return err
	}
	defer dev.Close()
	lib, err := loadCublas()
	if err != nil {
		return err
	}

	a, b := randomMatrix(512, 256), randomMatrix(256, 384)
	c, err := multiply(ctx, dev, lib, a, b)
	if err != nil {
		return err
	}
	if err := check(c, a, b); err != nil {
		return err
	}
	fmt.Printf("cuBLAS multiplied %d×%d by %d×%d on two streams. All %d elements are right.\n",
		a.rows, a.cols, b.rows, b.cols, len(c.data))
	return nil
}

// multiply gives each of two streams half of a's rows. They share b.
func multiply(ctx context.Context, dev *driver.Device, lib *cublas, a, b matrix) (matrix, error) {
	var workers [2]*worker
	for i := range workers {
		w, err := lib.newWorker(dev)
		if err != nil {
			return matrix{}, err
		}
		defer w.Close()
		workers[i] = w
	}

	shared, err := upload(ctx, workers[0].stream, b)
	if err != nil {
		return matrix{}, err
	}
	defer shared.Close()
	uploaded, err := async.Checkpoint(workers[0].stream)
	if err != nil {
		return matrix{}, err
	}
	if err := async.After(ctx, workers[1].stream, uploaded); err != nil {
		return matrix{}, err
	}

	var products [2]alloc.Buffer[alloc.Float16]
	for i, w := range workers {
		rows := a.half(i)
		in, err := upload(ctx, w.stream, rows)
		if err != nil {
			return matrix{}, err
		}
		defer in.Close()
		if products[i], err = alloc.Make[alloc.Float16](w.stream, rows.rows*b.cols); err != nil {
			return matrix{}, err
		}
		defer products[i].Close()
		if err := w.gemm(products[i], in, shared, int32(rows.rows), int32(b.cols), int32(b.rows)); err != nil {
			return matrix{}, err
		}
	}

	c := newMatrix(a.rows, b.cols)
	for i, w := range workers {
		if err := async.Download(ctx, w.stream, c.half(i).data, products[i]); err != nil {
			return matrix{}, err
		}
	}
	return c, nil
}

// upload returns a buffer with m's elements, which the caller closes.
func upload(ctx context.Context, s *driver.Stream, m matrix) (alloc.Buffer[alloc.Float16], error) {
	buf, err := alloc.Make[alloc.Float16](s, len(m.data), alloc.Uninitialized())
	if err != nil {
		return buf, err
	}
	if err := async.Upload(ctx, s, buf, m.data); err != nil {
		return buf, errors.Join(err, buf.Close())
	}
	return buf, nil
}
