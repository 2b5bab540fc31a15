package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/plain"
)

// Kernel is a Go function that stands in for a GPU kernel.
type Kernel struct {
	fn     reflect.Value
	grid   func(*Grid) reflect.Value
	params []reflect.Type // after the grid
}

// NewKernel makes a kernel of fn, a function with no results whose first
// parameter is a *Grid. It is called once for each launch.
//
// The other parameters are the kernel's. A slice stands for a pointer and reaches
// to the end of its allocation; it is nil if the device cannot reach the address.
// Any other type is passed by value and holds no Go pointers. A panic is a fault:
// with a cu.Result it has that code, and otherwise cu.ErrorIllegalAddress.
func NewKernel(fn any) (*Kernel, error) {
	return NewKernelOf(fn, func(g *Grid) *Grid { return g })
}

// NewKernelOf is NewKernel for a function that takes the grid as a G.
func NewKernelOf[G any](fn any, wrap func(*Grid) G) (*Kernel, error) {
	v := reflect.ValueOf(fn)
	if v.Kind() != reflect.Func || v.IsNil() {
		return nil, fmt.Errorf("want a function, have %T", fn)
	}
	t, grid := v.Type(), reflect.TypeFor[G]()
	switch {
	case t.NumIn() == 0 || t.In(0) != grid:
		return nil, fmt.Errorf("the first parameter of %v must be a %v", t, grid)
	case t.NumOut() > 0 || t.IsVariadic():
		return nil, errors.New("a kernel has no results and no variadic parameter")
	}
	k := &Kernel{fn: v, grid: func(g *Grid) reflect.Value { return reflect.ValueOf(wrap(g)) }}
	for i := 1; i < t.NumIn(); i++ {
		data := t.In(i)
		if data.Kind() == reflect.Slice {
			data = data.Elem()
		}
		if plain.Check(data) != nil {
			return nil, fmt.Errorf("parameter of type %v: want numbers, arrays or structs of them, or a slice of those", t.In(i))
		}
		k.params = append(k.params, t.In(i))
	}
	return k, nil
}

const pointerSize = 8

// layout gives the parameters as a compiler would declare them.
func (k *Kernel) layout() []variable {
	params := make([]variable, len(k.params))
	for i, t := range k.params {
		params[i] = variable{size: int(t.Size()), align: t.Align()}
		if t.Kind() == reflect.Slice {
			params[i] = variable{size: pointerSize, align: pointerSize}
		}
	}
	return params
}

// Grid is a running launch. It and the memory that it gives are valid until the kernel returns.
type Grid struct {
	Blocks, Threads [3]uint32
	Cluster         [3]uint32 // all zero without clusters
	Shared          uint32    // bytes of dynamic shared memory

	sim    *Sim
	op     *op
	module *module
}

// Bytes returns the memory from addr to the end of its allocation, or nil if the
// device cannot reach it.
func (g *Grid) Bytes(addr uint64) []byte {
	s, o := g.sim, g.op
	s.mu.Lock()
	defer s.mu.Unlock()
	if !o.running {
		return nil
	}
	s.call = o.what
	p := s.pointer(o.stream.ctx, addr, false)
	if p.region == nil {
		return nil
	}
	o.use(p.region)
	return p.bytes()
}

// use keeps memory that a running kernel has looked up from being released.
func (o *op) use(r *region) {
	if o.found == nil {
		o.found = map[*region]bool{}
	}
	if !o.found[r] {
		o.found[r] = true
		r.queued++
		r.running++
	}
}

// Global returns the address of a variable of the kernel's module, or 0.
func (g *Grid) Global(name string) uint64 {
	if r := g.module.globals[name]; r != nil {
		return r.base
	}
	return 0
}

// Slice is [Grid.Bytes] as elements of T. It faults if addr is misaligned for T.
func Slice[T any](g *Grid, addr uint64) []T {
	t := reflect.TypeFor[[]T]()
	if plain.Check(t.Elem()) != nil {
		panic(explain(cu.ErrorLaunchFailed, "device memory cannot hold a %v", t.Elem()))
	}
	return sliceOf(t, g.Bytes(addr)).Interface().([]T)
}

// pointer resolves an address that a kernel holds, to the end of its region. The
// span is empty if the kernel would fault on it; a kernel that never looks is
// fine. Work that is being queued may not use memory whose free already is.
func (s *Sim) pointer(x *context, addr uint64, queueing bool) span {
	r := s.regionAt(addr)
	switch {
	case r == nil && s.regionAt(addr-1) != nil: // one past the end, as of an empty slice
	case r == nil && s.wasFreed(addr), r != nil && r.freeQueued && queueing:
		_ = s.violate(cu.ErrorIllegalAddress, "a kernel is given address %#x, which was freed or lies past the end of an allocation", addr)
	case r != nil && r.reachable(x):
		return span{r, int(addr - r.base), int(s.reach(r, x) - addr)}
	}
	return span{}
}

// sliceOf lays a slice of type t, whose elements are plain, over b.
func sliceOf(t reflect.Type, b []byte) reflect.Value {
	elem := t.Elem()
	n := len(b) / int(elem.Size())
	if n == 0 {
		return reflect.Zero(t)
	}
	if addressOf(b)%uint64(elem.Align()) != 0 {
		panic(explain(cu.ErrorMisalignedAddress, "a pointer is not aligned for %v", elem))
	}
	return reflect.SliceAt(elem, unsafe.Pointer(&b[0]), n).Convert(t)
}

// bind copies a launch's arguments and returns the work that runs it.
func (s *Sim) bind(f *function, grid Grid, args [][]byte) *work {
	k := f.kernel
	w := &work{what: "kernel " + f.name, module: f.module}
	values, pointers := make([]reflect.Value, len(args)), make([]span, len(args))
	for i, t := range k.params {
		if t.Kind() != reflect.Slice {
			v := reflect.New(t)
			copy(unsafe.Slice((*byte)(v.UnsafePointer()), t.Size()), args[i]) // t is plain
			values[i] = v.Elem()
		} else if pointers[i] = s.pointer(f.ctx, binary.NativeEndian.Uint64(args[i]), true); pointers[i].region != nil {
			w.regions = append(w.regions, pointers[i].region)
		}
	}
	w.run = func(o *op) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err = faultOf(f.name, p)
			}
		}()
		g := grid
		g.sim, g.op, g.module = s, o, f.module
		in := append([]reflect.Value{k.grid(&g)}, values...)
		for i, t := range k.params {
			switch {
			case pointers[i].region != nil:
				in[i+1] = sliceOf(t, pointers[i].bytes())
			case t.Kind() == reflect.Slice:
				in[i+1] = reflect.Zero(t)
			}
		}
		k.fn.Call(in)
		return nil
	}
	return w
}
