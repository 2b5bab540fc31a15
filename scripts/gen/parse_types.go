package main

import (
	"fmt"
	"math"
	"slices"

	"modernc.org/cc/v4"
)

var scalars = map[cc.Kind]string{
	cc.Char:      "byte",
	cc.UChar:     "byte",
	cc.Short:     "int16",
	cc.UShort:    "uint16",
	cc.Int:       "int32",
	cc.UInt:      "uint32",
	cc.Long:      "capi.Long", // narrower on Windows
	cc.LongLong:  "int64",
	cc.ULongLong: "uint64",
	cc.Float:     "float32",
	cc.Double:    "float64",
}

func scalar(name string, size int64) *Type {
	return &Type{Decl: Decl{Name: name}, Kind: Scalar, Size: size, Align: size}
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

// tagged returns a struct, union or enum, which it fills on first sight.
func (p *parser) tagged(kind Kind, keyword string, token cc.Token, c cc.Type, fill func(*Type)) *Type {
	tag := token.SrcStr()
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
		var value int64
		switch v := e.Value().(type) {
		case cc.Int64Value:
			value = int64(v)
		case cc.UInt64Value:
			value = int64(v)
		default:
			p.errorf("%s has no value", e.Token.SrcStr())
		}
		if value > math.MaxInt32 {
			t.Elem = scalar("uint32", 4)
		}
		p.api.Consts = append(p.api.Consts, &Const{Decl: p.decl(e.Token.SrcStr()), Type: t, Value: value})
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
		case !f.Anonymous():
			f.Name, f.Type = fieldName(f.C), asInteger(f.Type, f.C)
		case f.Type.Kind != Union || t.Kind != Struct:
			p.errorf("%s has an anonymous member that is not a union in a struct", t.C)
		case len(f.Type.Fields) == 1: // nothing is overlaid yet
			only := f.Type.Fields[0]
			f.C, f.Name, f.Type = only.C, only.Name, only.Type
		}
		t.Fields = append(t.Fields, f)
	}
}

func (p *parser) signature(function string, c *cc.FunctionType) Signature {
	if c.IsVariadic() {
		p.errorf("%s is variadic", function)
	}
	s := Signature{Result: p.convert(c.Result())}
	for i, param := range c.Parameters() {
		if param.Type().Kind() == cc.Void {
			break
		}
		name := param.Name()
		if name == "" {
			name = fmt.Sprint("arg", i)
		}
		t := asInteger(p.convert(param.Type().Decay()), name, function+"."+name)
		if t.Kind == Callback && t.C == "" { // declared in place
			t = scalar("uintptr", 8)
		}
		if t.Composite() && t.HasFloats() { // which capi.Frame would put in the wrong registers
			p.errorf("%s takes floats in a struct by value", function)
		}
		s.Params = append(s.Params, Param{paramName(name), t})
	}
	return s
}

// asInteger replaces the void pointer in t with uintptr, if one of the names
// is listed among the integers.
func asInteger(t *Type, names ...string) *Type {
	listed := slices.ContainsFunc(names, func(name string) bool { return slices.Contains(integers, name) })
	switch {
	case !listed || t.Kind != Pointer:
		return t
	case t.Elem.Kind == Void:
		return scalar("uintptr", 8)
	}
	return &Type{Kind: Pointer, Elem: asInteger(t.Elem, names...), Size: t.Size, Align: t.Align}
}
