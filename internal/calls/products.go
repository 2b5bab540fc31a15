package calls

import "github.com/purecuda/purecuda/driver/cu"

// Multiplier multiplies matrices in one context. It is apart from [Table] because
// cuBLAS is optional. Package libcublas implements it, and so does package sim.
type Multiplier interface {
	// Plan chooses how to compute products of one shape. If there is no way, the
	// error matches [errors.ErrUnsupported].
	Plan(p Product) (Plan, error)
	// Close is called once no plan will run again.
	Close() error
}

// A Plan computes products of one shape. It is safe from any goroutine, and the
// garbage collector frees it.
type Plan interface {
	// Workspace is how many bytes of GPU memory a run needs for itself.
	Workspace() int
	// Run queues one product.
	Run(o Operands, s cu.Stream) error
}

// Product describes C = Activation(alpha·A·B + beta·C + bias), for each of Batch
// sets of matrices. A has M rows of K elements, B has K of N, and C has M of N. No
// number is 0, and C overlaps nothing else.
type Product struct {
	M, N, K, Batch int
	A, B, C        Layout // C is not transposed
	In, Out        Number // the elements of A and B, and of C and the bias
	Activation     Activation
	Bias           bool // a row of N elements is added to each row
	TF32           bool // float32 inputs may be rounded to a mantissa of 10 bits
}

// Layout says how a batch of row-major matrices lies in memory.
type Layout struct {
	Stride, BatchStride int // in elements, between stored rows and between matrices

	// Align is a power of two that divides the address of each matrix. That of C
	// divides the address of the bias too.
	Align int32

	Transposed bool // what is stored is the operand's transpose
}

// Operands are the values of one run of a [Plan].
type Operands struct {
	A, B, C, Bias, Workspace cu.DevicePtr
	Alpha, Beta              float64 // C is not read if Beta is 0
}

// Activation is a function that is applied to each element of a product.
type Activation uint8

// The activations.
const (
	Identity Activation = iota
	ReLU
	GELU // in its approximation by tanh
)
