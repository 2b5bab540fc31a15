package alloc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// simulatedGPU stands for driver.Open(0), in a process of its own at each call.
func simulatedGPU() *driver.Device { return orExit(orExit(cudatest.New()).Open(0)) }

func ExampleNew() {
	dev := simulatedGPU()
	defer dev.Close()
	buf := orExit(alloc.New[int32](dev, alloc.PinnedMemory, 4))
	defer buf.Close()

	host := orExit(buf.Host())
	host[2] = 7 // which kernels see too
	fmt.Println(buf.Kind(), host)
	// Output: pinned [0 0 7 0]
}

func ExampleOpen() {
	exporter, importer := simulatedGPU(), simulatedGPU()
	defer exporter.Close()
	defer importer.Close()

	buf := orExit(alloc.New[int32](exporter, alloc.DeviceMemory, 100, alloc.ShareByHandle()))
	text := orExit(orExit(buf.Slice(10, 13).Export()).MarshalText())

	// The text reaches the other process in any way: a flag, a file, JSON.
	var h alloc.Handle
	if err := h.UnmarshalText(text); err != nil {
		log.Print(err)
		return
	}
	opened := orExit(alloc.Open[int32](importer, h))
	x := make([]int32, opened.Len())
	err := async.Download(context.Background(), orExit(importer.NewStream()), x, opened)
	fmt.Println(h.Offset(), x, err)
	// Output: 40 [0 0 0] <nil>
}
