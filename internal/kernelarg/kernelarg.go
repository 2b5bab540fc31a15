// Package kernelarg turns the Go values given to a launch into the bytes that a
// kernel receives, without allocating.
package kernelarg

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// Type says how values of one Go type are passed to kernels.
type Type struct {
	Go       reflect.Type
	Size     int // as the kernel sees it
	form     form
	typeWord unsafe.Pointer // the first word of an interface that holds such a value
}

// emptyInterface is how Go lays out a value of type any. Arguments are read
// through it because the safe ways do not work: a type switch cannot match every
// instance of a generic buffer, and a method call or reflection would move the
// caller's arguments to the heap.
//
// For every type that classify accepts, value points to the data. Go stores only
// pointer-shaped types in that word itself.
type emptyInterface struct{ typ, value unsafe.Pointer }

func interfaceOf(arg *any) *emptyInterface { return (*emptyInterface)(unsafe.Pointer(arg)) }

type form uint8

const (
	byValue   form = iota
	byAddress      // a core.Ref
	byPacked       // a core.Packed
)

// IsMemory reports whether values of the type refer to a [core.Span].
func (a *Type) IsMemory() bool { return a.form != byValue }

var types sync.Map // reflect.Type to *Type

// TypeOf classifies a kernel argument. It looks only at the type, so that
// arg does not escape to the heap.
func TypeOf(arg any) (*Type, error) {
	t := reflect.TypeOf(arg)
	if a, ok := types.Load(t); ok {
		return a.(*Type), nil
	}
	a, err := classify(t)
	if err == nil {
		zero := reflect.Zero(t).Interface()
		a.typeWord = interfaceOf(&zero).typ
		types.Store(t, a)
	}
	return a, err
}

func classify(t reflect.Type) (*Type, error) {
	switch {
	case t == nil:
		return nil, cudaerr.Invalid("nil has no size; pass cu.DevicePtr(0) for a null pointer")
	case wraps(t, reflect.TypeFor[core.Ref]()):
		return &Type{Go: t, Size: 8, form: byAddress}, nil
	case wraps(t, reflect.TypeFor[core.Packed]()):
		return &Type{Go: t, Size: core.PackedSize, form: byPacked}, nil
	case t.Kind() == reflect.Slice:
		return nil, cudaerr.Invalid("a %v is in Go memory; upload it to a buffer and pass that", t)
	case t.Kind() == reflect.Pointer && t.Elem().Implements(reflect.TypeFor[core.Memory]()):
		return nil, cudaerr.Invalid("pass the %v itself, not a pointer to it", t.Elem())
	}
	if err := plain.Check(t); err != nil {
		return nil, err
	}
	return &Type{Go: t, Size: int(t.Size())}, nil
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
type Signature []*Type

// Matches reports whether args have exactly these types.
func (s Signature) Matches(args []any) bool {
	if len(s) != len(args) {
		return false
	}
	for i, a := range s {
		if a.typeWord != interfaceOf(&args[i]).typ {
			return false
		}
	}
	return true
}

// Encode writes each argument to its place in dst, as a kernel on d receives it.
// The arguments must match s. It returns uses with the objects that they refer to
// appended.
func (s Signature) Encode(dst [][]byte, args []any, d *core.Device, uses []*core.Object) ([]*core.Object, error) {
	for i, a := range s {
		value := interfaceOf(&args[i]).value
		var span *core.Span
		switch {
		case a.form == byAddress:
			span = (*core.Span)(value)
			binary.NativeEndian.PutUint64(dst[i], uint64(span.Addr()))
		case a.form == byPacked:
			span = core.UnpackTo(dst[i], (*core.Packed)(value))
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
		if err := span.CheckAccess(d); err != nil {
			return uses, BadArgument(i, err)
		}
		uses = append(uses, span.Object())
	}
	return uses, nil
}

// BadArgument says which of a launch's arguments err is about.
func BadArgument(index int, err error) error { return fmt.Errorf("argument %d: %w", index+1, err) }
