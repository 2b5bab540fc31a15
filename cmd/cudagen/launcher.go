package main

import (
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/purecuda/purecuda/internal/compiler"
)

// launcher is what the generated file has for one kernel.
type launcher struct {
	name   string // of the kernel
	goName string // the same in Go's style, from which the functions' names are made
	inGo   bool
	block  [3]int
	params []param
	args   []argument

	image            int
	entry, fastEntry string
}

// param is a parameter of the kernel, after its kernel.Thread.
type param struct {
	name               string
	launchType, goType string // in the launch function and in the run function
}

// argument is a parameter of the PTX.
type argument struct {
	kind    compiler.ParamKind
	param   int    // which of the launcher's parameters it comes from
	path    string // within that, such as ".Weights" or "[1]"
	isInt   bool
	element string // of a tensor map
}

// maxArguments is more than fit in a launch's 4 KiB.
const maxArguments = 4096

var errInvalidType = errors.New("a type in its signature does not compile")

// addGoKernel adds the launcher of a function written in Go.
func (f *goFile) addGoKernel(k compiler.Kernel) error {
	signature := k.Func.Signature()
	params := slices.Collect(signature.Params().Variables())
	switch {
	case len(params) > 0 && params[0].Type() == types.Typ[types.Invalid]:
		return errInvalidType
	case len(params) == 0 || !isKernelType(params[0].Type(), "Thread"):
		return errors.New("its first parameter must be a kernel.Thread")
	case signature.Results().Len() > 0:
		return errors.New("it cannot have results; store them through a slice or a pointer parameter")
	case signature.Variadic():
		return errors.New("it cannot be variadic; take a slice")
	}

	l := &launcher{name: k.Func.Name(), goName: k.Func.Name(), inGo: true, block: k.Block}
	for i, p := range params[1:] {
		if err := f.flatten(l, i, "", p.Type()); err != nil {
			return fmt.Errorf("parameter %s%w", p.Name(), err)
		}
		l.params = append(l.params, param{p.Name(), f.launchType(p.Type()), f.typeName(p.Type())})
	}
	l.args = append(l.args, argument{kind: compiler.PanicRecord}, argument{kind: compiler.PanicTag})
	f.launchers = append(f.launchers, l)
	return nil
}

func isKernelType(t types.Type, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == kernelPath
}

// sizes is how the GPU lays out Go's types.
var sizes = types.SizesFor("gc", "amd64")

// flatten adds the arguments for part of a parameter, as the compiler does. Its
// error starts with the path to the part that cannot be passed.
func (f *goFile) flatten(l *launcher, param int, path string, t types.Type) error {
	add := func(a argument) {
		a.param, a.path = param, path
		l.args = append(l.args, a)
	}
	element := func(of types.Type) error {
		switch bad := notPlain(of); {
		case bad == types.Typ[types.Invalid]:
			return fmt.Errorf("%s: %w", path, errInvalidType)
		case bad != nil:
			return fmt.Errorf("%s: a buffer cannot hold a %s; keep the data in one slice, and hold indices into it", path, f.describe(bad))
		case sizes.Sizeof(of) == 0:
			return fmt.Errorf("%s: a buffer cannot hold %s, which has no size", path, f.describe(of))
		}
		return nil
	}
	if len(l.args) > maxArguments {
		return errors.New(": too many slices and pointers for one launch")
	}

	switch u := t.Underlying().(type) {
	case *types.Slice:
		add(argument{kind: compiler.SliceData})
		add(argument{kind: compiler.SliceLen})
		return element(u.Elem())
	case *types.Pointer:
		if isKernelType(u.Elem(), "TensorMap") {
			return fmt.Errorf("%s: take the kernel.TensorMap itself, not a pointer to it", path)
		}
		add(argument{kind: compiler.Pointer})
		return element(u.Elem())
	}
	switch {
	case isKernelType(t, "TensorMap"):
		add(argument{kind: compiler.TensorMap})
		add(argument{kind: compiler.TensorMapWord, element: f.typeName(types.Unalias(t).(*types.Named).TypeArgs().At(0))})
		return nil
	case isKernelType(t, "Thread"):
		return fmt.Errorf("%s: only the first parameter is a kernel.Thread", path)
	case notPlain(t) == nil:
		if sizes.Sizeof(t) > 0 {
			add(argument{kind: compiler.Value, isInt: t.Underlying() == types.Typ[types.Int]})
		}
		return nil
	}

	switch u := t.Underlying().(type) {
	case *types.Struct:
		for field := range u.Fields() {
			if field.Name() == "_" {
				return fmt.Errorf("%s: a struct with slices or pointers cannot have a blank field; name it", path)
			}
			if err := f.flatten(l, param, path+"."+field.Name(), field.Type()); err != nil {
				return err
			}
		}
		return nil
	case *types.Array:
		for i := range u.Len() {
			if err := f.flatten(l, param, fmt.Sprintf("%s[%d]", path, i), u.Elem()); err != nil {
				return err
			}
		}
		return nil
	}
	return fmt.Errorf("%s: %w", path, f.cannotPass(t))
}

