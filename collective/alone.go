package collective

import (
	"context"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
	"github.com/purecuda/purecuda/internal/scatter"
)

// alone is the communicator of a job with one rank, in which every operation copies its source to
// its target. A kernel makes the copies, because the driver would block on one between two
// buffers in host memory.
type alone struct {
	driver  calls.Table // past the gate, which the caller of StartGroup has entered
	context cu.Context
	kernel  *scatter.Kernel
}

func joinAlone(dev *driver.Device) joiner {
	return func(t calls.Table, c cu.Context) (calls.Communicator, error) {
		kernel, err := scatter.Load(context.Background(), bridge.CoreDevice(dev)) // Join need not wait for this
		if err != nil {
			return nil, err
		}
		return alone{gate.Unwrap(t), c, kernel}, nil
	}
}

func (a alone) StartGroup(ops []calls.Collective, s cu.Stream) error {
	var copies, sends, receives []calls.Collective
	for _, op := range ops {
		switch op.Kind {
		case calls.Send:
			sends = append(sends, op)
		case calls.Receive:
			receives = append(receives, op)
		default:
			copies = append(copies, op)
		}
	}
	if len(sends) != len(receives) {
		return cudaerr.Invalid("the only rank has %d sends and %d receives in one call of Run, and each needs the other", len(sends), len(receives))
	}
	for i, op := range sends {
		if op.Count != receives[i].Count {
			return cudaerr.Invalid("the only rank sends %d bytes and receives %d", op.Count, receives[i].Count)
		}
		op.Dst = receives[i].Dst
		copies = append(copies, op)
	}
	list := a.kernel.NewList(a.driver, a.context, s)
	for _, op := range copies {
		if op.Dst == op.Src {
			continue
		}
		if err := list.Add(op.Dst, op.Src, op.Count*op.Number.Size()); err != nil {
			return err
		}
	}
	return list.Flush()
}

func (alone) Poll() (bool, error) { return true, nil }
func (alone) StartFlush() error   { return nil }
func (alone) Destroy() error      { return nil }
func (alone) Abort() error        { return nil }
