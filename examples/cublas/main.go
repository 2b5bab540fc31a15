// Cublas shows how to bind a CUDA library of your own, and how to give it work that a
// graph can capture; see cublas.go. It multiplies half-precision matrices with NVIDIA's
// cuBLAS, and checks the product on the CPU. For products alone, use package blas.
//
// It needs a GPU, and libcublas from a toolkit, a conda package or a pip wheel.
package main

import (
	"cmp"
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
	h, err := lib.newHandle(dev)
	if err != nil {
		return err
	}
	defer h.Close()
	for _, asGraph := range []bool{true, false} {
		c, err := multiply(ctx, h, a, b, asGraph)
		if err != nil {
			return err
		}
		if err := check(c, a, b); err != nil {
			return err
		}
	}
	fmt.Printf("cuBLAS multiplied %d×%d by %d×%d, with a graph and without. All %d elements are right.\n",
		a.rows, a.cols, b.rows, b.cols, a.rows*b.cols)
	return nil
}

// multiply returns a·b. If asGraph is set, it captures the product and replays it.
func multiply(ctx context.Context, h *handle, a, b matrix, asGraph bool) (matrix, error) {
	s, err := h.dev.NewStream()
	if err != nil {
		return matrix{}, err
	}
	defer s.Close()
	left, errLeft := upload(ctx, s, a)
	defer left.Close()
	right, errRight := upload(ctx, s, b)
	defer right.Close()
	product, errProduct := alloc.Make[alloc.Float16](s, a.rows*b.cols)
	defer product.Close()
	if err := cmp.Or(errLeft, errRight, errProduct); err != nil {
		return matrix{}, err
	}

	work := func(s *driver.Stream) error {
		return h.gemm(s, product, left, right, int32(a.rows), int32(b.cols), int32(b.rows))
	}
	if asGraph {
		graph, err := h.dev.Capture(work)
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
