package sim

import (
	"encoding/binary"
	"math"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/float16"
)

// The names under which [Sim.Fail] and [Sim.Calls] know the two steps of a product.
const (
	planCall    = "cublasLtMatmulAlgoGetHeuristic"
	productCall = "cublasLtMatmul"
)

// Multiplier returns the simulated form of cuBLAS, for a context.
func (s *Sim) Multiplier(c cu.Context) calls.Multiplier { return multiplier{s, c} }

type multiplier struct {
	sim     *Sim
	context cu.Context
}

func (multiplier) Close() error { return nil }

func (m multiplier) Plan(p calls.Product) (calls.Plan, error) {
	_, err := m.sim.enter(planCall, m.context)
	defer m.sim.leave()
	if err != nil {
		return nil, err
	}
	return &productPlan{m, p}, nil
}

type productPlan struct {
	multiplier
	calls.Product
}

// Workspace grows with the length of a sum, as it does when the real library splits one among blocks.
func (p *productPlan) Workspace() int {
	return min(p.K/256, 64) * (16 << 10)
}

// A matrices is one operand of a queued product: a batch of row-major matrices.
type matrices struct {
	span
	calls.Layout
	number     calls.Number
	rows, cols int
}

func (p *productPlan) Run(o calls.Operands, h cu.Stream) error {
	s := p.sim
	st, err := s.enterStream(productCall, p.context, h)
	defer s.leave()
	if err != nil {
		return err
	}
	a := &matrices{Layout: p.A, number: p.In, rows: p.M, cols: p.K}
	b := &matrices{Layout: p.B, number: p.In, rows: p.K, cols: p.N}
	c := &matrices{Layout: p.C, number: p.Out, rows: p.M, cols: p.N}
	bias := &matrices{Layout: calls.Layout{Align: p.C.Align}, number: p.Out, rows: flag(p.Bias), cols: p.N}
	workspace := &matrices{Layout: calls.Layout{Align: 256}, number: calls.Int8, rows: 1, cols: p.Workspace()}

	var spans []span
	addresses := []cu.DevicePtr{o.A, o.B, o.C, o.Bias, o.Workspace}
	for i, m := range []*matrices{a, b, c, bias, workspace} {
		if m.rows == 0 || m.cols == 0 {
			continue
		}
		if err := s.locateMatrices(st.ctx, m, addresses[i], p.Batch); err != nil {
			return err
		}
		spans = append(spans, m.span)
	}
	if workspace.region != nil {
		// A split sum takes two kernels, as it does on a GPU, which matters to an update of a graph.
		err := s.submit(st, &work{what: productCall, regions: s.regionsOf(workspace.span), run: func(*op) error {
			binary.NativeEndian.PutUint64(workspace.bytes(), uint64(o.C))
			return nil
		}})
		if err != nil {
			return err
		}
	}
	return s.submit(st, &work{what: productCall, regions: s.regionsOf(spans...), run: func(*op) error {
		if workspace.region != nil && binary.NativeEndian.Uint64(workspace.bytes()) != uint64(o.C) {
			return explain(cu.ErrorLaunchFailed, "other work wrote to the workspace of a product while it ran")
		}
		for i := range p.Batch {
			p.multiply(i, o.Alpha, o.Beta, a, b, c, bias)
		}
		return nil
	}})
}

// locateMatrices finds an operand's memory, and checks what cuBLAS was promised about it.
func (s *Sim) locateMatrices(x *context, m *matrices, addr cu.DevicePtr, batch int) (err error) {
	size := m.offset(batch-1, m.rows-1, m.cols-1) + m.number.Size()
	if m.span, err = s.span(x, uint64(addr), uint64(size)); err != nil {
		return err
	}
	switch {
	case !m.reachable(x):
		return s.violate(cu.ErrorIllegalAddress, "a product uses %v, which this device's kernels cannot reach", m.region)
	case (uint64(addr)|uint64(m.offset(min(batch-1, 1), 0, 0)))%uint64(m.Align) != 0:
		return s.violate(cu.ErrorMisalignedAddress, "a matrix at %#x is not aligned to %d bytes, as its plan assumes", addr, m.Align)
	}
	return nil
}

// offset returns the place, in bytes, of an element of one matrix of the batch.
func (m *matrices) offset(index, row, col int) int {
	if m.Transposed {
		row, col = col, row
	}
	return (index*m.BatchStride + row*m.Stride + col) * m.number.Size()
}

// multiply computes one product of the batch. It sums in float64, which holds any sum
// of int8 products exactly, and rounds once at the end.
func (p *productPlan) multiply(index int, alpha, beta float64, a, b, c, bias *matrices) {
	left, right, biases := a.values(index, p.TF32), b.values(index, p.TF32), bias.values(0, false)
	out, sums := c.bytes(), make([]float64, p.N)
	for i := range p.M {
		clear(sums)
		for k, x := range left[i*p.K : (i+1)*p.K] {
			for j, y := range right[k*p.N : (k+1)*p.N] {
				sums[j] += x * y
			}
		}
		for j, sum := range sums {
			element := out[c.offset(index, i, j):]
			sum *= alpha
			if beta != 0 {
				sum += beta * loadNumber(c.number, element)
			}
			if p.Bias {
				sum += biases[j]
			}
			storeNumber(c.number, element, activate(p.Activation, sum))
		}
	}
}

// values returns one matrix of the batch, row by row.
func (m *matrices) values(index int, tf32 bool) []float64 {
	if m.rows == 0 {
		return nil
	}
	memory, values := m.bytes(), make([]float64, 0, m.rows*m.cols)
	for i := range m.rows {
		for j := range m.cols {
			x := loadNumber(m.number, memory[m.offset(index, i, j):])
			if tf32 && !math.IsNaN(x) {
				const dropped = 13 // of float32's 23 bits of mantissa
				x = float64(math.Float32frombits((math.Float32bits(float32(x)) + 1<<(dropped-1)) >> dropped << dropped))
			}
			values = append(values, x)
		}
	}
	return values
}

func activate(f calls.Activation, x float64) float64 {
	switch f {
	case calls.ReLU:
		return max(x, 0)
	case calls.GELU:
		return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
	}
	return x
}

func loadNumber(n calls.Number, from []byte) float64 {
	order := binary.NativeEndian
	switch n {
	case calls.Float64:
		return math.Float64frombits(order.Uint64(from))
	case calls.Float32:
		return float64(math.Float32frombits(order.Uint32(from)))
	case calls.Float16:
		return float64(float16.ToFloat32(order.Uint16(from)))
	case calls.BFloat16:
		return float64(float16.BFloatToFloat32(order.Uint16(from)))
	case calls.Int8:
		return float64(int8(from[0]))
	}
	return float64(int32(order.Uint32(from)))
}

func storeNumber(n calls.Number, to []byte, x float64) {
	order := binary.NativeEndian
	switch n {
	case calls.Float64:
		order.PutUint64(to, math.Float64bits(x))
	case calls.Float32:
		order.PutUint32(to, math.Float32bits(float32(x)))
	case calls.Float16:
		order.PutUint16(to, float16.FromFloat32(float32(x)))
	case calls.BFloat16:
		order.PutUint16(to, float16.BFloatFromFloat32(float32(x)))
	default:
		order.PutUint32(to, uint32(int64(x)))
	}
}
