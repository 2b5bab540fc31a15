package alloc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// simulatedStream stands in for driver.Open and NewStream, so that the examples
// run without a GPU.
func simulatedStream() (*driver.Device, *driver.Stream) {
	sim, err := cudatest.New()
	if err != nil {
		log.Panic(err)
	}
	dev, err := sim.Open(0)
	if err != nil {
		log.Panic(err)
	}
	s, err := dev.NewStream()
	if err != nil {
		log.Panic(err)
	}
	return dev, s
}

// One tenant of a server gets a limit within the device's cache.
func ExampleNewLimit() {
	dev, s := simulatedStream()
	defer dev.Close()
	cache, err := alloc.DefaultCache(dev)
	if err != nil {
		log.Panic(err)
	}
	limit, err := alloc.NewLimit(cache, 1<<20)
	if err != nil {
		log.Panic(err)
	}

	buf, err := alloc.Make[byte](s, 768<<10, alloc.From(limit))
	if err != nil {
		log.Panic(err)
	}
	defer buf.Close()

	_, err = alloc.Make[byte](s, 512<<10, alloc.From(limit))
	fmt.Println(errors.Is(err, driver.ErrOutOfMemory))
	fmt.Println(err)
	fmt.Printf("%+v\n", limit.Stats())
	// Output:
	// true
	// cuda: make buffer: out of memory: requested 512.0 KiB, with 768.0 KiB live, 1.2 MiB cached and 256.0 KiB free under the limit
	// {Live:786432 Cached:1310720 Peak:786432 Allocations:1 Frees:0 Failures:1}
}

// A server's requests wait for room in a budget, each until its own deadline.
func ExampleNewBudget() {
	dev, s := simulatedStream()
	defer dev.Close()
	cache, err := alloc.DefaultCache(dev)
	if err != nil {
		log.Panic(err)
	}
	budget, err := alloc.NewBudget(cache, 1<<20)
	if err != nil {
		log.Panic(err)
	}
	request := func(timeout time.Duration) (alloc.Buffer[byte], error) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		return alloc.MakeContext[byte](ctx, s, 768<<10, alloc.From(budget))
	}

	first, err := request(time.Minute)
	if err != nil {
		log.Panic(err)
	}
	_, err = request(time.Millisecond)
	fmt.Println("the second timed out:", errors.Is(err, context.DeadlineExceeded))

	go func() { _ = first.Close() }()
	third, err := request(time.Minute)
	if err != nil {
		log.Panic(err)
	}
	defer third.Close()
	fmt.Println("the third got", third.Len(), "bytes")
	// Output:
	// the second timed out: true
	// the third got 786432 bytes
}

func ExampleNewStack() {
	dev, s := simulatedStream()
	defer dev.Close()
	stack, err := alloc.NewStack(dev, alloc.StackConfig{Debug: true})
	if err != nil {
		log.Panic(err)
	}

	forgotten, err := alloc.Make[float32](s, 100, alloc.From(stack.Host))
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(forgotten.Kind())

	// The stack that allocated it follows the first line.
	report, _, _ := strings.Cut(stack.Close().Error(), "\n")
	fmt.Println(report)
	// Output:
	// pinned
	// cuda: check for leaks: leak of 400 bytes in 1 block, allocated at
}

// spilling takes pinned host memory when the GPU has no room.
type spilling struct{ device, host alloc.Resource }

func (r spilling) Allocate(s *driver.Stream, size int) (alloc.Block, error) {
	b, err := r.device.Allocate(s, size)
	if errors.Is(err, driver.ErrOutOfMemory) {
		return r.host.Allocate(s, size)
	}
	return b, err
}

func (r spilling) Free(b alloc.Block, after alloc.Fence) error {
	if b.Kind == alloc.PinnedMemory {
		return r.host.Free(b, after)
	}
	return r.device.Free(b, after)
}

func ExampleResource() {
	dev, s := simulatedStream()
	defer dev.Close()
	stack, err := alloc.NewStack(dev, alloc.StackConfig{})
	if err != nil {
		log.Panic(err)
	}
	small, err := alloc.NewLimit(stack.Main, 1000)
	if err != nil {
		log.Panic(err)
	}

	for range 2 {
		buf, err := alloc.Make[byte](s, 600, alloc.From(spilling{small, stack.Host}))
		if err != nil {
			log.Panic(err)
		}
		defer buf.Close()
		fmt.Println(buf.Kind())
	}
	// Output:
	// device
	// pinned
}
