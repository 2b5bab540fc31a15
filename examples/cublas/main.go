// Cublas multiplies half-precision matrices in two ways, each with a graph and without, and
// checks the products on the CPU. The first way is package blas, which is all that most
// programs need. The second, in cublas.go, calls cuBLAS itself, as one would for the rest of
// that library or for any other.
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
	"github.com/purecuda/purecuda/blas"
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
	h, err := newHandle(dev)
	if err != nil {
		return err
	}
	defer h.Close()

	a, b := randomMatrix(512, 256), randomMatrix(256, 384)
	for _, product := range []gemm{withBLAS, h.gemm} {
		for _, asGraph := range []bool{true, false} {
			c, err := multiply(ctx, dev, product, a, b, asGraph)
			if err != nil {
				return err
			}
			if err := check(c, a, b); err != nil {
				return err
			}
		}
	}
	fmt.Printf("Multiplied %d×%d by %d×%d with blas and with cuBLAS itself, with a graph and without. All %d elements are right.\n",
		a.rows, a.cols, b.rows, b.cols, a.rows*b.cols)
	return nil
}

// A gemm queues c = a·b on s for row-major matrices, where a is m×k and b is k×n.
type gemm func(s *driver.Stream, c, a, b alloc.Buffer[alloc.Float16], m, n, k int) error

func withBLAS(s *driver.Stream, c, a, b alloc.Buffer[alloc.Float16], m, n, k int) error {
	return blas.Mul(s, blas.MatrixOf(c, m, n), blas.MatrixOf(a, m, k), blas.MatrixOf(b, k, n))
}

// multiply returns a·b. If asGraph is set, it captures the product and replays it.
func multiply(ctx context.Context, dev *driver.Device, queue gemm, a, b matrix, asGraph bool) (matrix, error) {
	s, err := dev.NewStream()
	if err != nil {
		return matrix{}, err
	}
	defer s.Close()
	left, err := upload(ctx, s, a)
	if err != nil {
		return matrix{}, err
	}
	defer left.Close()
	right, err := upload(ctx, s, b)
	if err != nil {
		return matrix{}, err
	}
	defer right.Close()
	product, err := alloc.Make[alloc.Float16](s, a.rows*b.cols)
	if err != nil {
		return matrix{}, err
	}
	defer product.Close()

	work := func(s *driver.Stream) error {
		return queue(s, product, left, right, a.rows, b.cols, b.rows)
	}
	if asGraph {
		graph, err := dev.Capture(work)
		if err != nil {
			return matrix{}, err
		}
		defer graph.Close()
		work = func(s *driver.Stream) error { return s.LaunchGraph(graph) }
	}
	if err := work(s); err != nil {
		return matrix{}, err
	}
	c := newMatrix(a.rows, b.cols)
	return c, async.Download(ctx, s, c.data, product)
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
