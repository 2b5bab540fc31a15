// Package libnccl makes communicators with NCCL.
//
// They are non-blocking, which is the only mode in which NCCL lets a rank give up on the others.
// The functions with C names are generated, and make a context current for one call, as those
// of package libcuda do.
package libnccl

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/collective/nccl"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/libcuda"
)

// relaxed is how the generated functions prepare their thread. NCCL allocates memory, which a
// capture on another thread would otherwise forbid.
var (
	relaxed    ffi.Scope
	setRelaxed sync.Once
)

type library struct{}

// Open returns NCCL, for the contexts of the driver that [libcuda.Open] gave. If it cannot be
// loaded, each call's error matches loader.ErrUnavailable.
func Open() calls.Collectives {
	setRelaxed.Do(func() { _, relaxed = libcuda.Scopes() })
	return library{}
}

func (library) NewCommID(c cu.Context) (calls.CommID, error) {
	var id nccl.UniqueId
	err := check(ncclGetUniqueId(c, &id))
	return calls.CommID(id), err
}

type communicator struct {
	context cu.Context
	handle  nccl.Comm
	config  nccl.Config

	// These are on the heap with the rest, where C may write them.
	status nccl.Result
	count  int32
}

func (library) StartJoin(c cu.Context, id calls.CommID, rank, size int) (calls.Communicator, error) {
	if bytes.HasPrefix(id[:], []byte(calls.SimulatedCommID)) {
		return nil, cudaerr.Invalid("the ID is of a simulated device, and this GPU is real")
	}
	comm := &communicator{context: c, config: nccl.NewConfig()}
	comm.config.Blocking = 0
	if err := check(ncclCommInitRankConfig(c, &comm.handle, int32(size), nccl.UniqueId(id), int32(rank), &comm.config)); err != nil {
		if comm.handle != 0 {
			_ = comm.Abort() // the first error says more
		}
		return nil, err
	}
	return comm, nil
}

// check turns a status into an error, with NCCL's latest warning, which usually names the cause.
func check(r nccl.Result) error {
	if r == nccl.Success || r == nccl.InProgress {
		return nil
	}
	if warning, _ := nccl.GetLastError(0); r > 0 && warning != "" {
		return fmt.Errorf("%w; NCCL's last warning was: %s", r, strings.TrimSpace(warning))
	}
	return r
}

func (c *communicator) Poll() (bool, error) {
	if err := check(nccl.CommGetAsyncError(c.handle, &c.status)); err != nil {
		return false, err
	}
	if c.status != nccl.Success {
		return false, check(c.status)
	}
	// Older releases let go of the starting thread's storage only in the next call of another kind.
	return true, check(nccl.CommCount(c.handle, &c.count))
}

func (c *communicator) StartGroup(ops []calls.Collective, s cu.Stream) error {
	if err := check(nccl.GroupStart()); err != nil {
		return err
	}
	var err error
	for i := 0; i < len(ops) && err == nil; i++ {
		err = check(c.add(&ops[i], s))
	}
	return cmp.Or(err, check(ncclGroupEnd(c.context)))
}

var dataTypes = [...]nccl.DataType{
	calls.Float64: nccl.Float64, calls.Float32: nccl.Float32, calls.Float16: nccl.Float16, calls.BFloat16: nccl.Bfloat16,
	calls.Int8: nccl.Int8, calls.Int32: nccl.Int32, calls.Int64: nccl.Int64,
	calls.Uint8: nccl.Uint8, calls.Uint32: nccl.Uint32, calls.Uint64: nccl.Uint64,
}

func (c *communicator) add(o *calls.Collective, s cu.Stream) nccl.Result {
	count, number, reduction, peer := uint64(o.Count), dataTypes[o.Number], nccl.RedOp(o.Reduction), int32(o.Peer)
	switch o.Kind {
	case calls.AllReduce:
		return ncclAllReduce(c.context, o.Src, o.Dst, count, number, reduction, c.handle, s)
	case calls.Reduce:
		return ncclReduce(c.context, o.Src, o.Dst, count, number, reduction, peer, c.handle, s)
	case calls.Broadcast:
		return ncclBroadcast(c.context, o.Src, o.Dst, count, number, peer, c.handle, s)
	case calls.AllGather:
		return ncclAllGather(c.context, o.Src, o.Dst, count, number, c.handle, s)
	case calls.ReduceScatter:
		return ncclReduceScatter(c.context, o.Src, o.Dst, count, number, reduction, c.handle, s)
	case calls.Send:
		return ncclSend(c.context, o.Src, count, number, peer, c.handle, s)
	}
	return ncclRecv(c.context, o.Dst, count, number, peer, c.handle, s)
}

func (c *communicator) StartFlush() error { return check(ncclCommFinalize(c.context, c.handle)) }
func (c *communicator) Destroy() error    { return check(ncclCommDestroy(c.context, c.handle)) }
func (c *communicator) Abort() error      { return check(ncclCommAbort(c.context, c.handle)) }
