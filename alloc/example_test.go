package alloc_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
)

// Slices and views share their buffer's allocation, and end with it.
func Example() {
	dev, s := simulatedStream()
	defer dev.Close()

	buf, err := alloc.Make[float32](s, 1000)
	if err != nil {
		log.Panic(err)
	}
	tail := buf.Slice(900, 1000)
	raw, err := alloc.View[byte](tail)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(tail.Len(), "floats are", raw.Len(), "bytes, at offset", raw.Addr()-buf.Addr())
	fmt.Println("out of range:", errors.Is(buf.Slice(0, 1001).Err(), driver.ErrInvalid))

	if err := buf.Close(); err != nil {
		log.Panic(err)
	}
	fmt.Println("closed:", errors.Is(raw.Err(), driver.ErrClosed))
	// Output:
	// 100 floats are 400 bytes, at offset 3600
	// out of range: true
	// closed: true
}
