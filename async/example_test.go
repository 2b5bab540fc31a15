package async_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// open stands in for driver.Open(0), so that the examples run without a GPU.
func open() (*driver.Device, *driver.Stream) {
	dev := must(must(cudatest.New()).Open(0))
	return dev, must(dev.NewStream())
}

func Example() {
	ctx := context.Background()
	dev, s := open()
	defer dev.Close()
	buf := must(alloc.Make[float32](s, 6))
	defer buf.Close()

	check(async.Upload(ctx, s, buf, []float32{1, 2}, async.PadNaN()))
	check(async.Copy(ctx, s, buf.Slice(2, 4), buf.Slice(0, 2)))
	check(async.Fill(ctx, s, buf.Slice(4, 5), 9))
	x := make([]float32, 6)
	check(async.Download(ctx, s, x, buf))
	fmt.Println(x)
	// Output: [1 2 1 2 9 NaN]
}

func ExampleDownload2D() {
	ctx := context.Background()
	dev, s := open()
	defer dev.Close()
	matrix := must(alloc.Make[int32](s, 9))
	defer matrix.Close()
	check(async.Upload(ctx, s, matrix, []int32{1, 2, 3, 4, 5, 6, 7, 8, 9}))

	corner := make([]int32, 4)
	check(async.Download2D(ctx, s, corner, matrix.Slice(4, 9), async.Rect{Rows: 2, Cols: 2, SrcStride: 3}))
	fmt.Println(corner)
	// Output: [5 6 8 9]
}

func ExamplePipeline() {
	ctx := context.Background()
	dev, s := open()
	defer dev.Close()
	buf := must(alloc.Make[int32](s, 6))
	defer buf.Close()
	p := must(async.NewPipeline(dev))
	defer p.Close()

	// Two slices take turns: one is filled while the other is on its way.
	var batches [2][2]int32
	for i := range 3 {
		check(p.WaitGroup(ctx, 1))
		batch := batches[i%2][:]
		batch[0], batch[1] = int32(i), int32(-i)
		check(async.Upload(ctx, p, buf.Slice(2*i, 2*i+2), batch))
		must(p.Commit())
	}

	x := make([]int32, 6)
	check(async.Download(ctx, p, x, buf))
	done := must(p.Commit())
	select {
	case <-done.Done():
		fmt.Println(x, done.Wait(ctx))
	case <-ctx.Done():
	}
	// Output: [0 0 1 -1 2 -2] <nil>
}

func ExampleMap() {
	ctx := context.Background()
	dev, s := open()
	defer dev.Close()

	// Keep the first of every two elements. A kernel would be launched in the same way.
	src, dst := []int32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, make([]int32, 5)
	check(async.Map(ctx, s, dst, src, func(c async.Chunk[int32, int32]) error {
		return async.Copy2D(ctx, s, c.Out, c.In, async.Rect{Rows: c.Out.Len(), Cols: 1, SrcStride: 2})
	}, async.ChunkLen(4)))
	fmt.Println(dst)
	// Output: [1 3 5 7 9]
}

func ExampleJagged() {
	ctx := context.Background()
	dev, s := open()
	defer dev.Close()
	j := must(async.JaggedOf(ctx, s, [][]int32{{1, 2, 3}, {4, 5}}))
	defer j.Close()

	check(async.Fill(ctx, s, j.Lengths().Slice(0, 1), 1)) // as a kernel might
	var rows [][]int32
	check(j.Download(ctx, s, &rows))
	fmt.Println(rows)
	// Output: [[1] [4 5]]
}

func ExampleStreamSet() {
	ctx := context.Background()
	dev, _ := open()
	defer dev.Close()
	config := async.StreamConfig{Components: []string{"input", "output"}}
	check(json.Unmarshal([]byte(`{"strategy": "per-slot-and-component", "slots": 4}`), &config))
	set := must(async.NewStreamSet(dev, config))
	defer set.Close()

	// One request.
	slot := must(set.Acquire(ctx))
	defer slot.Release()
	buf := must(alloc.Make[byte](must(slot.Stream("input")), 2))
	defer buf.Close()
	check(async.Upload(ctx, must(slot.Copier("input")), buf, []byte("hi")))
	check(slot.Order("input", "output"))
	reply := make([]byte, 2)
	check(async.Download(ctx, must(slot.Copier("output")), reply, buf))
	fmt.Printf("%s\n", reply)
	// Output: hi
}

func ExampleCursor() {
	dev, s := open()
	defer dev.Close()
	buf := must(alloc.Make[byte](s, 10))
	defer buf.Close()

	c := must(async.NewCursor(context.Background(), s, buf))
	must(c.ReadFrom(strings.NewReader("on the GPU")))
	must(c.Seek(-3, io.SeekEnd))
	must(c.WriteTo(os.Stdout))
	// Output: GPU
}
