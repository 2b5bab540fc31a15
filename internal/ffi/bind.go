package ffi

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"unsafe"
)

// Bind makes the function variable that fptr points to call fn. Its type must mirror fn's C
// signature. A struct, an array or a complex number is passed by value, as a C struct with the same
// layout would be. Calls go through reflection, and allocate.
func Bind(fptr any, fn uintptr) (err error) {
	defer func() {
		if reason := recover(); reason != nil { // how purego, and a full Frame, refuse a signature
			err = fmt.Errorf("%v", reason)
		}
	}()
	variable := reflect.ValueOf(fptr).Elem()
	for i := range variable.Type().NumIn() {
		if passedAsStruct(variable.Type().In(i)) {
			return bindWithStructs(variable, fn)
		}
	}
	register(fptr, fn)
	return nil
}

func passedAsStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Array || reflect.Zero(t).CanComplex()
}

// bindWithStructs lays the arguments out itself, because purego misplaces some structs, such as a
// dim3 on arm64. purego still makes the call and converts the result.
func bindWithStructs(variable reflect.Value, fn uintptr) error {
	signature := variable.Type()
	if signature.IsVariadic() {
		return errors.New("a variadic function cannot take a struct by value")
	}
	var results []reflect.Type
	for i := range signature.NumOut() {
		results = append(results, signature.Out(i))
	}
	// purego puts the address for such a result in the first register.
	reserved := 0
	if len(results) == 1 && returnedThroughFirstRegister(results[0]) {
		reserved = 1
	}

	adders := make([]func(*Frame, reflect.Value), signature.NumIn())
	trial := Frame{registers: reserved} // panics now if the arguments do not fit
	for i := range adders {
		add, err := adder(signature.In(i))
		if err != nil {
			return fmt.Errorf("parameter %d: %w", i+1, err)
		}
		add(&trial, reflect.Zero(signature.In(i)))
		adders[i] = add
	}

	flat := bindFlat(fn, reserved, results...)
	variable.Set(reflect.MakeFunc(signature, func(args []reflect.Value) []reflect.Value {
		f := &Frame{registers: reserved}
		for i, add := range adders {
			add(f, args[i])
		}
		defer runtime.KeepAlive(f)
		defer runtime.KeepAlive(args) // pointers inside structs
		return flat.Call(f.call.flatArgs(reserved))
	}))
	return nil
}

// returnedThroughFirstRegister reports whether the caller passes the address of the result as a
// hidden first argument. arm64 has a separate register for that.
func returnedThroughFirstRegister(t reflect.Type) bool {
	size := int(t.Size())
	return t.Kind() == reflect.Struct && (sysV && size > 2*wordSize || windowsABI && byReference(size))
}

// adder returns a function that adds a value of type t to a frame, converting it as purego does.
func adder(t reflect.Type) (func(*Frame, reflect.Value), error) {
	switch zero := reflect.Zero(t); {
	case passedAsStruct(t):
		class, err := classify(t)
		return func(f *Frame, v reflect.Value) {
			clone := reflect.New(t)
			clone.Elem().Set(v)
			f.classified(unsafe.Slice((*byte)(clone.UnsafePointer()), t.Size()), class)
		}, err
	case zero.CanInt():
		return func(f *Frame, v reflect.Value) { f.Word(uintptr(v.Int())) }, nil
	case zero.CanUint():
		return func(f *Frame, v reflect.Value) { f.Word(uintptr(v.Uint())) }, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return func(f *Frame, v reflect.Value) {
			var word uintptr
			if v.Bool() {
				word = 1
			}
			f.Word(word)
		}, nil
	case reflect.Float32:
		return func(f *Frame, v reflect.Value) { f.Float32(float32(v.Float())) }, nil
	case reflect.Float64:
		return func(f *Frame, v reflect.Value) { f.Float64(v.Float()) }, nil
	case reflect.Pointer, reflect.UnsafePointer, reflect.Slice:
		return func(f *Frame, v reflect.Value) { f.Pointer(v.UnsafePointer()) }, nil
	case reflect.String:
		return func(f *Frame, v reflect.Value) { f.Pointer(unsafe.Pointer(&append([]byte(v.String()), 0)[0])) }, nil
	case reflect.Func:
		return func(f *Frame, v reflect.Value) {
			var callback uintptr
			if !v.IsNil() {
				callback = NewCallback(v.Interface())
			}
			f.Word(callback)
		}, nil
	}
	return nil, fmt.Errorf("a %v cannot be passed to C", t)
}

// bindFlat binds fn to a signature that sets every register and stack word of a [wideFrame], except
// the first reserved ones.
func bindFlat(fn uintptr, reserved int, results ...reflect.Type) reflect.Value {
	params := slices.Repeat([]reflect.Type{reflect.TypeFor[uintptr]()}, maxWords-reserved)
	if !windowsABI {
		params = append(params, slices.Repeat([]reflect.Type{reflect.TypeFor[float64]()}, floatRegisters)...)
	}
	variable := reflect.New(reflect.FuncOf(params, results, false))
	register(variable.Interface(), fn)
	return variable.Elem()
}

// flatArgs returns the arguments for a function from [bindFlat].
func (f *wideFrame) flatArgs(reserved int) []reflect.Value {
	args := make([]reflect.Value, 0, maxWords+floatRegisters)
	for _, word := range f.words[reserved:] {
		args = append(args, reflect.ValueOf(word))
	}
	if !windowsABI {
		for _, bits := range f.floats {
			args = append(args, reflect.ValueOf(math.Float64frombits(bits)))
		}
	}
	return args
}
