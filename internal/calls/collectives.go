package calls

import "github.com/purecuda/purecuda/driver/cu"

// Collectives makes communicators. It is apart from [Table] because NCCL is optional.
// Package libnccl implements it, and so does package sim.
type Collectives interface {
	// NewCommID returns the name of a new communicator.
	NewCommID(c cu.Context) (CommID, error)
	// StartJoin begins to join a communicator. [Communicator.Poll] says when that is done.
	StartJoin(c cu.Context, id CommID, rank, size int) (Communicator, error)
}

// CommID is ncclUniqueId.
type CommID [128]byte

// SimulatedCommID begins each CommID that the simulator makes.
const SimulatedCommID = "simulated communicator "

// A Communicator is one rank's end of a communicator. It takes one call at a time. Only
// Destroy and Abort wait for anything, and no call may follow either of them.
//
// The caller locks its thread from a call that starts something until that has finished or been
// aborted. NCCL keeps an open group in the thread's storage, and older releases keep it there for
// all that time.
type Communicator interface {
	// Poll reports whether the last call that starts something has finished. An error, which
	// may come from work on the GPU, is final.
	Poll() (done bool, err error)
	// StartGroup begins to queue operations on s, as one group. Nothing else may be queued on s
	// until Poll says that it is done.
	StartGroup(ops []Collective, s cu.Stream) error
	// StartFlush begins to send whatever finished operations have left in buffers.
	StartFlush() error
	// Destroy frees a communicator that has been flushed.
	Destroy() error
	// Abort makes the rank's queued operations end at once, with undefined results, and frees it.
	Abort() error
}

// A Collective is one rank's part in an operation.
type Collective struct {
	Kind      CollectiveKind
	Number    Number
	Reduction Reduction
	Dst, Src  cu.DevicePtr // 0 where this rank has none
	Count     int          // elements: of Src for AllGather, of Dst for ReduceScatter
	Peer      int          // the root, or the other end of Send or Receive
}

// CollectiveKind is a kind of operation.
type CollectiveKind uint8

// The kinds of operation. The zero value is none.
const (
	AllReduce CollectiveKind = iota + 1
	Reduce
	Broadcast
	AllGather
	ReduceScatter
	Send
	Receive
)

func (k CollectiveKind) String() string {
	return [...]string{"", "AllReduce", "Reduce", "Broadcast", "AllGather", "ReduceScatter", "Send", "Receive"}[k]
}

// Reduction combines the ranks' elements.
type Reduction uint8

// The reductions, numbered as in NCCL.
const (
	ReduceSum Reduction = iota
	ReduceProduct
	ReduceMax
	ReduceMin
	ReduceAverage
)

func (r Reduction) String() string { return [...]string{"Sum", "Product", "Max", "Min", "Average"}[r] }
