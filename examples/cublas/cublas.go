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

// check turns a cublasStatus_t into an error.
func (c *cublas) check(op string, status int32) error {
	if status != 0 {
		return fmt.Errorf("cublas: %s: %s", op, c.statusName(status))
	}
	return nil
}

// A handle is cuBLAS's state for one device. One goroutine uses it at a time.
type handle struct {
	lib *cublas
	dev *driver.Device
	raw uintptr
}

// newHandle returns a handle, which the caller closes before the device.
func (c *cublas) newHandle(dev *driver.Device) (*handle, error) {
	h := &handle{lib: c, dev: dev}
	// cuBLAS needs the device's context to be current, which Do sees to.
	return h, dev.Do(func() error { return c.check("create", c.create(&h.raw)) })
}

func (h *handle) Close() error {
	return h.dev.Do(func() error { return h.lib.check("destroy", h.lib.destroy(h.raw)) })
}

// gemm queues c = a·b on s for row-major matrices, where a is m×k and b is k×n.
func (h *handle) gemm(s *driver.Stream, c, a, b alloc.Buffer[alloc.Float16], m, n, k int32) error {
	return s.Do(func(stream cu.Stream) error {
		// The stream is set for every product, because s may be that of a capture.
		if err := h.lib.check("set stream", h.lib.setStream(h.raw, stream)); err != nil {
			return err
		}
		// cuBLAS reads by columns, and so sees each matrix transposed: cᵀ = bᵀ·aᵀ.
		alpha, beta := float32(1), float32(0)
		return h.lib.check("gemm", h.lib.gemmEx(h.raw, noTranspose, noTranspose, n, m, k, &alpha,
			b.Addr(), real16F, n, a.Addr(), real16F, k, &beta,
			c.Addr(), real16F, n, compute32F, defaultAlgorithm))
	}, a, b, c) // cuBLAS gets only addresses, so say which buffers must outlast its work
}
