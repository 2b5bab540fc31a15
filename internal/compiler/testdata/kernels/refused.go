package kernels

// Each function whose name begins with "refuse" is a kernel that must be refused.
// The error must name a line whose comment, after "want", is part of the message.

import (
	_ "embed"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/purecuda/purecuda/kernel"
)

func refuseMap(_ kernel.Thread, x []int) {
	seen := map[int]bool{} // want cannot use a map
	seen[x[0]] = true
}

func refuseChannel(_ kernel.Thread, x []int) {
	c := make(chan int, 1) // want cannot use a channel
	c <- x[0]
}

func refuseGoroutine(t kernel.Thread) {
	go t.Sync() // want cannot start a goroutine
}

func refuseDefer(t kernel.Thread) {
	defer t.Sync() // want cannot use defer
}

func refuseDeferInLoop(t kernel.Thread) {
	for range t.Range(3) {
		defer t.Sync() // want cannot use defer
	}
}

func refuseRecover(_ kernel.Thread) {
	_ = recover() // want cannot use recover
}

func refuseAppend(_ kernel.Thread, x []int) {
	x[0] = len(append(x, 1)) // want append needs the heap
}

func refuseMake(_ kernel.Thread, x []int) {
	x[0] = make([]int, x[1])[0] // want needs the heap
}

func refuseJoin(_ kernel.Thread, x []int) {
	x[0] = len("abc"[x[1]:] + "d") // want joining strings needs the heap
}

func refuseStringOfBytes(_ kernel.Thread, x []byte) {
	x[0] = string(x)[1] // want needs the heap
}

func refuseRunes(_ kernel.Thread, x []rune) {
	for i, r := range "é" { // want runes of a string
		x[i] = r
	}
}

func refuseComplex(_ kernel.Thread, x []float32) {
	x[0] = real(complex(x[0], x[1]) * 2) // want complex numbers
}

func refuseUintptr(_ kernel.Thread, x []uintptr) {
	x[0] = uintptr(unsafe.Pointer(&x[1])) // want pointers and uintptr
}

func even(n int) bool { return n == 0 || odd(n-1) }

func odd(n int) bool {
	return n != 0 && even(n-1) // want even calls itself
}

func refuseRecursion(_ kernel.Thread, x []bool) { x[0] = even(len(x)) }

func refuseRecursiveClosure(_ kernel.Thread, x []int) {
	var down func(int) int
	down = func(n int) int {
		if n < 2 {
			return n
		}
		return down(n-1) + down(n-2)
	}
	x[0] = down(x[1]) // want dynamic call
}

func apply(f func(int), n int) { f(n) } // want cannot use recursion

func branching(n int) {
	apply(branching, n-1) // want cannot use recursion
	apply(branching, n-2)
}

func refuseRecursionThroughValue(_ kernel.Thread, n int) { branching(n) }

func refuseChosenFunction(_ kernel.Thread, x []float64) {
	f := math.Sin
	if x[0] < 0 {
		f = math.Cos
	}
	x[1] = f(x[1]) // want dynamic call
}

type (
	sized interface{ size() int }
	small struct{}
	big   struct{}
)

func (small) size() int { return 1 }
func (big) size() int   { return 2 }

func refuseChosenMethod(_ kernel.Thread, x []int) {
	var s sized = small{}
	if x[0] > 0 {
		s = big{}
	}
	x[1] = s.size() // want whose method size this calls
}

func refuseStoredFunction(_ kernel.Thread, x []func()) {
	x[0] = func() {} // want cannot keep a function
}

func refuseLinkedList(_ kernel.Thread, x []int) {
	type node struct {
		value int
		next  *node
	}
	var list *node
	for _, v := range x {
		list = &node{v, list} // want may outlive the iteration
	}
	x[0] = list.next.value
}

func refuseKeptVariable(_ kernel.Thread, x []int) {
	best := new(int)
	for _, v := range x { // want the variable v may outlive the iteration
		if v > *best {
			best = &v
		}
	}
	x[0] = *best
}

func refuseEscapingLocal(_ kernel.Thread, x []*int) {
	n := 1
	x[0] = &n // want pointer to a local variable
}

func refuseAtomicOnLocal(_ kernel.Thread, x []float32) {
	var sum float32
	kernel.AtomicAdd(&sum, x[0]) // want may point to a local variable
	x[1] = sum
}

