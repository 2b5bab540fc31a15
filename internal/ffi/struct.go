package ffi

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"
)

// Struct adds a struct that holds no floats to f, by value.
func Struct[T any](f *Frame, value T) {
	if byReference(int(unsafe.Sizeof(value))) {
		clone := value // the callee may write to it
		f.Pointer(unsafe.Pointer(&clone))
		return
	}
	f.inWords(unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value)), [2]bool{})
}

// A structClass is what the calling conventions need to know about the floats in a struct.
type structClass struct {
	// onlyFloats says which of the first two words hold nothing but floats. System V passes those
	// of a small struct in float registers.
	onlyFloats [2]bool

	// memberSize is set if the struct is up to four floats of this one size. AAPCS64 calls that a
	// homogeneous aggregate, and gives each member a float register.
	memberSize int
}

// classify examines a struct, array or complex type, and refuses one that C cannot have.
func classify(t reflect.Type) (structClass, error) {
	if t.Size() == 0 || t.Size() > maxStructSize {
		return structClass{}, fmt.Errorf("a %v has %d bytes, and only 1 to %d can be passed by value", t, t.Size(), maxStructSize)
	}
	class := structClass{onlyFloats: [2]bool{true, true}}
	members, uniform := 0, true
	err := eachScalar(t, 0, func(offset, size int, isFloat bool) {
		if word := offset / wordSize; !isFloat && word < len(class.onlyFloats) {
			class.onlyFloats[word] = false
		}
		uniform = uniform && isFloat && (members == 0 || size == class.memberSize)
		class.memberSize = size
		members++
	})
	if !uniform || members > 4 {
		class.memberSize = 0
	}
	return class, err
}

// maxStructSize is what fits on the stack of a call on every platform.
const maxStructSize = MaxArgs * wordSize

// eachScalar visits the numbers and pointers in a value of type t that lies at offset.
func eachScalar(t reflect.Type, offset int, visit func(offset, size int, isFloat bool)) error {
	size := int(t.Size())
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			if err := eachScalar(t.Field(i).Type, offset+int(t.Field(i).Offset), visit); err != nil {
				return err
			}
		}
	case t.Kind() == reflect.Array:
		for at := 0; at < size; at += int(t.Elem().Size()) {
			if err := eachScalar(t.Elem(), offset+at, visit); err != nil {
				return err
			}
		}
	case zero.CanComplex():
		visit(offset, size/2, true)
		visit(offset+size/2, size/2, true)
	case zero.CanFloat():
		visit(offset, size, true)
	case zero.CanInt(), zero.CanUint(), t.Kind() == reflect.Bool, t.Kind() == reflect.Pointer, t.Kind() == reflect.UnsafePointer:
		visit(offset, size, false)
	default:
		return fmt.Errorf("a C struct cannot hold a %v", t)
	}
	return nil
}

// classified adds a struct of any class. It may give data's address to the callee, so data must be
// a copy on the heap.
func (f *Frame) classified(data []byte, class structClass) {
	switch {
	case !windowsABI && !sysV && class.memberSize != 0:
		f.inFloatRegisters(data, class.memberSize)
	case byReference(len(data)):
		f.Pointer(unsafe.Pointer(&data[0]))
	case sysV:
		f.inWords(data, class.onlyFloats)
	default:
		f.inWords(data, [2]bool{})
	}
}

// byReference reports whether a struct is passed as a pointer to a copy.
func byReference(size int) bool {
	switch {
	case windowsABI:
		return size != 1 && size != 2 && size != 4 && size != 8
	case sysV:
		return false
	}
	return size > 2*wordSize
}

// inWords puts a struct of up to two words in registers if all of it fits, and any other on the stack.
func (f *Frame) inWords(data []byte, isFloat [2]bool) {
	count := (len(data) + wordSize - 1) / wordSize
	floats := 0
	for i := range min(count, len(isFloat)) {
		if isFloat[i] {
			floats++
		}
	}
	if count > 2 || f.registers+count-floats > integerRegisters() || f.floats+floats > floatRegisters {
		if !sysV { // AAPCS64 does not go back to the registers that are left
			f.registers = integerRegisters()
		}
		f.onStack(data)
		return
	}
	for i := range count {
		if word := firstWord(data[i*wordSize:]); isFloat[i] {
			f.float(word)
		} else {
			f.Word(uintptr(word))
		}
	}
}

// inFloatRegisters passes a homogeneous aggregate on arm64.
func (f *Frame) inFloatRegisters(data []byte, memberSize int) {
	if f.floats+len(data)/memberSize > floatRegisters {
		f.floats = floatRegisters
		f.onStack(data)
		return
	}
	for at := 0; at < len(data); at += memberSize {
		f.float(firstWord(data[at : at+memberSize]))
	}
}

func (f *Frame) onStack(data []byte) {
	for at := 0; at < len(data); at += wordSize {
		f.push(uintptr(firstWord(data[at:])))
	}
}

// firstWord reads up to 8 bytes as a little-endian number.
func firstWord(data []byte) uint64 {
	if len(data) >= wordSize {
		return binary.LittleEndian.Uint64(data)
	}
	var word uint64
	for i, b := range data {
		word |= uint64(b) << (8 * i)
	}
	return word
}
