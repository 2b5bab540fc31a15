package gputest

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
)

// Thread lets one goroutine alternate between the conditions that C code has, a
// locked thread with the context current, and those of any goroutine. Switching
// costs nothing when there is nothing to switch.
type Thread struct {
	t     testing.TB
	dev   *driver.Device
	bound bool
}

// NewThread returns a Thread that is not bound. The caller ends with Unbind.
func NewThread(t testing.TB, dev *driver.Device) *Thread { return &Thread{t: t, dev: dev} }

// Bind locks the thread and makes the context current.
func (h *Thread) Bind() {
	if !h.bound {
		runtime.LockOSThread()
		require.NoError(h.t, cu.CtxPushCurrentV2(h.dev.Raw()).Err())
		h.bound = true
	}
}

// Unbind undoes Bind.
func (h *Thread) Unbind() {
	if h.bound {
		require.NoError(h.t, cu.CtxPopCurrentV2(new(cu.Context)).Err())
		runtime.UnlockOSThread()
		h.bound = false
	}
}
