// Package compiler translates kernels written in Go to PTX.
//
// Package frontend turns go/ssa into the intermediate form of package ir,
// inlining every call. Package opt improves that, and package backend writes it
// as PTX. Each kernel is compiled twice: once for any launch, and once for
// launches whose sizes are small enough for 32-bit arithmetic.
package compiler

import (
	"go/types"
	"os"

	"golang.org/x/tools/go/packages"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// Config returns how the package in dir must be loaded for compiling. It names
// one platform, so that the output does not depend on the machine.
func Config(dir string) *packages.Config {
	return &packages.Config{
		Mode:       packages.LoadAllSyntax | packages.NeedModule,
		Dir:        dir,
		Env:        append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "GOAMD64=v1", "CGO_ENABLED=0"),
		BuildFlags: []string{"-tags=cudagen"},
	}
}

// Kernel is a function to compile. Its first parameter is a kernel.Thread.
type Kernel struct {
	Func  *types.Func
	Block [3]int // the size that every block will have, or zero if it is not declared
}

// Result is the compiled form of a package's kernels.
type Result struct {
	Modules []Module // in order of capability
	Sites   []Site   // indexed by the site of a panic record
}

// Module is the PTX of the kernels that need the same compute capability.
type Module struct {
	Capability int // such as 70 for 7.0
	PTX        []byte
	Entries    []Entry
}

// FastLimit is the largest size that a kernel's fast entry accepts.
const FastLimit = 1 << 30

// Entry describes the two entry points of a kernel, which have the same
// parameters and meaning. The one called Name suits any launch. The one called
// FastName may be launched only if
//   - each parameter that is Small is between 0 and [FastLimit],
//   - the address of each slice is a multiple of 16, and
//   - the grid has at most [FastLimit] threads along each axis.
type Entry struct {
	Func           *types.Func
	Name, FastName string
	Params         []Param
	SharedBytes    int // of static shared memory
}

// Param is one parameter of an entry point.
type Param = ir.Param

// ParamKind says what a parameter holds.
type ParamKind = ir.ParamKind

// The kinds of parameter, which package ir describes.
const (
	Value         = ir.ValueParam
	SliceData     = ir.SliceDataParam
	SliceLen      = ir.SliceLenParam
	Pointer       = ir.PointerParam
	TensorMap     = ir.TensorMapParam
	TensorMapWord = ir.TensorMapWordParam
	PanicRecord   = ir.PanicRecordParam
	PanicTag      = ir.PanicTagParam
)

// Site is a place where a kernel can panic.
//
// Text is the message, in which {x} and {y} stand for the two numbers in the
// panic record, {ux} and {uy} for the same as unsigned numbers, {fx} for x as a
// float64, {bx} for x as a bool, and {{ for an opening brace.
type Site struct {
	File string
	Line int
	Text string
}

// Error says why a kernel cannot be compiled, where, and what to write instead.
type Error = ir.Error
