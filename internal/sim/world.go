package sim

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/collective/nccl"
	"github.com/purecuda/purecuda/internal/calls"
)

// A world is the ranks of one simulated communicator.
//
// An operation completes only when every rank that takes part has reached it. Real hardware
// sometimes lets a sender go on sooner, but does not promise to. As there, a rank that has failed
// stays in its operation until it is aborted.
type world struct {
	mu      sync.Mutex
	changed sync.Cond
	ranks   []*rank
	joined  int
}

// A post is an operation that a rank has reached.
type post struct {
	*queuedOp
	sent, received []byte // copies, so that only a rank's own stream touches its memory
}

func newWorld() *world {
	w := new(world)
	w.changed.L = &w.mu
	return w
}

// join adds a rank, and reports whether all have now joined.
func (w *world) join(r *rank, size int) (full bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ranks == nil {
		w.ranks = make([]*rank, size)
	}
	sameGPU := slices.IndexFunc(w.ranks, func(other *rank) bool { return other != nil && other.ctx.dev == r.ctx.dev })
	switch {
	case size != len(w.ranks):
		return false, w.mismatch("rank %d expects %d ranks, and another expects %d", r.number, size, len(w.ranks))
	case w.ranks[r.number] != nil:
		return false, w.mismatch("two ranks have the number %d", r.number)
	case sameGPU >= 0:
		return false, w.mismatch("ranks %d and %d are on the same GPU", sameGPU, r.number)
	}
	w.ranks[r.number] = r
	w.joined++
	return w.joined == size, nil
}

// mismatch fails every rank, and returns the error.
func (w *world) mismatch(format string, args ...any) error {
	err := fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), nccl.InvalidUsage)
	for _, r := range w.ranks {
		if r != nil && r.err == nil {
			r.err = err
		}
	}
	return err
}

// run performs one of r's groups, and reports any mismatch between ranks that this reveals.
func (w *world) run(r *rank, group []queuedOp, turn uint64) {
	var mismatch error
	defer func() { // once the world is unlocked
		if mismatch != nil {
			r.report(groupCall, mismatch)
		}
	}()
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.changed.Broadcast()
	for !r.aborted && (r.running || turn > r.finished+1) {
		w.changed.Wait()
	}
	if r.aborted {
		return
	}

	posts := make([]*post, len(group))
	for i := range group {
		posts[i] = &post{queuedOp: &group[i]}
		if group[i].src.region != nil {
			posts[i].sent = bytes.Clone(group[i].src.bytes())
		}
	}
	r.running, r.posts = true, slices.Clone(posts)
	if r.err == nil {
		if mismatch = w.complete(); mismatch == nil {
			mismatch = w.findDeadlock()
		}
		w.failStranded()
		w.changed.Broadcast()
	}
	for !r.aborted && len(r.posts) > 0 {
		w.changed.Wait()
	}

	for _, p := range posts {
		if p.received != nil && p.dst.region != nil {
			copy(p.dst.bytes(), p.received)
		}
	}
	r.running, r.posts, r.finished = false, nil, max(r.finished, turn)
}

func pointToPoint(k calls.CollectiveKind) bool { return k == calls.Send || k == calls.Receive }

func (p *post) String() string {
	text := fmt.Sprintf("%v of %d bytes", p.Kind, p.Count)
	switch p.Kind {
	case calls.AllReduce, calls.ReduceScatter, calls.Reduce:
		text = fmt.Sprintf("%v (%v) of %d %v", p.Kind, p.Reduction, p.Count, p.Number)
	}
	switch p.Kind {
	case calls.Send, calls.Reduce:
		text += fmt.Sprintf(" to rank %d", p.Peer)
	case calls.Receive, calls.Broadcast:
		text += fmt.Sprintf(" from rank %d", p.Peer)
	}
	return text
}

// first returns r's earliest post that satisfies ok, or nil.
func (r *rank) first(ok func(*post) bool) *post {
	if i := slices.IndexFunc(r.posts, ok); i >= 0 {
		return r.posts[i]
	}
	return nil
}

