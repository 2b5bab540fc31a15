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

// Number is a type of matrix element.
type Number uint8

// The types of element.
const (
	Float64 Number = iota
	Float32
	Float16
	BFloat16
	Int8
	Int32
)

// Size returns the bytes of one element.
func (n Number) Size() int { return [...]int{8, 4, 2, 2, 1, 4}[n] }

func (n Number) String() string {
	return [...]string{"float64", "float32", "Float16", "BFloat16", "int8", "int32"}[n]
}

// Activation is a function that is applied to each element of a product.
type Activation uint8

// The activations.
const (
	Identity Activation = iota
	ReLU
	GELU // in its approximation by tanh
)
