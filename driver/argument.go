package driver

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/purecuda/purecuda/internal/codeimage"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/kernelarg"
	"github.com/purecuda/purecuda/internal/ptx"
)

// accept checks the arguments' types against the kernel, and remembers them so
// that the next launch need only compare. A kernel is seldom called in more
// than a few ways, so it keeps each.
func (k *Kernel) accept(args []any) (*kernelarg.Signature, error) {
	if k.params != nil && len(args) != len(k.params) {
		sizes := make([]int, len(k.params))
		for i, p := range k.params {
			sizes[i] = p.Size
		}
		return nil, cudaerr.Invalid("%d arguments for a kernel that takes %d, of sizes %v", len(args), len(k.params), sizes)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, known := range k.signatures {
		if known.Matches(args) {
			k.accepted.Store(known)
			return known, nil
		}
	}
	signature := make(kernelarg.Signature, len(args))
	for i, arg := range args {
		t, err := kernelarg.TypeOf(arg)
		if err == nil && k.params != nil {
			err = checkArgument(t, k.params[i])
		}
		if err != nil {
			return nil, kernelarg.BadArgument(i, err)
		}
		signature[i] = t
	}
	k.signatures = append(k.signatures, &signature)
	k.accepted.Store(&signature)
	return &signature, nil
}

func isSigned(k reflect.Kind) bool   { return reflect.Int <= k && k <= reflect.Int64 }
func isUnsigned(k reflect.Kind) bool { return reflect.Uint <= k && k <= reflect.Uintptr }
func isFloat(k reflect.Kind) bool    { return k == reflect.Float32 || k == reflect.Float64 }

func isInteger(t ptx.Type) bool { return t.IsSigned() || t.IsUnsigned() }

// checkArgument refuses an argument that the kernel would misread. An unsigned
// value of the right size is always accepted, so that it can carry raw bits.
func checkArgument(t *kernelarg.Type, p codeimage.Param) error {
	switch kind := t.Go.Kind(); {
	case p.Type.IsFloat() && t.IsMemory():
		return cudaerr.Invalid("the %v is passed as an address, but the kernel takes a floating-point number (.%s); check the order of the arguments", t.Go, p.Type)
	case p.Type.IsFloat() && isSigned(kind):
		return cudaerr.Invalid("a Go %v is an integer, but the kernel takes a floating-point number (.%s)%s", t.Go, p.Type, conversionAdvice(t, p))
	case isInteger(p.Type) && isFloat(kind):
		return cudaerr.Invalid("a Go %v is a floating-point number, but the kernel takes an integer or an address (.%s)%s", t.Go, p.Type, conversionAdvice(t, p))
	case t.Size != p.Size:
		return cudaerr.Invalid("a Go %v is passed as %d bytes, but the kernel takes %d%s", t.Go, t.Size, p.Size, conversionAdvice(t, p))
	}
	return nil
}

// conversionAdvice says what to pass for p instead of a t, or returns "".
func conversionAdvice(t *kernelarg.Type, p codeimage.Param) string {
	kind := t.Go.Kind()
	if kind == reflect.Struct && !t.IsMemory() {
		return "; check the struct's fields and padding against the kernel's, where a float2 is aligned to 8 bytes and a float4 to 16"
	}
	if !isSigned(kind) && !isUnsigned(kind) && !isFloat(kind) || p.Size > 8 || p.Size&(p.Size-1) != 0 {
		return ""
	}

	integer, float := fmt.Sprint("int", 8*p.Size), fmt.Sprint("float", 8*p.Size)
	if isUnsigned(kind) {
		integer = "u" + integer
	}
	switch {
	case p.Type == ptx.F32 || p.Type == ptx.F64:
		return "; convert it to " + float
	case p.Type.IsFloat():
		return "; pass the bits of a ." + string(p.Type) + " as a u" + strings.TrimPrefix(integer, "u")
	case isInteger(p.Type):
		return "; convert it to " + integer
	case p.Size >= 4: // a cubin has no types, and PTX's .b32 and .b64 may be either
		return "; convert it to " + integer + " if the kernel declares an integer, or to " + float + " if a floating-point number"
	case isFloat(kind):
		return ""
	}
	return "; convert it to " + integer
}
