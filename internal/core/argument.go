package core

import (
	"encoding/binary"
	"reflect"
	"sync"
	"unsafe"
)

// ArgType says how values of one Go type are passed to kernels.
type ArgType struct {
	Type reflect.Type
	Size int // as the kernel sees it
	form argForm
}

type argForm uint8

const (
	byValue   argForm = iota
	byAddress         // a Ref
	byPacked          // a Packed
)

// IsMemory reports whether values of the type refer to a Span.
func (a *ArgType) IsMemory() bool { return a.form != byValue }

var argTypes sync.Map // reflect.Type to *ArgType

// ArgTypeOf classifies a kernel argument. It looks only at the type, so that
// arg does not escape to the heap.
func ArgTypeOf(arg any) (*ArgType, error) {
	t := reflect.TypeOf(arg)
	if a, ok := argTypes.Load(t); ok {
		return a.(*ArgType), nil
	}
	a, err := classify(t)
	if err == nil {
		argTypes.Store(t, a)
	}
	return a, err
}

func classify(t reflect.Type) (*ArgType, error) {
	switch {
	case t == nil:
		return nil, Invalid("nil has no size; pass cu.DevicePtr(0) for a null pointer")
	case wraps(t, reflect.TypeFor[Ref]()):
		return &ArgType{t, 8, byAddress}, nil
	case wraps(t, reflect.TypeFor[Packed]()):
		return &ArgType{t, len(Packed{}.bytes), byPacked}, nil
	case t.Kind() == reflect.Slice:
		return nil, Invalid("a %v is in Go memory; upload it to a buffer and pass that", t)
	case t.Kind() == reflect.Pointer && t.Elem().Implements(reflect.TypeFor[Memory]()):
		return nil, Invalid("pass the %v itself, not a pointer to it", t.Elem())
	}
	if err := checkPlain(t); err != nil {
		return nil, err
	}
	return &ArgType{t, int(t.Size()), byValue}, nil
}

// wraps reports whether t is inner, or a struct with nothing else in it.
func wraps(t, inner reflect.Type) bool {
	if t == inner {
		return true
	}
	if t.Kind() == reflect.Struct && t.Size() == inner.Size() {
		for i := range t.NumField() {
			if wraps(t.Field(i).Type, inner) {
				return true
			}
		}
	}
	return false
}

// Encode writes arg, which has a's type, to dst as a kernel takes it, and
// returns the Span that it refers to, if any.
func (a *ArgType) Encode(dst []byte, arg any) Span {
	// A type switch cannot match every instance of a generic buffer, and a method
	// call or reflection would move the caller's arguments to the heap. So the
	// value is read through the interface's second word, which points to it for
	// every type that classify accepts: only pointer-shaped types are stored there
	// directly.
	value := (*[2]unsafe.Pointer)(unsafe.Pointer(&arg))[1]
	switch a.form {
	case byAddress:
		s := *(*Span)(value)
		binary.NativeEndian.PutUint64(dst, uint64(s.addr))
		return s
	case byPacked:
		p := (*Packed)(value)
		copy(dst, p.bytes[:])
		return p.keeps
	}
	copy(dst, unsafe.Slice((*byte)(value), a.Size))
	return Span{}
}