func refuseAtomicOnEither(_ kernel.Thread, x []int32) {
	p := new(int32)
	if x[0] > 0 {
		p = &x[1]
	}
	x[2] = atomic.AddInt32(p, 1) // want may point to a local variable
}

func refuseCopyToGlobal(t kernel.Thread, x []float32) {
	kernel.CopyAsync(t, x[:4], x[4:]) // want needs shared memory
}

func refuseVariableWait(t kernel.Thread, n int) {
	t.WaitCopies(n) // want must be a constant
}

var errNegative = errors.New("negative")

func validate(n int) error {
	if n < 0 {
		return errNegative // want a package-level error
	}
	return nil
}

func refuseError(_ kernel.Thread, x []bool) { x[0] = validate(len(x)-1) == nil }

func refuseFormat(_ kernel.Thread, x []int) {
	fmt.Println(x[0]) // want cannot use package fmt
}

func refuseClock(_ kernel.Thread, x []int64) {
	x[0] = time.Now().Unix() // want cannot use package time
}

func refuseMutex(_ kernel.Thread) {
	var mu sync.Mutex
	mu.Lock() // want cannot use package sync
}

func refuseResult(kernel.Thread) int { return 0 } // want without results

func refuseNoThread([]int) {} // want first parameter is a kernel.Thread

func refuseStringParameter(_ kernel.Thread, p struct{ name string }) {} // want parameter p.name has the type string

func refuseLargeParameter(_ kernel.Thread, _ [1 << 40][]byte) {} // want more than 4096 bytes

func refuseLargeLocal(_ kernel.Thread, x []int) {
	var table [1 << 40]int // want takes more than 256 KiB
	x[0] = table[x[1]]
}

func refuseLargeShared(t kernel.Thread) { // want at most 49152
	kernel.Shared[[50000]byte](t)[1] = 1
}

func times4(f func()) func() { return func() { f(); f(); f(); f() } } // want too large once every call is inlined

func refuseExplosion(_ kernel.Thread) {
	f := times4(times4(times4(times4(times4(times4(times4(times4(times4(func() {})))))))))
	f()
	f()
}

var (
	setting   = 1
	counters  [4]int
	mutated   = []int{1, 2}
	givenAway = []int{1, 2}
	returned  = [2]int{1, 2}
	captured  = []int{1, 2}
	nested    = [1]struct{ rest []int }{{[]int{1}}}
	inInit    [4]int
	elsewhere = [2]int{1, 2}
	Exported  = [2]int{1, 2}
	one, same = func() ([]int, []int) { s := []int{1}; return s, s }()
	endless   = func() (n int) {
		for n >= 0 {
			n ^= 1
		}
		return n
	}()
	hook = func() {}

	//go:embed refused.go
	embedded string
)

func init() { inInit[1] = 1 }

func zero(s []int) { clear(s[1:]) }

func table() *[2]int { return &returned }

func host() {
	setting, same[0] = 2, 2
	zero(mutated)
	fmt.Sscan("3", givenAway)
	table()[0]++
	alias := captured
	func() { alias[0] = 5 }()
	for _, e := range nested {
		e.rest[0] = 7
	}
}

func refuseSetting(_ kernel.Thread, x []int)   { x[0] = setting }           // want setting is written at refused.go
func refuseCounter(_ kernel.Thread, x []int)   { counters[x[0]]++ }         // want counters is written at refused.go
func refuseMutated(_ kernel.Thread, x []int)   { x[0] = mutated[0] }        // want mutated is written at refused.go
func refuseGivenAway(_ kernel.Thread, x []int) { x[0] = givenAway[0] }      // want givenAway may be written
func refuseReturned(_ kernel.Thread, x []int)  { x[0] = returned[0] }       // want returned may be written
func refuseCaptured(_ kernel.Thread, x []int)  { x[0] = captured[0] }       // want captured is written
func refuseNested(_ kernel.Thread, x []int)    { x[0] = nested[0].rest[0] } // want nested is written
func refuseInInit(_ kernel.Thread, x []int)    { x[0] = inInit[1] }         // want inInit is written
func refuseElsewhere(_ kernel.Thread, x []int) { x[0] = elsewhere[1] }      // want elsewhere is written at other_windows.go:5
func refuseExported(_ kernel.Thread, x []int)  { x[0] = Exported[1] }       // want exported variable Exported
func refuseAliased(_ kernel.Thread, x []int)   { x[0] = one[0] }            // want several results
func refuseEndless(_ kernel.Thread, x []int)   { x[0] = endless }           // want it takes more than
func refuseEmbedded(_ kernel.Thread, x []byte) { x[0] = embedded[0] }       // want which //go:embed sets
func refuseHook(_ kernel.Thread)               { hook() }                   // want dynamic call through the package-level variable hook

