package frontend

// This file translates a kernel's entry point, and its parameters.

import (
	"fmt"
	"go/types"
	"math"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// Launch is what the compiler may assume about the launches of a kernel.
type Launch struct {
	Block [3]int // or zero
	// Limit, unless it is 0, bounds the small parameters and the threads of the
	// grid along each axis. Slices are then aligned to 16 bytes.
	Limit int64
}

// Kernel is a translated kernel.
type Kernel struct {
	Func   *ir.Func
	Params []ir.Param
	t      *translator
}

// A translator holds the state of one kernel's translation.
type translator struct {
	*Program
	*ir.Builder
	launch Launch
	params []ir.Param
	inputs map[string]*ir.Value
	// cells holds the values of the variables that are assigned once and then
	// only read, by address. It makes captured constants and functions known.
	cells         map[*ir.Value]value
	shared        map[string]*ir.Variable // by chain of calls
	dynamicShared *ir.Variable
	initializing  *ssa.Global // if this translates its initializer, and not a kernel
	instructions  int         // translated so far
}

// refuse abandons the translation.
func (t *translator) refuse(remedy, format string, args ...any) {
	panic(ir.Errorf(t.Pos, remedy, format, args...))
}

// catch turns the panic of refuse back into an error.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case *ir.Error:
		*err = r
	default:
		panic(r)
	}
}

func (p *Program) newTranslator(pos *ir.Pos, launch Launch) *translator {
	f := ir.NewFunc(pos)
	f.GridLimit = launch.Limit
	return &translator{
		Program: p, Builder: f.At(f.Blocks[0], pos), launch: launch,
		inputs: map[string]*ir.Value{}, cells: map[*ir.Value]value{}, shared: map[string]*ir.Variable{},
	}
}

// Position returns the place where a function of the program's package is declared.
func (p *Program) Position(fn *types.Func) *ir.Pos {
	pos := p.position(fn.Pkg(), fn.Pos())
	pos.Func = fn.Name()
	return &pos
}

// Translate translates a kernel. Its error is an [*ir.Error].
func (p *Program) Translate(fn *types.Func, launch Launch) (k *Kernel, err error) {
	defer catch(&err)
	t := p.newTranslator(p.Position(fn), launch)
	sig := fn.Signature()
	if sig.Recv() != nil || sig.TypeParams() != nil || sig.Results().Len() > 0 || sig.Variadic() ||
		sig.Params().Len() == 0 || !isKernelType(sig.Params().At(0).Type(), "Thread") {
		t.refuse("declare it as func "+fn.Name()+"(t kernel.Thread, ...), and have it call generic functions or methods",
			"a kernel is a plain function without results, whose first parameter is a kernel.Thread")
	}
	args := []value{t.zero(sig.Params().At(0).Type())}
	for i := 1; i < sig.Params().Len(); i++ {
		param := sig.Params().At(i)
		args = append(args, t.parameter(param.Name(), param.Type()))
	}
	t.addParam(ir.Param{Kind: ir.PanicRecordParam, Size: 8, Align: 8})
	t.addParam(ir.Param{Kind: ir.PanicTagParam, Size: 8, Align: 8})
	t.inline(nil, p.ssa.FuncValue(fn), args, nil, false)
	return &Kernel{t.Func, t.params, t}, nil
}

func isKernelType(t types.Type, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == kernelPath
}

const (
	maxParamBytes = 4096    // the most that every driver takes
	maxSliceLen   = 1 << 48 // more than any GPU can address
)

// addParam declares a parameter, and returns its name.
func (t *translator) addParam(param ir.Param) string {
	param.Name = fmt.Sprintf("param_%d", len(t.params))
	t.params = append(t.params, param)
	size := 0
	for _, p := range t.params {
		size = (size+p.Align-1)/p.Align*p.Align + p.Size
	}
	if size > maxParamBytes {
		t.refuse("pass large values in a slice", "the parameters take more than %d bytes", maxParamBytes)
	}
	return param.Name
}

// wordParam declares a parameter of 8 bytes, and returns its value.
func (t *translator) wordParam(param ir.Param, typ ir.Type, info ir.InputInfo) *ir.Value {
	param.Size, param.Align = 8, 8
	info.Name, info.Size = t.addParam(param), 8
	if param.Small && t.launch.Limit != 0 {
		info.Min, info.Max = 0, t.launch.Limit
	}
	return t.Leaf(ir.Input, typ, &info)
}

