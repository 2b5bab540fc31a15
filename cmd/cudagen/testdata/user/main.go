package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/user/shapes"
	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/kernel"
)

//cuda:kernel
func affine(t kernel.Thread, row shapes.Row, a, b float32) {
	v := row.At(t.Index())
	*v = a**v + b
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
	dev := must(must(cudatest.New()).Open(0))
	defer dev.Close()
	s := must(dev.NewStream())

	x := []float32{1, 2, 3}
	y, buf := slices.Clone(x), must(alloc.Make[float32](s, len(x)))
	check(async.Upload(ctx, s, buf, x))
	check(launchAffine(s, driver.Cover(3, 3), DeviceShapesRow{Values: buf}, 2, 1))
	check(async.Download(ctx, s, x, buf))
	check(runAffine(driver.Cover(3, 3), shapes.Row{Values: y}, 2, 1))
	fmt.Println(x, y)

	check(launchAffine(s, driver.Cover(4, 4), DeviceShapesRow{Values: buf}, 2, 1))
	if p := new(kernel.PanicError); errors.As(s.Wait(ctx), &p) {
		fmt.Printf("%s:%d: %s\n", p.File, p.Line, p.Message)
	}
}
