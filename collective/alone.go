package collective

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
)

// alone is the communicator of a job with one rank, in which every operation copies its source to
// its target.
type alone struct {
	driver  calls.Table // past the gate, which the caller of StartGroup has entered
	context cu.Context
}

func joinAlone(t calls.Table, c cu.Context) (calls.Communicator, error) {
	return alone{gate.Unwrap(t), c}, nil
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
	for _, op := range copies {
		if op.Dst == op.Src {
			continue
		}
		if err := a.driver.MemcpyAsync(a.context, op.Dst, op.Src, op.Count*op.Number.Size(), s); err != nil {
			return err
		}
	}
	return nil
}

func (alone) Poll() (bool, error) { return true, nil }
func (alone) StartFlush() error   { return nil }
func (alone) Destroy() error      { return nil }
func (alone) Abort() error        { return nil }
