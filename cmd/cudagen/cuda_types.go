package main

import (
	"errors"
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// typeMapper finds the Go type for each type of CUDA C. For a struct, that is the
// package's type of the same name, once its layout has been checked.
type typeMapper struct {
	file    *goFile
	probe   *probe
	matched map[string]types.Type // the Go type that each struct has been checked against
}

var goKinds = map[string]types.BasicKind{
	"bool": types.Bool, "char": types.Uint8, "signed char": types.Int8, "unsigned char": types.Uint8,
	"short": types.Int16, "unsigned short": types.Uint16, "int": types.Int32, "unsigned": types.Uint32,
	"long long": types.Int64, "unsigned long long": types.Uint64, "float": types.Float32, "double": types.Float64,
}

// halves are CUDA's 16-bit floats, and their names in package alloc.
var halves = map[string]string{"__half": "Float16", "__nv_bfloat16": "BFloat16"}

var vectorName = regexp.MustCompile(`^(u?)(char|short|int|longlong|float|double|__half|__nv_bfloat16)([1-4])$`)

// asArray returns a vector such as float4 as the array that it is laid out as, and
// any other type unchanged.
func asArray(t *cType) *cType {
	m := vectorName.FindStringSubmatch(t.name)
	if t.kind != cStruct || m == nil {
		return t
	}
	element := &cType{kind: cBuiltin, name: strings.Replace(m[2], "longlong", "long long", 1)}
	switch {
	case halves[m[2]] != "":
		element.kind = cStruct
	case m[1] == "u":
		element.name = strings.TrimSuffix("unsigned "+element.name, " int")
	case m[2] == "char":
		element.name = "signed char"
	}
	return &cType{kind: cArray, length: int64(m[3][0] - '0'), element: element}
}

// parameter returns the type that a launch function takes for a kernel's t.
func (m *typeMapper) parameter(t *cType) (string, error) {
	switch {
	case t.name == "tile::TensorMap" || t.name == "CUtensorMap_st":
		return m.file.qualify(tilePath, "TensorMap"), nil
	case t.kind != cPointer:
		return m.value(t)
	case t.element.name == "void":
		return m.file.bufferOf("byte"), nil
	}
	element, err := m.value(t.element)
	return m.file.bufferOf(element), err
}

func (m *typeMapper) value(t *cType) (string, error) {
	t = asArray(t)
	kind, isNumber := goKinds[t.name]
	switch {
	case t.kind == cPointer:
		return m.file.qualify(cuPath, "DevicePtr"), nil
	case t.kind == cArray:
		element, err := m.value(t.element)
		return fmt.Sprintf("[%d]%s", t.length, element), err
	case t.kind == cBuiltin && isNumber:
		return types.Typ[kind].Name(), nil
	case t.kind != cStruct:
		return "", fmt.Errorf("its type (mangled: %v) has no form in Go; use numbers, arrays, pointers and structs that are not templates", t)
	case halves[t.name] != "":
		return m.file.qualify(allocPath, halves[t.name]), nil
	}

	unqualified := t.name[strings.LastIndex(t.name, ":")+1:]
	scope := m.file.pkg.Scope()
	for _, name := range append([]string{unqualified}, scope.Names()...) {
		if object, ok := scope.Lookup(name).(*types.TypeName); ok && loosely(name) == loosely(unqualified) {
			return name, m.match(object.Type(), t)
		}
	}
	return "", fmt.Errorf("declare a Go struct called %s in package %s, with the fields of struct %v", camelCase(unqualified), m.file.pkg.Name(), t)
}

// loosely is a name without what differs between the styles of C and Go.
func loosely(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// match returns an error unless a Go type has the layout and the meaning of a C type.
func (m *typeMapper) match(goType types.Type, t *cType) error {
	original := t
	t = asArray(t)
	var ok bool
	switch u := goType.Underlying().(type) {
	case *types.Basic:
		kind := u.Kind()
		switch kind { // these have 64 bits wherever there is a GPU
		case types.Int:
			kind = types.Int64
		case types.Uint, types.Uintptr:
			kind = types.Uint64
		}
		ok = t.kind == cBuiltin && (kind == goKinds[t.name] || t.name == "char" && kind == types.Int8) ||
			t.kind == cPointer && kind == types.Uint64 ||
			halves[t.name] != "" && strings.HasSuffix(types.Unalias(goType).String(), "alloc."+halves[t.name])
	case *types.Array:
		if t.kind == cArray && t.length == u.Len() {
			return m.match(u.Elem(), t.element)
		}
	case *types.Struct:
		if original.kind == cStruct {
			return m.matchStruct(goType, u, original)
		}
	}
	if ok {
		return nil
	}
	hint := ""
	if t.kind == cPointer {
		hint = "; a pointer is a cu.DevicePtr"
	} else if kind, isNumber := goKinds[t.name]; isNumber {
		hint = ", which is Go's " + types.Typ[kind].Name()
	}
	return fmt.Errorf("it is %s in Go and %v in C%s", m.file.describe(goType), original, hint)
}

func (m *typeMapper) matchStruct(goType types.Type, u *types.Struct, t *cType) error {
	if known := m.matched[t.name]; known != nil && types.Identical(known, goType) {
		return nil
	}
	goName := m.file.describe(goType)
	if bad := notPlain(goType); bad != nil {
		return fmt.Errorf("%s holds a %s, which a GPU cannot use; an address is a cu.DevicePtr", goName, m.file.describe(bad))
	}

	// Ask for the type and the offset of each way that C might spell each field.
	fields := slices.Collect(u.Fields())
	var owners []int
	var typeQuestions, numberQuestions []string
	for i, field := range fields {
		for _, name := range spellings(field.Name()) {
			member := m.probe.field(t.expression, name)
			owners, typeQuestions, numberQuestions = append(owners, i), append(typeQuestions, member+"::type"), append(numberQuestions, member+"::offset_")
		}
	}
	cTypes, numbers, err := m.probe.ask(typeQuestions, append(numberQuestions, "sizeof("+t.expression+")"))
	if err != nil {
		return err
	}

	for i, offset := range sizes.Offsetsof(fields) {
		if fields[i].Name() == "_" {
			continue
		}
		err := errors.New("the C struct has no field of that name; call it _ if it is padding")
		for answer, owner := range owners {
			if owner != i || numbers[answer] < 0 {
				continue
			}
			if err = m.match(fields[i].Type(), cTypes[answer]); err == nil && numbers[answer] != offset {
				err = fmt.Errorf("it is at byte %d in Go and %d in C%s", offset, numbers[answer], paddingAdvice(numbers[answer]-offset, "before it"))
			}
			break
		}
		if err != nil {
			return fmt.Errorf("%s.%s: %w", goName, fields[i].Name(), err)
		}
	}
	if inGo, inC := sizes.Sizeof(goType), numbers[len(numbers)-1]; inGo != inC {
		return fmt.Errorf("%s has %d bytes in Go and %d in C%s", goName, inGo, inC, paddingAdvice(inC-inGo, "at the end"))
	}
	if m.matched == nil {
		m.matched = map[string]types.Type{}
	}
	m.matched[t.name] = goType
	return nil
}

func paddingAdvice(missing int64, where string) string {
	if missing < 0 {
		return "; check the order of the fields"
	}
	return fmt.Sprintf("; if no field is missing or out of order, add _ [%d]byte %s", missing, where)
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// spellings returns RowCount, rowCount, row_count and rowcount for the field RowCount.
func spellings(field string) (names []string) {
	if field == "_" {
		return nil
	}
	snake := strings.ToLower(wordStart.ReplaceAllString(field, "${1}_$2"))
	for _, name := range []string{field, strings.ToLower(field[:1]) + field[1:], capitalize(field), snake, strings.ToLower(field)} {
		if !slices.Contains(names, name) && !isCKeyword(name) && regexp.MustCompile(`^\w+$`).MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}
