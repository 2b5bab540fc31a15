// Package intrinsic declares the few functions that the kernel compiler lowers
// itself. Package kernel is ordinary Go on top of them.
//
// None of them runs natively. Callers guard each use with [GPU], and do the same
// thing in plain Go in the other branch. Strings and numbers that are described
// as constant must be so once calls have been inlined and branches folded.
//
//nolint:revive // the parameters are for the compiler, and their names for the reader
package intrinsic

const native = "intrinsic: called outside a kernel that cudagen compiled"

// An Axis is 0, 1 or 2 for X, Y or Z. It must be constant.
type Axis = int

// ThreadIdx returns %tid along an axis.
func ThreadIdx(axis Axis) int { panic(native) }

// BlockIdx returns %ctaid along an axis.
func BlockIdx(axis Axis) int { panic(native) }

// BlockDim returns %ntid along an axis.
func BlockDim(axis Axis) int { panic(native) }

// GridDim returns %nctaid along an axis.
func GridDim(axis Axis) int { panic(native) }

// None is the result of instructions that have none.
type None struct{}

// Pure is inline PTX whose result depends only on its operands, so that it may
// be moved, shared or dropped. The text is constant.
//
// The result and then the arguments are flattened into scalars, which the text
// names $0, $1 and so on. A bool is a predicate, and any other scalar a register
// of its own size and kind: 16, 32 or 64 bits. Results never share a register
// with arguments. #1 is operand 1 as a literal, and must be constant. For a
// pointer, $1 is the address within its state space, and ?1 is that space:
// ".global", ".shared", or nothing for a generic address.
func Pure[R any](text string, args ...any) R { panic(native) }

// Volatile is [Pure] for instructions with effects. They keep their order among
// each other and among loads and stores, and may read or write any shared or
// global memory. A thread that has failed a check never executes one.
func Volatile[R any](text string, args ...any) R { panic(native) }

// Shared returns a T in shared memory, not initialised. Each chain of calls that
// leads to it has a variable of its own, however often the chain is run. It is
// aligned to 128 bytes if it has that many, else to 16 or to what T needs. In a
// kernel that requires capability 90, where it may be a swizzled box, it is aligned
// to the largest of 256, 512 and 1024 that divides its size.
func Shared[T any]() *T { panic(native) }

// DynamicShared returns as many Ts as fit in the launch's dynamic shared memory,
// which is aligned to 128 bytes.
func DynamicShared[T any]() []T { panic(native) }

// SharedAddress returns p's address within shared memory. It is a compile error
// if p is known to point elsewhere, and a panic if that is found out later.
func SharedAddress[T any](p *T) uint32 { panic(native) }

// GlobalAddress is [SharedAddress] for global memory.
func GlobalAddress[T any](p *T) uint64 { panic(native) }

// Aligned reports whether p is a multiple of n bytes, a constant power of two.
func Aligned[T any](p *T, n int) bool { panic(native) }

// Load returns *p, in the widest accesses that the constant alignment allows;
// 0 means T's own. If p points into global memory, each carries the constant
// qualifiers, such as ".nc".
func Load[T any](p *T, align int, qualifiers string) T { panic(native) }

// Store is the inverse of [Load].
func Store[T any](p *T, v T, align int, qualifiers string) { panic(native) }

// Bits returns the bits of a number as another number of the same size.
func Bits[To, From any](v From) To { panic(native) }

// Require says that the kernel needs at least this compute capability, a
// constant such as 80 or 90.
func Require(capability int) { panic(native) }

// ExitIfPanicked ends the thread if any thread of the launch has panicked. A loop
// that waits for another thread calls it, so that it cannot wait for ever.
func ExitIfPanicked() { panic(native) }
