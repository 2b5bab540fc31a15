package async

import (
	"errors"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// The driver finds ordinary memory by its address, whichever context is current.
// That fails for memory from a pool or from virtual memory management, which
// belongs to no context (NVIDIA's bug 3446335). Such memory is copied with its own
// GPU's context current, and to or from another GPU's memory by a peer copy.

// copyContexts is the contexts that the driver must be given for a copy. The zero
// value leaves the stream's context current. If the two are equal, that one is made
// current. If they differ, it is a peer copy.
type copyContexts struct{ dst, src cu.Context }

func (c copyContexts) isPeer() bool { return c.dst != c.src }

// hostCopyContexts returns the contexts for a copy on d between span and the host.
func hostCopyContexts(d *core.Device, span core.Span) copyContexts {
	if d.SameGPU(span.Object().Device()) || !span.Virtual() {
		return copyContexts{}
	}
	return copyContexts{homeContext(span), homeContext(span)}
}

// hostCopyContext returns the context to make current for a copy on s between span
// and the host.
func hostCopyContext(s *core.Stream, span core.Span) cu.Context {
	if c := hostCopyContexts(s.Device(), span); c.dst != 0 {
		return c.dst
	}
	_, c := s.Device().Calls()
	return c
}

// contextsOf returns the contexts for a copy on d between two spans.
func contextsOf(d *core.Device, dst, src core.Span) copyContexts {
	dstHome, srcHome := dst.Object().Device(), src.Object().Device()
	if d.SameGPU(dstHome) && d.SameGPU(srcHome) {
		return copyContexts{}
	}
	switch dstVirtual, srcVirtual := dst.Virtual(), src.Virtual(); {
	case !dstVirtual && !srcVirtual:
		return copyContexts{}
	case !dstVirtual && dst.Host() != nil:
		return hostCopyContexts(d, src)
	case !srcVirtual && src.Host() != nil:
		return hostCopyContexts(d, dst)
	}
	return copyContexts{homeContext(dst), homeContext(src)}
}

func homeContext(span core.Span) cu.Context {
	_, c := span.Object().Device().Calls()
	return c
}

// planCopy returns how to copy between two spans on s.
func planCopy(op string, s *core.Stream, dst, src core.Span) (copyPlan, error) {
	d := s.Device()
	plan := copyPlan{routeOf(d, dst, src), contextsOf(d, dst, src)}
	if !plan.contexts.isPeer() {
		return plan, nil
	}
	// A peer copy cannot be captured, and trying would invalidate the capture.
	err := s.CheckNotCapturing(op)
	switch {
	case !errors.Is(err, cudaerr.ErrCapturing):
		return plan, err
	case dst.CheckAccess(d) == nil && src.CheckAccess(d) == nil:
		return copyPlan{via: routeKernel}, nil
	}
	return plan, cudaerr.Explain(cudaerr.ErrCapturing,
		"a graph can copy pool or virtual memory between GPUs only if kernels on GPU %d can reach both buffers", d.Ordinal())
}
