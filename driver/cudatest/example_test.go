package cudatest_test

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

// scalePTX multiplies n floats by a factor.
const scalePTX = `
.version 7.0
.target sm_50
.address_size 64
.visible .entry scale(.param .u64 x, .param .f32 a, .param .s64 n)
{
	.reg .pred %past;
	.reg .b32 %block, %width, %thread;
	.reg .b64 %i, %n, %p;
	.reg .f32 %a, %v;
	mov.u32 %block, %ctaid.x;
	mov.u32 %width, %ntid.x;
	mov.u32 %thread, %tid.x;
	cvt.u64.u32 %i, %thread;
	mad.wide.u32 %i, %block, %width, %i;
	ld.param.s64 %n, [n];
	setp.ge.s64 %past, %i, %n;
	@%past ret;
	ld.param.u64 %p, [x];
	mad.lo.u64 %p, %i, 4, %p;
	ld.param.f32 %a, [a];
	ld.f32 %v, [%p];
	mul.f32 %v, %v, %a;
	st.f32 [%p], %v;
	ret;
}`

// double is the code under test. It cannot tell a simulated device from a real one.
func double(ctx context.Context, dev *driver.Device, x []float32) error {
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	defer s.Close()
	mod, err := dev.LoadModule([]byte(scalePTX))
	if err != nil {
		return err
	}
	defer mod.Close()
	scale, err := mod.Kernel("scale")
	if err != nil {
		return err
	}
	buf, err := alloc.Make[float32](s, len(x))
	if err != nil {
		return err
	}
	defer buf.Close()

	if err := async.Upload(ctx, s, buf, x); err != nil {
		return err
	}
	if err := s.Launch(scale, driver.Cover(len(x), 256), buf, float32(2), int64(len(x))); err != nil {
		return err
	}
	return async.Download(ctx, s, x, buf)
}

// A program that is not a test makes its own simulator. A test would begin with
// dev := cudatest.Device(t).
func Example() {
	sim, err := cudatest.New()
	if err != nil {
		log.Fatal(err)
	}
	dev, err := sim.Open(0)
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	x := []float32{1, 2, 3}
	err = double(context.Background(), dev, x)
	fmt.Println(x, err, "simulated:", dev.Simulated())
	// Output: [2 4 6] <nil> simulated: true
}

func ExampleSimulator_Fail() {
	sim, err := cudatest.New()
	if err != nil {
		log.Fatal(err)
	}
	stop, err := sim.Fail("cuMemAlloc", 0, cu.ErrorOutOfMemory)
	if err != nil {
		log.Fatal(err)
	}
	dev, err := sim.Open(0)
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	err = double(context.Background(), dev, []float32{1, 2, 3})
	fmt.Println(errors.Is(err, cu.ErrorOutOfMemory), stop())
	// Output: true cuMemAlloc
}
