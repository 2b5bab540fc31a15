package blas

import (
	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// Option changes what a product computes. With all of them, in whatever order, it is
//
//	c = activation(alpha·a·b + beta·c + bias)
//
// in one kernel. Of two options of one kind, the later counts. The zero Option does nothing.
type Option struct {
	kind   optionKind
	number calls.Number // of the bias
	factor float64
	bias   core.Span
}

type optionKind uint8

const (
	scaleOption optionKind = iota + 1
	accumulateOption
	biasOption
	reluOption
	geluOption
	tf32Option
)

// Scale multiplies a·b by alpha, which is otherwise 1. A product of int8 cannot be scaled.
func Scale(alpha float64) Option { return Option{kind: scaleOption, factor: alpha} }

// Accumulate adds beta times what c held before. Without it, or with a beta of 0, c is only
// written, and need not have been initialised. For a product of int8, beta is 0 or 1.
func Accumulate(beta float64) Option { return Option{kind: accumulateOption, factor: beta} }

// Bias adds bias to each row of the result, or to the vector that [MulVec] computes. It has
// the result's type, and an element for each of its columns.
//
// A bias or an activation needs a floating-point result. A bias also needs the elements of
// each of the result's rows to be adjacent, which they are not in a transpose.
func Bias[T Output](bias alloc.Buffer[T]) Option {
	return Option{kind: biasOption, number: numberOf[T](), bias: core.SpanOf(bias)}
}

// ReLU is the activation that replaces each negative element of the result with 0.
func ReLU() Option { return Option{kind: reluOption} }

// GELU is the activation x/2·(1 + tanh(√(2/π)·(x + 0.044715·x³))), which is PyTorch's gelu
// with approximate="tanh".
func GELU() Option { return Option{kind: geluOption} }

// TF32 lets a product of float32 round its inputs to a mantissa of 10 bits, so that it can
// use the tensor cores. That is several times faster, and good to about three decimal
// digits. It does nothing to other types.
func TF32() Option { return Option{kind: tf32Option} }

func (p *product) apply(options []Option) {
	p.alpha = 1
	for i := range options {
		switch o := &options[i]; o.kind {
		case scaleOption:
			p.alpha = o.factor
		case accumulateOption:
			p.beta = o.factor
		case biasOption:
			p.hasBias, p.bias = true, dense(o.bias, o.number, 1, 1, o.bias.Size()/o.number.Size())
		case reluOption:
			p.activation = calls.ReLU
		case geluOption:
			p.activation = calls.GELU
		case tf32Option:
			p.tf32 = p.a.number == calls.Float32
		}
	}
}
