package alloc

import (
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// supplier takes each block straight from the driver.
type supplier struct {
	dev  *core.Device
	live sync.Map // a block's address to the *core.Hook that frees it
}

var defaultResource = core.NewSlot(func(d *core.Device) (*supplier, error) { return &supplier{dev: d}, nil })

func (r *supplier) Allocate(_ *driver.Stream, size int) (b Block, err error) {
	err = r.dev.Call("allocate", func(t calls.Table, c cu.Context) error {
		addr, err := t.MemAlloc(c, size)
		if err != nil {
			return err
		}
		b = Block{Addr: addr, Size: size}
		r.live.Store(addr, r.dev.OnClose(core.Supplies, func() error { return t.MemFree(c, addr) }))
		return nil
	})
	return b, err
}

func (r *supplier) Free(b Block, after Fence) error {
	if err := after.fence.Settle(); err != nil {
		return err // the device frees it when it closes
	}
	hook, ok := r.live.LoadAndDelete(b.Addr)
	if !ok {
		return core.Invalid("the block at %#x is not live in this resource", b.Addr)
	}
	return hook.(*core.Hook).Run()
}
