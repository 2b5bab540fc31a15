package main

import (
	"unsafe"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/blas/cublas"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
)

// A handle is cuBLAS's state for one device. One goroutine uses it at a time.
type handle struct {
	dev *driver.Device
	raw cublas.Handle
}

// newHandle returns a handle, which the caller closes before the device.
func newHandle(dev *driver.Device) (*handle, error) {
	h := &handle{dev: dev}
	// cuBLAS needs the device's context to be current, and Do makes it so.
	return h, dev.Do(func() error { return cublas.Create(&h.raw).Err() })
}

func (h *handle) Close() error {
	return h.dev.Do(func() error { return cublas.Destroy(h.raw).Err() })
}

func (h *handle) gemm(s *driver.Stream, c, a, b alloc.Buffer[alloc.Float16], m, n, k int) error {
	return s.Do(func(stream cu.Stream) error {
		// The stream is set for every product, because s may be that of a capture.
		if err := cublas.SetStream(h.raw, stream).Err(); err != nil {
			return err
		}
		// cuBLAS reads by columns, and so sees each matrix transposed: cᵀ = bᵀ·aᵀ.
		alpha, beta := float32(1), float32(0)
		return cublas.GemmEx(h.raw, cublas.OpN, cublas.OpN, int32(n), int32(m), int32(k), unsafe.Pointer(&alpha),
			b.Addr(), cublas.R16F, int32(n), a.Addr(), cublas.R16F, int32(k), unsafe.Pointer(&beta),
			c.Addr(), cublas.R16F, int32(n), cublas.Compute32F, cublas.GemmDefault).Err()
	}, a, b, c) // cuBLAS gets only addresses, so say which buffers must outlast its work
}
