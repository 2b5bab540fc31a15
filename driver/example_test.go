package driver_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// One thread adds to one number.
const addPTX = `
.version 7.0
.target sm_52
.address_size 64
.visible .entry add(.param .u64 x, .param .u32 by) {
	.reg .u64 %x;
	.reg .u32 %by;
	ld.param.u64 %x, [x];
	ld.param.u32 %by, [by];
	red.add.u32 [%x], %by;
	ret;
}`

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// open returns the GPU, or else a simulated one.
func open() (*driver.Device, error) {
	dev, err := driver.Open(0)
	if !errors.Is(err, driver.ErrUnavailable) {
		return dev, err
	}
	return must(cudatest.New()).Open(0)
}

func Example() {
	dev := must(open())
	defer dev.Close()
	s := must(dev.NewStream())
	add := must(must(dev.LoadModule([]byte(addPTX))).Kernel("add"))
	sum := must(alloc.Make[int32](s, 1))
	defer sum.Close()

	result := make([]int32, 1)
	err := errors.Join(
		s.Launch(add, driver.Cover(1, 1), sum, int32(42)),
		async.Download(context.Background(), s, result, sum))
	fmt.Println(result, err)
	// Output: [42] <nil>
}

func ExampleDevice_Capture() {
	dev := must(open())
	defer dev.Close()
	s := must(dev.NewStream())
	add := must(must(dev.LoadModule([]byte(addPTX))).Kernel("add"))
	sum := must(alloc.Make[int32](s, 1))
	defer sum.Close()

	addThree := must(dev.Capture(func(s *driver.Stream) error {
		return errors.Join(
			s.Launch(add, driver.Cover(1, 1), sum, int32(1)),
			s.Launch(add, driver.Cover(1, 1), sum, int32(2)))
	}))
	defer addThree.Close()

	result := make([]int32, 1)
	err := errors.Join(s.LaunchGraph(addThree), s.LaunchGraph(addThree), async.Download(context.Background(), s, result, sum))
	fmt.Println(result, err)
	// Output: [6] <nil>
}

func ExampleDevice_LinkModule() {
	const header = ".version 7.0\n.target sm_52\n.address_size 64\n"
	const library = header + ".visible .global .u32 answer = 42;"
	const program = header + `
.extern .global .u32 answer;
.visible .entry fetch(.param .u64 out) {
	.reg .u64 %out;
	.reg .u32 %value;
	ld.param.u64 %out, [out];
	ld.global.u32 %value, [answer];
	st.u32 [%out], %value;
	ret;
}`
	dev := must(open())
	defer dev.Close()
	s := must(dev.NewStream())
	fetch := must(must(dev.LinkModule([][]byte{[]byte(program), []byte(library)})).Kernel("fetch"))

	out, result := must(alloc.Make[int32](s, 1)), make([]int32, 1)
	defer out.Close()
	err := errors.Join(
		s.Launch(fetch, driver.Cover(1, 1), out),
		async.Download(context.Background(), s, result, out))
	fmt.Println(result, err)
	// Output: [42] <nil>
}

func ExampleStream_Do() {
	dev := must(open())
	defer dev.Close()
	s := must(dev.NewStream())
	buf := must(alloc.Make[int32](s, 1))
	defer buf.Close() // safe while the library's work is still queued

	err := s.Do(func(handle cu.Stream) error {
		// A program gives handle and buf.Addr() to another library here.
		fmt.Println(handle == s.Raw())
		return nil
	}, buf)
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}
