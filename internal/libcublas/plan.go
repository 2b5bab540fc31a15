package libcublas

import (
	"cmp"
	"runtime"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/blas/cublas"
	"github.com/purecuda/purecuda/blas/cublaslt"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// maxWorkspace is what NVIDIA recommends for its recent GPUs. A plan asks only for
// as much as its algorithm needs, which is often nothing.
const maxWorkspace = 32 << 20

var dataTypes = [...]cublas.DataType{
	calls.Float64: cublas.R64F, calls.Float32: cublas.R32F, calls.Float16: cublas.R16F,
	calls.BFloat16: cublas.R16BF, calls.Int8: cublas.R8I, calls.Int32: cublas.R32I,
}

// A plan is the descriptors of a product, and the algorithm that cuBLASLt chose.
//
// cuBLAS is column-major, so it sees each row-major matrix as its transpose. It is
// therefore asked for Cᵀ = Bᵀ·Aᵀ, with B as its first operand.
type plan struct {
	*multiplier
	product calls.Product
	a, b, c cublaslt.MatrixLayout
	choice  cublaslt.MatmulHeuristicResult

	mu   sync.Mutex
	idle []*call
}

// A call is what one run changes, and so cannot share with another that is being
// queued at the same time. It is on the heap, where C may read it.
type call struct {
	desc        cublaslt.MatmulDesc
	bias        cu.DevicePtr // as set in desc
	alpha, beta uint64       // each holds a float64, a float32 or an int32
}

func (m *multiplier) Plan(product calls.Product) (calls.Plan, error) {
	if product.In == calls.Int8 {
		return m.planInt8(product)
	}
	p, err := m.planDirect(product)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (m *multiplier) planDirect(product calls.Product) (*plan, error) {
	p := &plan{multiplier: m, product: product}
	err := cmp.Or(
		describe(p, &p.a, product.In, product.Batch, product.M, product.K, product.A),
		describe(p, &p.b, product.In, product.Batch, product.K, product.N, product.B),
		describe(p, &p.c, product.Out, product.Batch, product.M, product.N, product.C),
	)
	if err != nil {
		return nil, err
	}
	first, err := p.newCall()
	if err != nil {
		return nil, err
	}
	p.idle = append(p.idle, first)
	if product.Bias {
		// The choice depends on how the bias is aligned. Nothing is read at this address.
		if err := first.setBias(cu.DevicePtr(1<<20 + product.C.Align)); err != nil {
			return nil, err
		}
	}
	if err := p.choose(first.desc); err != nil {
		return nil, err
	}
	return p, nil
}

// describe makes the layout of an operand with the given rows and columns. It lasts as long as owner.
func describe[T any](owner *T, layout *cublaslt.MatrixLayout, number calls.Number, batch, rows, cols int, l calls.Layout) error {
	if l.Transposed {
		rows, cols = cols, rows
	}
	if err := check(cublaslt.MatrixLayoutCreate(layout, dataTypes[number], uint64(cols), uint64(rows), int64(l.Stride))); err != nil {
		return err
	}
	runtime.AddCleanup(owner, func(l cublaslt.MatrixLayout) { _ = cublaslt.MatrixLayoutDestroy(l) }, *layout)
	if batch == 1 {
		return nil
	}
	return cmp.Or(
		set(cublaslt.MatrixLayoutSetAttribute, *layout, cublaslt.MatrixLayoutBatchCount, int32(batch)),
		set(cublaslt.MatrixLayoutSetAttribute, *layout, cublaslt.MatrixLayoutStridedBatchOffset, int64(l.BatchStride)),
	)
}

func operation(l calls.Layout) cublas.Operation {
	if l.Transposed {
		return cublas.OpT
	}
	return cublas.OpN
}

// set sets an attribute of a descriptor. V must be the attribute's C type.
func set[D, A, V any](setter func(D, A, unsafe.Pointer, uint64) cublas.Result, desc D, attribute A, value V) error {
	return check(setter(desc, attribute, unsafe.Pointer(&value), uint64(unsafe.Sizeof(value))))
}

// arithmetic returns the types in which products are summed and then scaled.
func arithmetic(p *calls.Product) (cublas.ComputeType, cublas.DataType) {
	switch {
	case p.In == calls.Float64:
		return cublas.Compute64F, cublas.R64F
	case p.In == calls.Int8:
		return cublas.Compute32I, cublas.R32I
	case p.TF32:
		return cublas.Compute32FFastTf32, cublas.R32F
	}
	return cublas.Compute32F, cublas.R32F
}

func (p *plan) newCall() (*call, error) {
	c := new(call)
	compute, scale := arithmetic(&p.product)
	if err := check(cublaslt.MatmulDescCreate(&c.desc, compute, scale)); err != nil {
		return nil, err
	}
	runtime.AddCleanup(c, func(d cublaslt.MatmulDesc) { _ = cublaslt.MatmulDescDestroy(d) }, c.desc)

	epilogue := [...]uint32{calls.ReLU: cublaslt.EpilogueRelu, calls.GELU: cublaslt.EpilogueGelu}[p.product.Activation]
	if p.product.Bias {
		epilogue |= cublaslt.EpilogueBias
	}
	return c, cmp.Or(
		set(cublaslt.MatmulDescSetAttribute, c.desc, cublaslt.MatmulDescTransa, operation(p.product.B)),
		set(cublaslt.MatmulDescSetAttribute, c.desc, cublaslt.MatmulDescTransb, operation(p.product.A)),
		set(cublaslt.MatmulDescSetAttribute, c.desc, cublaslt.MatmulDescEpilogue, cmp.Or(epilogue, cublaslt.EpilogueDefault)),
	)
}

func (c *call) setBias(bias cu.DevicePtr) error {
	if c.bias == bias {
		return nil
	}
	c.bias = bias
	err := check(cublaslt.MatmulDescSetAttribute(c.desc, cublaslt.MatmulDescBiasPointer, unsafe.Pointer(&c.bias), 8))
	if err != nil {
		c.bias = 0
	}
	return err
}

// choose asks cuBLASLt for the algorithm that it expects to be fastest.
func (p *plan) choose(desc cublaslt.MatmulDesc) error {
	var pref cublaslt.MatmulPreference
	if err := check(cublaslt.MatmulPreferenceCreate(&pref)); err != nil {
		return err
	}
	defer func() { _ = cublaslt.MatmulPreferenceDestroy(pref) }() // it fails only for an invalid handle

	reductions := uint32(cublaslt.ReductionSchemeMask)
	if p.product.Out.Size() == 2 {
		reductions = cublaslt.ReductionSchemeComputeType // the others would round partial sums to 16 bits
	}
	setter := cublaslt.MatmulPreferenceSetAttribute
	err := cmp.Or(
		set(setter, pref, cublaslt.MatmulPrefMaxWorkspaceBytes, uint64(maxWorkspace)),
		set(setter, pref, cublaslt.MatmulPrefReductionSchemeMask, reductions),
		set(setter, pref, cublaslt.MatmulPrefMinAlignmentABytes, p.product.B.Align),
		set(setter, pref, cublaslt.MatmulPrefMinAlignmentBBytes, p.product.A.Align),
		set(setter, pref, cublaslt.MatmulPrefMinAlignmentCBytes, p.product.C.Align),
		set(setter, pref, cublaslt.MatmulPrefMinAlignmentDBytes, p.product.C.Align),
	)
	if err != nil {
		return err
	}
	var found int32
	status := cublasLtMatmulAlgoGetHeuristic(p.context, p.handle, desc, p.b, p.a, p.c, p.c, pref, 1, &p.choice, &found)
	if status == cublas.StatusSuccess && found == 0 {
		status = cublas.StatusNotSupported
	}
	return check(status)
}

func (p *plan) Workspace() int { return int(p.choice.WorkspaceSize) }

func (p *plan) Run(o calls.Operands, s cu.Stream) error {
	c, err := p.takeCall()
	if err != nil {
		return err
	}
	defer p.returnCall(c) // which also keeps the descriptors alive until the call has returned

	if err := c.setBias(o.Bias); err != nil {
		return err
	}
	alpha, beta := unsafe.Pointer(&c.alpha), unsafe.Pointer(&c.beta)
	switch _, scale := arithmetic(&p.product); scale {
	case cublas.R64F:
		*(*float64)(alpha), *(*float64)(beta) = o.Alpha, o.Beta
	case cublas.R32I:
		*(*int32)(alpha), *(*int32)(beta) = int32(o.Alpha), int32(o.Beta)
	default:
		*(*float32)(alpha), *(*float32)(beta) = float32(o.Alpha), float32(o.Beta)
	}
	return check(cublasLtMatmul(p.context, p.handle, c.desc, alpha, o.B, p.b, o.A, p.a, beta, o.C, p.c, o.C, p.c,
		&p.choice.Algo, o.Workspace, p.choice.WorkspaceSize, s))
}

func (p *plan) takeCall() (*call, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		c := p.idle[last]
		p.idle = p.idle[:last]
		p.mu.Unlock()
		return c, nil
	}
	p.mu.Unlock()
	return p.newCall()
}

func (p *plan) returnCall(c *call) {
	p.mu.Lock()
	p.idle = append(p.idle, c)
	p.mu.Unlock()
}
