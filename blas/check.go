package blas

import (
	"fmt"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// operands returns the result, and then the inputs. The last is nil without a bias.
func (p *product) operands() [4]*view {
	operands := [4]*view{&p.c, &p.a, &p.b}
	if p.hasBias {
		operands[3] = &p.bias
	}
	return operands
}

// name returns what the user calls one of the operands.
func (p *product) name(operand int) string {
	if p.ofVector {
		return [...]string{"y", "x", "a", "the bias"}[operand]
	}
	return [...]string{"c", "a", "b", "the bias"}[operand]
}

// check returns an error unless d can compute the product.
func (p *product) check(d *core.Device) error {
	operands := p.operands()
	for i, o := range operands {
		if o == nil {
			continue
		}
		err := o.checkMade()
		if err == nil {
			err = o.memory.CheckAccess(d)
		}
		// Queueing finds a closed buffer too, without taking its lock, but these do not get there.
		if err == nil && (p.c.empty() || o.empty()) {
			err = o.memory.Check()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.name(i), err)
		}
	}
	if err := p.checkShapes(); err != nil {
		return err
	}
	if err := p.checkTypes(); err != nil || p.c.empty() {
		return err
	}
	if p.c.overlapsItself() {
		return cudaerr.Invalid("the matrices of c, %d elements apart, overlap or interleave", p.c.batchStride)
	}
	for i, o := range operands {
		if i > 0 && o != nil && !o.empty() && mayOverlap(&p.c, o) {
			return cudaerr.Invalid("%s overlaps %s, or their elements interleave", p.name(0), p.name(i))
		}
	}
	if p.c.untranspose(); p.c.transposed && p.hasBias { // cuBLAS adds a bias only along the contiguous side
		if p.ofVector {
			return cudaerr.Unsupported("a bias needs the elements of y to be adjacent")
		}
		return cudaerr.Unsupported("a bias needs the elements of each row of c to be adjacent")
	}
	return nil
}

func (p *product) checkShapes() error {
	m, k := p.a.dims()
	inner, n := p.b.dims()
	rows, cols := p.c.dims()
	switch {
	case p.ofVector && (inner != k || cols != n):
		return cudaerr.Invalid("a is %d×%d, so x needs %d elements and y %d, but they have %d and %d", n, inner, inner, n, k, cols)
	case inner != k:
		return cudaerr.Invalid("a is %d×%d and b is %d×%d, but a needs as many columns as b has rows", m, k, inner, n)
	case rows != m || cols != n:
		return cudaerr.Invalid("the product of %d×%d and %d×%d is %d×%d, but c is %d×%d", m, k, inner, n, m, n, rows, cols)
	case p.a.count != p.c.count || p.b.count != p.c.count:
		return cudaerr.Invalid("c has %d matrices, a %d and b %d; Matrix.Batch with a stride of 0 repeats one", p.c.count, p.a.count, p.b.count)
	case p.hasBias && p.bias.cols != n:
		return cudaerr.Invalid("the bias has %d elements, and the result needs %d", p.bias.cols, n)
	}
	return nil
}

func (p *product) checkTypes() error {
	in, out := p.a.number, p.c.number
	widens := in.Size() == 2 && out == calls.Float32 || in == calls.Int8 && out == calls.Int32
	switch {
	case in != out && !widens:
		return cudaerr.Invalid("a product of %v cannot be stored as %v", in, out)
	case p.hasBias && p.bias.number != out:
		return cudaerr.Invalid("the bias is of %v, and the result of %v", p.bias.number, out)
	case in == calls.Int8 && (p.hasBias || p.activation != calls.Identity):
		return cudaerr.Unsupported("a product of int8 takes no bias or activation")
	case in == calls.Int8 && (p.alpha != 1 || p.beta != 0 && p.beta != 1):
		return cudaerr.Unsupported("a product of int8 cannot be scaled, and accumulates only with a factor of 1")
	}
	return nil
}