var anyInteger = ir.InputInfo{Min: math.MinInt64, Max: math.MaxInt64}

// parameter declares the PTX parameters for a Go parameter, or a part of one.
func (t *translator) parameter(path string, typ types.Type) (v value) {
	as := func(kind ir.ParamKind) ir.Param {
		return ir.Param{Kind: kind, Path: path, Type: typ, Small: kind == ir.SliceLenParam}
	}
	switch {
	case isKernelType(typ, "TensorMap"):
		descriptor := as(ir.TensorMapParam)
		descriptor.Size, descriptor.Align = 128, 64
		address := anyInteger
		address.Name = t.addParam(descriptor)
		v = t.zero(typ)
		v[0] = t.Leaf(ir.Input, ir.I64, &address)
		v[1] = t.wordParam(as(ir.TensorMapWordParam), ir.I64, anyInteger)
		return v
	case typ.Underlying() == types.Typ[types.Int]:
		param := as(ir.ValueParam)
		param.Small = true
		return value{t.wordParam(param, ir.I64, anyInteger)}
	case sizes.Sizeof(typ) == 0:
		return nil
	case isPlain(typ):
		return t.plainParameter(as(ir.ValueParam))
	}
	switch u := typ.Underlying().(type) {
	case *types.Slice:
		data, length := ir.InputInfo{Align: 1}, ir.InputInfo{Max: maxSliceLen}
		if t.launch.Limit != 0 {
			data.Align = 16
		}
		if sizes.Sizeof(u.Elem()) == 0 {
			length.Max = math.MaxInt64
		}
		address := t.wordParam(as(ir.SliceDataParam), ir.Ptr, data)
		n := t.wordParam(as(ir.SliceLenParam), ir.I64, length)
		return value{address, n, n}
	case *types.Pointer:
		return value{t.wordParam(as(ir.PointerParam), ir.Ptr, ir.InputInfo{Align: 1})}
	case *types.Struct:
		for field := range u.Fields() {
			v = append(v, t.parameter(path+"."+field.Name(), field.Type())...)
		}
	case *types.Array:
		for i := range u.Len() {
			v = append(v, t.parameter(fmt.Sprintf("%s[%d]", path, i), u.Elem())...)
		}
	default:
		t.refuse("pass numbers, bools, slices, pointers, or arrays and structs of these",
			"the parameter %s has the type %s, which cannot be sent to a GPU", path, t.typeName(typ))
	}
	return v
}

func (t *translator) plainParameter(param ir.Param) (v value) {
	size := sizes.Sizeof(param.Type)
	param.Size, param.Align = int(min(size, maxParamBytes+1)), int(sizes.Alignof(param.Type))
	name := t.addParam(param)
	for _, s := range t.layout(param.Type) {
		info := anyInteger
		info.Name, info.Offset, info.Size = name, s.offset, s.size
		if s.size < 4 {
			info.Min, info.Max = 0, 1<<(8*s.size)-1
		}
		v = append(v, t.fromMemory(s, t.Leaf(ir.Input, s.memoryType(), &info)))
	}
	return v
}

// special returns a special register, whose value is between lo and hi.
func (t *translator) special(name string, lo, hi int64) *ir.Value {
	if lo == hi {
		return t.int(lo)
	}
	if t.inputs[name] == nil {
		t.inputs[name] = t.Leaf(ir.Input, ir.I32, &ir.InputInfo{Name: name, Min: lo, Max: hi})
	}
	return t.Op(ir.ExtU, ir.I64, t.inputs[name])
}

// geometry returns %tid, %ntid, %ctaid or %nctaid along an axis.
func (t *translator) geometry(register string, axis int64) *ir.Value {
	least, most := int64(1), [3]int64{1024, 1024, 64}[axis]
	if t.launch.Block != [3]int{} {
		least = int64(max(t.launch.Block[axis], 1))
		most = least
	}
	blocks := [3]int64{math.MaxInt32, math.MaxUint16, math.MaxUint16}[axis]
	if t.launch.Limit != 0 {
		blocks = min(blocks, t.launch.Limit/least)
	}
	name := register + "." + "xyz"[axis:axis+1]
	switch register {
	case "%tid":
		return t.special(name, 0, most-1)
	case "%ntid":
		return t.special(name, least, most)
	case "%ctaid":
		return t.special(name, 0, blocks-1)
	}
	return t.special(name, 1, blocks)
}

func (t *translator) int(n int64) *ir.Value { return t.Const(ir.I64, n) }