type (
	f16  = kernel.Float16
	bf16 = kernel.BFloat16
)

const (
	halfOne  f16 = 1
	halfBit      = f16(0x0001)
	fullOnes     = 0xffff
)

var halfTable = [2]f16{
	0,
	3, // want the constant 3
}

func plus[T kernel.Number](a, b T) T       { return a + b }      // want + on a BFloat16
func widened[T kernel.Number](a T) float32 { return float32(a) } // want converting Float16 to float32
func unit[T kernel.Number]() T             { return T(1) }       // want the constant 1
func setTwo[T kernel.Number](p *T)         { *p = 2 }            // want the constant 2

func refuseHalfSum(_ kernel.Thread, x []f16)                    { x[0] = x[1] + x[2] }                       // want + on a Float16
func refuseHalfScaled(_ kernel.Thread, x []bf16)                { x[0] *= 2 }                                // want * on a BFloat16
func refuseHalfIncrement(_ kernel.Thread, x []f16)              { x[0]++ }                                   // want + on a Float16
func refuseHalfNegated(_ kernel.Thread, x []f16)                { x[0] = -x[1] }                             // want - on a Float16
func refuseHalfLess(_ kernel.Thread, x []f16, b *bool)          { *b = x[0] < x[1] }                         // want < on a Float16
func refuseHalfMax(_ kernel.Thread, x []f16)                    { x[0] = max(x[1], x[2]) }                   // want max on a Float16
func refuseHalfSlicesMin(_ kernel.Thread, x []f16)              { x[0] = slices.Min(x) }                     // want min on a Float16
func refuseHalfToFloat(_ kernel.Thread, x []f16, y *float32)    { *y = float32(x[0]) }                       // want converting Float16 to float32
func refuseHalfFromFloat(_ kernel.Thread, x []bf16, y float64)  { x[0] = bf16(y) }                           // want converting float64 to BFloat16
func refuseHalfToOther(_ kernel.Thread, x []bf16, y f16)        { x[0] = bf16(y) }                           // want converting Float16 to BFloat16
func refuseHalfConstant(_ kernel.Thread, x []f16)               { x[3] = 1 }                                 // want the constant 1 would be the bits of a Float16
func refuseHalfConverted(_ kernel.Thread, x []f16)              { x[0] = f16(1) }                            // want the constant 1
func refuseHalfConvertedName(_ kernel.Thread, x []f16)          { x[0] = f16(fullOnes) }                     // want the constant 65535
func refuseHalfFloatConstant(_ kernel.Thread, x []f16)          { x[0] = f16(float32(2)) }                   // want the constant 2
func refuseHalfNamed(_ kernel.Thread, x []f16)                  { x[0] = halfOne }                           // want the constant 1
func refuseHalfConstantSum(_ kernel.Thread, x []f16)            { x[0] = halfBit * 2 }                       // want the constant 2
func refuseHalfConstantFloat(_ kernel.Thread, y *float32)       { *y = float32(halfBit) }                    // want converting Float16 to float32
func refuseHalfConstantLess(_ kernel.Thread, b *bool)           { *b = halfBit < f16(0x8000) }               // want < on a Float16
func refuseHalfEqualsOne(_ kernel.Thread, x []f16, b *bool)     { *b = x[0] == 1 }                           // want the constant 1
func refuseHalfFill(t kernel.Thread, x []f16)                   { kernel.Store(&x[0], 1, kernel.Streaming) } // want the constant 1
func refuseHalfTable(t kernel.Thread, x []f16)                  { x[0] = halfTable[t.Lane()] }
func refuseHalfGenericSum(_ kernel.Thread, x []bf16)            { x[0] = plus(x[1], x[2]) }
func refuseHalfGenericFloat(_ kernel.Thread, x f16, y *float32) { *y = widened(x) }
func refuseHalfGenericOne(_ kernel.Thread, x []f16)             { x[0] = unit[f16]() }
func refuseHalfGenericTwo(_ kernel.Thread, x []f16)             { setTwo(&x[0]) }

func refuseHalfVariable(t kernel.Thread, x []f16) {
	for i := range t.Range(len(x)) {
		var h f16 = 5 // want the constant 5
		if i > 0 {
			h = x[0]
		}
		x[i] = h
	}
}
