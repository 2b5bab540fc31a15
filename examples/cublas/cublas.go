package main

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
)

// Values of cublasOperation_t, cudaDataType, cublasComputeType_t and cublasGemmAlgo_t.
const (
	noTranspose      = 0
	real16F          = 2
	compute32F       = 68
	defaultAlgorithm = -1
)

// cublas is the part of the library that this program calls.
type cublas struct {
	create     func(handle *uintptr) int32
	destroy    func(handle uintptr) int32
	setStream  func(handle uintptr, s cu.Stream) int32
	statusName func(status int32) string
	gemmEx     func(handle uintptr, transA, transB, m, n, k int32, alpha *float32,
		a cu.DevicePtr, aType, lda int32, b cu.DevicePtr, bType, ldb int32, beta *float32,
		c cu.DevicePtr, cType, ldc, computeType, algorithm int32) int32
}

func loadCublas() (*cublas, error) {
	lib, err := driver.LoadLibrary("cublas")
	if err != nil {
		return nil, err
	}
	var c cublas
	return &c, errors.Join(
		lib.Bind(&c.create, "cublasCreate_v2"),
		lib.Bind(&c.destroy, "cublasDestroy_v2"),
		lib.Bind(&c.setStream, "cublasSetStream_v2"),
		lib.Bind(&c.statusName, "cublasGetStatusName"),
		lib.Bind(&c.gemmEx, "cublasGemmEx"),
	)
}

// call runs fn with the device's context current, as cuBLAS needs.
func (c *cublas) call(dev *driver.Device, op string, fn func() int32) error {
	return dev.Do(func() error {
		if status := fn(); status != 0 {
			return fmt.Errorf("cublas: %s: %s", op, c.statusName(status))
		}
		return nil
	})
}

// A worker is a stream with a cuBLAS handle that queues its work there.
type worker struct {
	lib    *cublas
	stream *driver.Stream
	handle uintptr
}

// newWorker returns a worker, which the caller closes before the device.
func (c *cublas) newWorker(dev *driver.Device) (*worker, error) {
	s, err := dev.NewStream()
	if err != nil {
		return nil, err
	}
	w := &worker{lib: c, stream: s}
	if err := c.call(dev, "create", func() int32 { return c.create(&w.handle) }); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := c.call(dev, "set stream", func() int32 { return c.setStream(w.handle, s.Raw()) }); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *worker) Close() error {
	err := w.lib.call(w.stream.Device(), "destroy", func() int32 { return w.lib.destroy(w.handle) })
	return errors.Join(err, w.stream.Close())
}

// gemm queues c = a·b for row-major matrices, where a is m×k and b is k×n.
func (w *worker) gemm(c, a, b alloc.Buffer[alloc.Float16], m, n, k int32) error {
	// cuBLAS gets only addresses, so say which buffers must outlast its work.
	if err := w.stream.Use(a, b, c); err != nil {
		return err
	}
	alpha, beta := float32(1), float32(0)
	return w.lib.call(w.stream.Device(), "gemm", func() int32 {
		// It reads by columns, and so sees each matrix transposed: cᵀ = bᵀ·aᵀ.
		return w.lib.gemmEx(w.handle, noTranspose, noTranspose, n, m, k, &alpha,
			b.Addr(), real16F, n, a.Addr(), real16F, k, &beta,
			c.Addr(), real16F, n, compute32F, defaultAlgorithm)
	})
}
