package core

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// ArgType says how values of one Go type are passed to kernels.
type ArgType struct {
	Type reflect.Type
	Size int // as the kernel sees it
	form argForm
	word unsafe.Pointer // the first word of an interface that holds one
}

// words is the layout of an empty interface. A type switch cannot match every
// instance of a generic buffer, and a method call or reflection would move the
// caller's arguments to the heap, so arguments are read through this. The value
// is behind a pointer for every type that classify accepts: only pointer-shaped
// ones are stored directly.
type words struct{ typ, value unsafe.Pointer }

func wordsOf(arg *any) *words { return (*words)(unsafe.Pointer(arg)) }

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
		zero := reflect.Zero(t).Interface()
		a.word = wordsOf(&zero).typ
		argTypes.Store(t, a)
	}
	return a, err
}

func classify(t reflect.Type) (*ArgType, error) {
	switch {
	case t == nil:
		return nil, Invalid("nil has no size; pass cu.DevicePtr(0) for a null pointer")
	case wraps(t, reflect.TypeFor[Ref]()):
		return &ArgType{Type: t, Size: 8, form: byAddress}, nil
	case wraps(t, reflect.TypeFor[Packed]()):
		return &ArgType{Type: t, Size: len(Packed{}.bytes), form: byPacked}, nil
	case t.Kind() == reflect.Slice:
		return nil, Invalid("a %v is in Go memory; upload it to a buffer and pass that", t)
	case t.Kind() == reflect.Pointer && t.Elem().Implements(reflect.TypeFor[Memory]()):
		return nil, Invalid("pass the %v itself, not a pointer to it", t.Elem())
	}
	if err := checkPlain(t); err != nil {
		return nil, err
	}
	return &ArgType{Type: t, Size: int(t.Size())}, nil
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

// Signature is the types of one launch's arguments.
type Signature []*ArgType

// Matches reports whether args have exactly these types.
func (g Signature) Matches(args []any) bool {
	if len(g) != len(args) {
		return false
	}
	for i, a := range g {
		if a.word != wordsOf(&args[i]).typ {
			return false
		}
	}
	return true
}

// Encode writes each of args, which match g, to its place in dst as a kernel on
// d takes it, and appends the objects that they refer to.
func (g Signature) Encode(dst [][]byte, args []any, d *Device, uses []*Object) ([]*Object, error) {
	for i, a := range g {
		value := wordsOf(&args[i]).value
		var span *Span
		switch {
		case a.form == byAddress:
			span = (*Span)(value)
			binary.NativeEndian.PutUint64(dst[i], uint64(span.addr))
		case a.form == byPacked:
			span = &(*Packed)(value).keeps
			copy(dst[i], (*Packed)(value).bytes[:])
		case a.Size == 4:
			*(*[4]byte)(dst[i]) = *(*[4]byte)(value)
		case a.Size == 8:
			*(*[8]byte)(dst[i]) = *(*[8]byte)(value)
		default:
			copy(dst[i], unsafe.Slice((*byte)(value), a.Size))
		}
		if span == nil {
			continue
		}
		if err := span.CheckReach(d); err != nil {
			return uses, BadArgument(i, err)
		}
		uses = append(uses, span.object)
	}
	return uses, nil
}

// BadArgument says which of a launch's arguments err is about.
func BadArgument(index int, err error) error { return fmt.Errorf("argument %d: %w", index+1, err) }
