package tile_test

import (
	"context"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func Example() {
	ctx := context.Background()
	dev := must(must(cudatest.New()).Open(0)) // simulated; a program calls driver.Open
	defer dev.Close()
	s := must(dev.NewStream())
	a, b := must(alloc.Make[float32](s, 6)), must(alloc.Make[float32](s, 6))
	show := func() {
		values := make([]float32, 6)
		check(async.Download(ctx, s, values, b))
		fmt.Println(values)
	}

	check(async.Upload(ctx, s, a, []float32{
		1, 2, 3,
		4, 5, 6,
	}))
	matrix := tile.Of(a, 2, 3)

	check(tile.Transpose(s, tile.Of(b, 3, 2), matrix))
	show()

	// The box starts in the second column, so its last sticks out.
	check(tile.Copy(s, tile.Of(b, 2, 3), matrix.Box([]int{0, 1}, []int{2, 3}).PadNaN()))
	show()

	check(tile.Reduce(s, tile.Add, tile.Of(b, 2, 3), matrix))
	show()

	// Output:
	// [1 4 2 5 3 6]
	// [2 3 NaN 5 6 NaN]
	// [3 5 NaN 9 11 NaN]
}
