package main

import (
	"fmt"
	"go/constant"
	"go/token"
	"math"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/purecuda/purecuda/internal/catalog"
)

var scalars = map[cc.Kind]string{
	cc.Char:      "byte",
	cc.UChar:     "byte",
	cc.Short:     "int16",
	cc.UShort:    "uint16",
	cc.Int:       "int32",
	cc.UInt:      "uint32",
	cc.Long:      "capi.Long", // narrower on Windows
	cc.ULong:     "ULong",
	cc.LongLong:  "int64",
	cc.ULongLong: "uint64",
	cc.Float:     "float32",
	cc.Double:    "float64",
}

// exactScalars are the typedefs that keep their width on every 64-bit system,
// whichever C type stands behind them.
var exactScalars = map[string]string{
	"size_t":     "uint64",
	"int32_t":    "int32",
	"int64_t":    "int64",
	"uint32_t":   "uint32",
	"uint64_t":   "uint64",
	"cuuint32_t": "uint32",
	"cuuint64_t": "uint64",
}

func scalar(name string, size int64) *Type {
	return &Type{Decl: Decl{Name: name}, Kind: Scalar, Size: size, Align: min(size, goAlign)}
}

// convert returns the model of a C type. A type with a name has only one.
func (p *parser) convert(c cc.Type) *Type {
	if d := c.Typedef(); d != nil {
		if name, ok := exactScalars[d.Name()]; ok {
			return scalar(name, c.Size())
		}
		if t, ok := p.typedefs[d.Name()]; ok {
			return t
		}
		if name, ok := renamed(catalog.ExternalTypes, d.Name()); ok && p.lib.owner(d.Position().Filename) == nil {
			return scalar(name, c.Size())
		}
	}
	switch c := c.(type) {
	case *cc.PointerType:
		return p.pointer(c.Elem())
	case *cc.ArrayType:
		return &Type{Kind: Array, Elem: p.convert(c.Elem()), Len: c.Len(), Size: c.Size(), Align: int64(c.Align())}
	case *cc.EnumType:
		return p.tagged(Enum, "enum", c.Tag(), c, func(t *Type) { p.enumerators(t, c) })
	case *cc.StructType:
		return p.tagged(Struct, "struct", c.Tag(), c, func(t *Type) { p.fields(t, c) })
	case *cc.UnionType:
		return p.tagged(Union, "union", c.Tag(), c, func(t *Type) { p.fields(t, c) })
	}
	if name, ok := scalars[c.Kind()]; ok {
		return scalar(name, c.Size())
	}
	if c.Kind() != cc.Void {
		p.errorf("no Go type for %s", c)
	}
	return &Type{Kind: Void}
}

func (p *parser) pointer(to cc.Type) *Type {
	t := &Type{Kind: Pointer, Size: 8, Align: 8}
	if f, ok := to.(*cc.FunctionType); ok {
		t.Kind, t.Signature = Callback, p.signature("", f)
		for i, param := range t.Params {
			t.Params[i].Type = asInteger(param.Type, "userData") // whatever the header calls it
		}
		return t
	}
	if s, ok := to.(*cc.StructType); ok && s.IsIncomplete() {
		tag := s.Tag()
		if p.tags[tag.SrcStr()] == nil {
			t.Kind = Handle
			p.tags[tag.SrcStr()] = t
		}
		if known := p.tags[tag.SrcStr()]; known.Kind == Handle {
			return known
		}
	}
	t.Elem = p.convert(to)
	return t
}

// tagged returns a struct, union or enum, and fills it in the first time.
func (p *parser) tagged(kind Kind, keyword string, tagToken cc.Token, c cc.Type, fill func(*Type)) *Type {
	tag := tagToken.SrcStr()
	if t, ok := p.tags[tag]; ok {
		return t
	}
	t := &Type{Kind: kind, Size: c.Size(), Align: int64(c.Align())}
	if tag != "" {
		t.Decl = p.decl(tag)
		t.C = keyword + " " + tag
		p.tags[tag] = p.declare(t)
	}
	fill(t)
	return t
}

