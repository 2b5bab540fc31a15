package main

import (
	"context"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver"
)

func (r *session) checkKernel(ctx context.Context) error { return r.runImage(ctx, kernelsPTX) }

func (r *session) runImage(ctx context.Context, image []byte) error {
	buf, err := alloc.Make[uint32](r.s, words)
	if err != nil {
		return err
	}
	return r.runAddKernel(ctx, image, buf)
}

func (r *session) checkGraph(ctx context.Context) error {
	k, err := r.kernel(kernelsPTX, "add")
	if err != nil {
		return err
	}
	want := random(words)
	buf, err := r.upload(ctx, want)
	if err != nil {
		return err
	}
	defer buf.Close()
	graph, err := r.dev.Capture(func(s *driver.Stream) error { return launchAdd(s, k, buf, 3) })
	if err != nil {
		return err
	}
	defer graph.Close()
	for range 2 {
		if err := r.s.LaunchGraph(graph); err != nil {
			return err
		}
		add(want, 3)
	}
	return r.verify(ctx, buf, want)
}

// tilesBy cuts a window from a matrix, transposes it, and adds it to another.
// The rows are aligned well enough for every path.
func tilesBy(path tile.Path) func(*session, context.Context) error {
	return func(r *session, ctx context.Context) error {
		const rows, cols, top, left, height, width = 300, 400, 8, 16, 200, 260
		x, want := random(rows*cols), random(height*width)
		all, err := r.upload(ctx, slices.Concat(x, want, want, want))
		if err != nil {
			return err
		}
		defer all.Close()
		part := func(i int) buffer { return all.Slice(len(x)+i*len(want), len(x)+(i+1)*len(want)) }
		window := tile.Of(all.Slice(0, len(x)), rows, cols).Box([]int{top, left}, []int{height, width})
		cut, turned, sum := tile.Of(part(0), height, width), tile.Of(part(1), width, height), tile.Of(part(2), width, height)
		for i := range height {
			for j := range width {
				want[j*height+i] += x[(top+i)*cols+left+j]
			}
		}
		by := tile.Prefer(path)
		return runSteps(
			func() error { return tile.Copy(r.s, cut, window, by) },
			func() error { return tile.Transpose(r.s, turned, cut, by) },
			func() error { return tile.Reduce(r.s, tile.Add, sum, turned, by) },
			func() error { return r.verify(ctx, part(2), want) },
		)
	}
}
