package libcuda

import (
	"bytes"
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

func (*table) LinkComplete(c cu.Context, inputs []calls.LinkInput) (image []byte, log string, err error) {
	// The linker keeps state for each thread. A link that moves to another, or that shares
	// its thread with a module's load, corrupts the C heap.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	// The driver keeps the options and the log until the link is destroyed.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	jit := newJITOptions(&pinner)
	var state cu.LinkState
	if r := cuLinkCreate_v2(c, uint32(len(jit.keys)), &jit.keys[0], &jit.values[0], &state); r != cu.Success {
		return nil, "", r
	}
	defer cuLinkDestroy(c, state) //nolint:errcheck // it fails only for an invalid handle

	for _, in := range inputs {
		data, name := alignImage(in.Data), cString(in.Name)
		pinner.Pin(address(data))
		pinner.Pin(name)
		if r := cuLinkAddData_v2(c, state, in.Type, address(data), uint64(len(data)), name, 0, nil, nil); r != cu.Success {
			return nil, jit.errorLog(), r
		}
	}
	var cubin unsafe.Pointer // the link's own, until it is destroyed
	var size uint64
	if r := cuLinkComplete(c, state, &cubin, &size); r != cu.Success {
		return nil, jit.errorLog(), r
	}
	return bytes.Clone(unsafe.Slice((*byte)(cubin), size)), "", nil
}
