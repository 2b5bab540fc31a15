package driver_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

func ExampleGraph_Update() {
	dev := must(open())
	defer dev.Close()
	s := must(dev.NewStream())
	add := must(must(dev.LoadModule([]byte(addPTX))).Kernel("add"))
	sum := must(alloc.Make[int32](s, 1))
	defer sum.Close()

	var amount int32
	graph := must(dev.Capture(func(s *driver.Stream) error {
		return s.Updatable(func(s *driver.Stream) error {
			return s.Launch(add, driver.Cover(1, 1), sum, amount)
		})
	}))
	defer graph.Close()

	var err error
	for _, amount = range []int32{100, 20, 3} {
		err = errors.Join(err, graph.Update(), s.LaunchGraph(graph))
	}
	result := make([]int32, 1)
	err = errors.Join(err, async.Download(context.Background(), s, result, sum))
	fmt.Println(result, err)
	// Output: [123] <nil>
}

func ExampleStream_Fork() {
	dev := must(open())
	defer dev.Close()
	s := must(dev.NewStream())
	add := must(must(dev.LoadModule([]byte(addPTX))).Kernel("add"))
	sums := must(alloc.Make[int32](s, 2))
	defer sums.Close()

	branch := must(s.Fork())
	result := make([]int32, 2)
	err := errors.Join(
		s.Launch(add, driver.Cover(1, 1), sums.Slice(0, 1), int32(1)),
		branch.Launch(add, driver.Cover(1, 1), sums.Slice(1, 2), int32(2)), // beside the other
		s.Join(branch),
		async.Download(context.Background(), s, result, sums))
	fmt.Println(result, err)
	// Output: [1 2] <nil>
}