func (f *goFile) cannotPass(t types.Type) error {
	remedy := "pass numbers, and arrays, structs, slices and pointers made of them"
	switch u := t.Underlying().(type) {
	case *types.Signature, *types.Interface:
		remedy = "for each behaviour, mark a function that passes it to a shared one"
	case *types.Basic:
		if u.Kind() == types.Invalid {
			return errInvalidType
		}
		if u.Kind() == types.String {
			remedy = "take a []byte"
		}
	}
	return fmt.Errorf("a %s cannot be passed to a GPU; %s", f.describe(t), remedy)
}

// notPlain returns the first part of t that is not a number or a bool, or nil.
func notPlain(t types.Type) types.Type {
	switch u := t.Underlying().(type) {
	case *types.Basic:
		if u.Info()&(types.IsNumeric|types.IsBoolean) != 0 {
			return nil
		}
		return u
	case *types.Array:
		if u.Len() == 0 {
			return nil
		}
		return notPlain(u.Elem())
	case *types.Struct:
		for field := range u.Fields() {
			if bad := notPlain(field.Type()); bad != nil {
				return bad
			}
		}
		return nil
	}
	return t
}

// launchType returns the type that a launch function takes for a kernel's t, in
// which a buffer stands for each slice and pointer.
func (f *goFile) launchType(t types.Type) string {
	if notPlain(t) == nil {
		return f.typeName(t)
	}
	if isKernelType(t, "TensorMap") {
		return f.qualify(tilePath, "TensorMap")
	}
	switch u := t.Underlying().(type) {
	case *types.Array:
		return fmt.Sprintf("[%d]%s", u.Len(), f.launchType(u.Elem()))
	case *types.Struct:
		return f.deviceStruct(t, u)
	}
	return f.bufferOf(f.typeName(t.Underlying().(interface{ Elem() types.Type }).Elem()))
}

func (f *goFile) bufferOf(element string) string {
	return f.qualify(allocPath, "Buffer") + "[" + element + "]"
}

// deviceType is a struct with buffers, declared for one with slices or pointers.
type deviceType struct {
	of                       types.Type
	name, original, declared string
}

func (f *goFile) deviceStruct(t types.Type, u *types.Struct) string {
	if i := slices.IndexFunc(f.deviceTypes, func(d deviceType) bool { return types.Identical(d.of, t) }); i >= 0 {
		return f.deviceTypes[i].name
	}
	declared := "struct {\n"
	for field := range u.Fields() {
		declared += field.Name() + " " + f.launchType(field.Type()) + "\n"
	}
	declared += "}"
	named, ok := types.Unalias(t).(*types.Named)
	if !ok {
		return declared
	}

	// Matrix[float32] gives DeviceMatrixFloat32, and geo.Mesh gives DeviceGeoMesh.
	name := "device"
	if named.Obj().Exported() {
		name = "Device"
	}
	for word := range strings.FieldsFuncSeq(f.describe(named), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		name += capitalize(word)
	}
	f.deviceTypes = append(f.deviceTypes, deviceType{t, name, f.describe(named), declared})
	return name
}

// function returns the name of one of the kernel's functions, such as launchScale.
func (l *launcher) function(verb string) string {
	if token.IsExported(l.goName) {
		verb = capitalize(verb)
	}
	return verb + capitalize(l.goName)
}

func capitalize(word string) string {
	first, size := utf8.DecodeRuneInString(word)
	return string(unicode.ToUpper(first)) + word[size:]
}