func (p *parser) enumerators(t *Type, c *cc.EnumType) {
	t.Elem = scalar("int32", 4)
	for _, e := range c.Enumerators() {
		name, value := e.Token.SrcStr(), constantOf(e.Value())
		if value == nil {
			p.errorf("%s has no value", name)
			continue
		}
		if constant.Compare(value, token.GTR, constant.MakeInt64(math.MaxInt32)) {
			t.Elem = scalar("uint32", 4)
		}
		if p.owner.skips(name) {
			continue
		}
		p.api.Consts = append(p.api.Consts, &Const{Decl: p.decl(name), Type: t, Value: value})
	}
}

// A composite is a C struct or union.
type composite interface {
	NumFields() int
	FieldByIndex(int) *cc.Field
}

func (p *parser) fields(t *Type, c composite) {
	for i := range c.NumFields() {
		cf := c.FieldByIndex(i)
		if cf.IsBitfield() {
			p.errorf("%s is a bit-field, which gcc and Microsoft's compiler lay out differently", cf.Name())
		}
		f := &Field{C: cf.Name(), Type: p.convert(cf.Type()), Offset: cf.Offset(), Overlaid: t.Kind == Union}
		switch {
		case p.lib.matches(p.lib.UsedFields, t.C+"."+f.C):
			f.Name = camel(f.C)
		case !f.Anonymous():
			f.Name, f.Type = fieldName(f.C), asInteger(f.Type, f.C)
		case f.Type.Kind != Union || t.Kind != Struct:
			p.errorf("%s has an anonymous member that is not a union in a struct", t.C)
		case len(f.Type.Fields) == 1: // a union of one member is just that member
			only := f.Type.Fields[0]
			f.C, f.Name, f.Type = only.C, only.Name, only.Type
		}
		t.Fields = append(t.Fields, f)
	}
}

// maxWords is ffi.MaxArgs. Importing that package would make the generator depend on purego.
const maxWords = 24

func (p *parser) signature(function string, c *cc.FunctionType) Signature {
	if c.IsVariadic() {
		p.errorf("%s is variadic", function)
	}
	s := Signature{Result: p.convert(c.Result())}
	var words int64
	for i, param := range c.Parameters() {
		if param.Type().Kind() == cc.Void {
			break
		}
		name := param.Name()
		if name == "" {
			name = fmt.Sprint("arg", i)
		}
		t := p.asDevicePointer(asInteger(p.convert(param.Type().Decay()), name, function+"."+name), function+"."+name)
		if t.Kind == Callback && t.C == "" { // a function pointer with no typedef
			t = scalar("uintptr", 8)
		}
		if t.HasFloats() && (t.Composite() || strings.HasPrefix(t.Name, "complex")) { // which ffi.Struct cannot pass
			p.errorf("%s takes floats in a struct by value", function)
		}
		words += (t.Size + 7) / 8
		s.Params = append(s.Params, Param{paramName(name), t})
	}
	if words > maxWords {
		p.errorf("%s takes %d words of arguments, and the limit is %d", function, words, maxWords)
	}
	return s
}

// asDevicePointer replaces a pointer with a GPU address, if the catalogue lists its parameter.
func (p *parser) asDevicePointer(t *Type, param string) *Type {
	switch address := scalar("cu.DevicePtr", 8); {
	case t.Kind != Pointer || p.lib.matches(p.lib.HostPointers, param):
	case p.lib.matches(p.lib.DevicePointers, param):
		return address
	case p.lib.matches(p.lib.DeviceResults, param):
		return &Type{Kind: Pointer, Elem: address, Size: t.Size, Align: t.Align}
	}
	return t
}

// asInteger replaces the void pointer in t with uintptr, if one of the names
// is listed in [catalog.Integers].
func asInteger(t *Type, names ...string) *Type {
	listed := slices.ContainsFunc(names, func(name string) bool { return slices.Contains(catalog.Integers, name) })
	switch {
	case !listed || t.Kind != Pointer:
		return t
	case t.Elem.Kind == Void:
		return scalar("uintptr", 8)
	}
	return &Type{Kind: Pointer, Elem: asInteger(t.Elem, names...), Size: t.Size, Align: t.Align}
}