func (r *rank) nextCollective() *post {
	return r.first(func(p *post) bool { return !pointToPoint(p.Kind) })
}

func (r *rank) remove(p *post) {
	r.posts = slices.DeleteFunc(r.posts, func(q *post) bool { return q == p })
}

// complete performs every operation that all of its ranks have reached.
func (w *world) complete() error {
	for _, sender := range w.ranks {
		for _, send := range slices.Clone(sender.posts) {
			if send.Kind != calls.Send {
				continue
			}
			receiver := w.ranks[send.Peer]
			receive := receiver.first(func(p *post) bool { return p.Kind == calls.Receive && p.Peer == sender.number })
			if receive == nil {
				continue
			}
			if receive.Count != send.Count {
				return w.mismatch("rank %d calls %v, and rank %d calls %v", sender.number, send, receiver.number, receive)
			}
			receive.received = send.sent
			sender.remove(send)
			receiver.remove(receive)
		}
	}

	for {
		posts := make([]*post, len(w.ranks))
		example := -1
		for i, r := range w.ranks {
			switch posts[i] = r.nextCollective(); {
			case posts[i] == nil:
			case example < 0:
				example = i
			case posts[i].String() != posts[example].String(): // which has all that must agree
				return w.mismatch("rank %d calls %v, and rank %d calls %v", example, posts[example], i, posts[i])
			}
		}
		if slices.Contains(posts, nil) {
			return nil
		}
		exchange(posts)
		for i, r := range w.ranks {
			r.remove(posts[i])
		}
	}
}

// exchange sets what each rank receives from one collective operation.
func exchange(posts []*post) {
	o := posts[0]
	var result []byte
	switch o.Kind {
	case calls.Broadcast:
		result = posts[o.Peer].sent
	case calls.AllGather:
		for _, p := range posts {
			result = append(result, p.sent...)
		}
	default:
		parts := make([][]byte, len(posts))
		for i, p := range posts {
			parts[i] = p.sent
		}
		result = reduceParts(o.Number, o.Reduction, parts)
	}
	for i, p := range posts {
		switch size := len(result) / len(posts); {
		case o.Kind == calls.ReduceScatter:
			p.received = result[i*size : (i+1)*size]
		case o.Kind == calls.Reduce && i != o.Peer, o.Kind == calls.Broadcast && i == o.Peer: // nothing is written
		default:
			p.received = result
		}
	}
}

// awaited returns the ranks that must queue something more before r's running group can end.
func (w *world) awaited(r *rank) (ranks []*rank) {
	for _, p := range r.posts {
		if pointToPoint(p.Kind) {
			ranks = append(ranks, w.ranks[p.Peer])
		}
	}
	if r.nextCollective() != nil {
		for _, other := range w.ranks {
			if other.nextCollective() == nil {
				ranks = append(ranks, other)
			}
		}
	}
	return ranks
}

// findDeadlock fails every rank if some wait for each other in a cycle.
func (w *world) findDeadlock() error {
	// Strike out each rank that waits only for ranks that have been struck out, or for none.
	stuck := slices.Clone(w.ranks)
	for i := 0; i < len(stuck); i++ {
		if !slices.ContainsFunc(w.awaited(stuck[i]), func(r *rank) bool { return slices.Contains(stuck, r) }) {
			stuck, i = slices.Delete(stuck, i, i+1), -1
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	var waits []string
	for _, r := range stuck {
		waits = append(waits, fmt.Sprintf("rank %d waits in %v", r.number, r.posts[0]))
	}
	return w.mismatch("deadlock: %s; operations that depend on each other belong in one group", strings.Join(waits, ", "))
}

// failStranded fails each rank that waits for one that has left.
func (w *world) failStranded() {
	for _, r := range w.ranks {
		if r == nil || r.err != nil {
			continue
		}
		for _, other := range w.awaited(r) {
			if other.left {
				r.err = fmt.Errorf("rank %d has left, and rank %d waits for it in %v: %w", other.number, r.number, r.posts[0], nccl.RemoteError)
				break
			}
		}
	}
}
