package main

import (
	"context"
	"fmt"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
)

type inner struct {
	ID     int16
	Weight float64
}

type params struct {
	N        int32
	RowCount uint32
	_        [8]byte
	Colour   [4]float32
	Inner    [2]inner
	Data     cu.DevicePtr
	_        [8]byte
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	ctx := context.Background()
	dev, err := driver.Open(0)
	if err != nil {
		dev = must(must(cudatest.New()).Open(0))
	}
	defer dev.Close()
	check(loadKernels(dev))
	s := must(dev.NewStream())

	x := []float32{1, 2, 3}
	buf := must(alloc.Make[float32](s, len(x)))
	check(async.Upload(ctx, s, buf, x))
	check(launchScale(s, driver.Cover(len(x), 32), buf, 2, 3))
	check(async.Download(ctx, s, x, buf))

	more, out, sum := must(alloc.Make[params](s, 2)), must(alloc.Make[float64](s, 1)), []float64{0}
	check(async.Upload(ctx, s, more, []params{1: {RowCount: 10000}}))
	p := params{N: 1, RowCount: 10, Colour: [4]float32{3: 100}, Inner: [2]inner{1: {Weight: 1000}}}
	check(launchShapesSumFields(s, driver.Cover(1, 1), out, p, more, 1, 100000))
	check(async.Download(ctx, s, sum, out))
	fmt.Println(x, sum)
}
