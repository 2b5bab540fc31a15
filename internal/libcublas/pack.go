package libcublas

import (
	"cmp"
	"math"
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/blas/cublas"
	"github.com/purecuda/purecuda/blas/cublaslt"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// cuBLASLt multiplies int8 for every shape only if both operands have the inner dimension
// contiguous, in rows that begin and end at multiples of 4 bytes. A packedPlan first copies an
// operand that lies otherwise into the workspace, in that form.
type packedPlan struct {
	*plan
	padded    bool     // the rows of the copies were lengthened, with zeros
	a, b      *packing // nil if the operand can stay where it is
	workspace int      // the bytes of the copies, which come before what the plan needs
}

// A packing is the copy of one operand.
type packing struct {
	desc     cublaslt.MatrixTransformDesc
	from, to cublaslt.MatrixLayout
	offset   int // in the workspace
}

const workspaceAlign = 256

func (m *multiplier) planInt8(product calls.Product) (calls.Plan, error) {
	p := &packedPlan{padded: product.K%4 != 0}
	var errA, errB, err error
	p.a, errA = p.pack(&product.A, product.Batch, product.M, product.K, false)
	p.b, errB = p.pack(&product.B, product.Batch, product.N, product.K, true)
	if err = cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	product.K = roundUp(product.K, 4)
	if p.plan, err = m.planDirect(product); err != nil {
		return nil, err
	}
	return p, nil
}

// pack prepares a copy of an operand with the given outer and inner sides, unless its layout is
// the wanted one already, and changes the layout to that of the copy.
func (p *packedPlan) pack(l *calls.Layout, batch, outer, inner int, wantTransposed bool) (*packing, error) {
	if l.Transposed == wantTransposed && l.Align >= 4 && l.Stride%4 == 0 && !p.padded {
		return nil, nil
	}
	if l.BatchStride == 0 {
		batch = 1
	}
	// Rows that begin at multiples of 16 bytes let the tensor cores run at full speed.
	packed := calls.Layout{Stride: roundUp(inner, 16), Align: workspaceAlign, Transposed: wantTransposed}
	size := roundUp(outer*packed.Stride, workspaceAlign)
	if packed.Stride < inner || size/outer < packed.Stride || batch > maxPacked/size {
		return nil, cudaerr.Unsupported("a copy of %d matrices of %d×%d would be too large", batch, outer, inner)
	}
	if batch > 1 {
		packed.BatchStride = size
	}

	k := &packing{offset: p.workspace}
	if err := check(cublaslt.MatrixTransformDescCreate(&k.desc, cublas.R32F)); err != nil {
		return nil, err
	}
	runtime.AddCleanup(k, func(d cublaslt.MatrixTransformDesc) { _ = cublaslt.MatrixTransformDescDestroy(d) }, k.desc)
	// The rows and columns here are those of A, or of the transpose of B.
	from, to := *l, packed
	from.Transposed, to.Transposed = l.Transposed != wantTransposed, false
	err := cmp.Or(
		set(cublaslt.MatrixTransformDescSetAttribute, k.desc, cublaslt.MatrixTransformDescTransa, operation(from)),
		describe(k, &k.from, calls.Int8, batch, outer, inner, from),
		describe(k, &k.to, calls.Int8, batch, outer, inner, to),
	)
	*l = packed
	p.workspace += batch * size
	return k, err
}

// maxPacked keeps the sum of two copies and a workspace from overflowing.
const maxPacked = math.MaxInt / 4

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (p *packedPlan) Workspace() int { return p.workspace + p.plan.Workspace() }

func (p *packedPlan) Run(o calls.Operands, s cu.Stream) error {
	if p.padded {
		if err := p.driver.MemsetAsync(p.context, o.Workspace, 0, 1, p.workspace, s); err != nil {
			return err
		}
	}
	if err := cmp.Or(p.copy(p.a, &o.A, o.Workspace, s), p.copy(p.b, &o.B, o.Workspace, s)); err != nil {
		return err
	}
	o.Workspace += cu.DevicePtr(p.workspace)
	return p.plan.Run(o, s)
}

// The factors that make a transform a copy.
var one, zero float32 = 1, 0

// copy queues an operand's copy, if it has one, and changes its address to that of the copy.
func (p *packedPlan) copy(k *packing, operand *cu.DevicePtr, workspace cu.DevicePtr, s cu.Stream) error {
	if k == nil {
		return nil
	}
	defer runtime.KeepAlive(k)
	from := *operand
	*operand = workspace + cu.DevicePtr(k.offset)
	return check(cublasLtMatrixTransform(p.context, p.handle, k.desc, unsafe.Pointer(&one), from, k.from,
		unsafe.Pointer(&zero), 0, 0, *operand, k.to, s))
}
