package ptx

import (
	"slices"
	"strconv"
	"strings"
)

// Checked is a module that has passed [Check].
type Checked struct {
	*Module
	symbols map[string]*symbol
	order   []*symbol // as first declared

	localReferents map[reference]*Variable // those declared in functions
	dynamicAlign   int                     // of dynamic shared memory, or 0 if the module declares none
}

// reference is a name in a variable's initializer.
type reference struct {
	in   *Variable
	name Name
}

// symbol is a name at the top level of a module.
type symbol struct {
	variable *Variable
	function *Function // the definition, if there is one
	alias    *symbol   // the function that this is another name for
	index    int       // in Decls, of the first declaration
	uses     []*symbol // what its body or initializer names
	used     bool
	shared   []*Variable // itself, or those that its body declares
}

// Check makes those checks of NVIDIA's assembler that hold for any GPU: the
// target suits the version, every instruction exists, every name is declared
// once and before its use, and initializers and sizes fit. It does not check an
// instruction's modifiers or the types of its operands. Its errors are of type [*Error].
func Check(m *Module) (*Checked, error) {
	c := &checker{Checked: &Checked{Module: m, symbols: map[string]*symbol{}, localReferents: map[reference]*Variable{}}, locals: map[string][]local{}}
	if err := try(func() {
		checkHeader(m)
		for i, d := range m.Decls {
			c.declaration(i, d)
		}
	}); err != nil {
		return nil, err
	}
	return c.Checked, nil
}

// Function returns the function with the given name, or nil. It follows an
// alias, and prefers a definition to a declaration.
func (c *Checked) Function(name string) *Function {
	switch s := c.symbols[name]; {
	case s == nil:
		return nil
	case s.alias != nil:
		return s.alias.function
	default:
		return s.function
	}
}

// Variable returns the variable declared outside any function with the given
// name, or nil. It prefers a definition to an .extern declaration.
func (c *Checked) Variable(name string) *Variable {
	if s := c.symbols[name]; s != nil {
		return s.variable
	}
	return nil
}

// Referent returns the variable that a name in v's initializer refers to, or nil.
func (c *Checked) Referent(v *Variable, name Name) *Variable {
	if local := c.localReferents[reference{v, name}]; local != nil {
		return local
	}
	return c.Variable(string(name))
}

// FunctionAddress returns the number that stands for a function's address in a
// simulation, or 0 if the module has no function of that name.
func (c *Checked) FunctionAddress(name string) uint64 {
	if c.Function(name) == nil {
		return 0
	}
	return uint64(1+c.symbols[name].index) << 4
}

// Unresolved returns the functions that only linking with other code can supply.
func (c *Checked) Unresolved() (names []string) {
	for _, s := range c.order {
		if f := s.function; f != nil && f.Body == nil && s.alias == nil && (f.Linkage != Extern || s.used && !IsSystemCall(f.Name)) {
			names = append(names, f.Name)
		}
	}
	return names
}

// IsSystemCall reports whether the driver itself defines the named function.
func IsSystemCall(name string) bool {
	switch name {
	case "vprintf", "vfprintf", "malloc", "free", "__assertfail", "__profile", "cudaGraphLaunch", "cudaGraphSetConditional":
		return true
	}
	return strings.HasPrefix(name, "__cuda_syscall") || strings.HasPrefix(name, "cnp") || strings.HasPrefix(name, "cudaGraphKernelNode")
}

type checker struct {
	*Checked
	current *symbol
	locals  map[string][]local // the innermost declaration of each name is last
	scope   []string           // the keys of locals that the open blocks have added, in order
	depth   int
}

// local is a name inside a function. A range of registers has the key "%r<".
type local struct {
	depth    int
	variable *Variable // nil for a label
}

func (c *checker) add(name string, index int) *symbol {
	s := &symbol{index: index}
	c.symbols[name] = s
	c.order = append(c.order, s)
	return s
}

func (c *checker) declaration(index int, d Decl) {
	switch d := d.(type) {
	case *Variable:
		c.globalVariable(index, d)
	case *Function:
		c.function(index, d)
	case *Alias:
		name, target := c.symbols[d.Name], c.symbols[d.Target]
		if name == nil || name.function == nil || name.function.Body != nil || target == nil || target.function == nil {
			failf(d.Line, ".alias needs a declared function without a body, and a declared function")
		}
		name.alias, name.uses = target, []*symbol{target}
	}
}

func (c *checker) globalVariable(index int, v *Variable) {
	if v.Space == Param || c.Version >= 30 && (v.Space == Reg || v.Space == Local) {
		failf(v.Line, "%s is in .%s, which is not allowed outside a function", v.Name, v.Space)
	}
	c.current = new(symbol)
	c.variable(v)
	key := localKey(v)
	s := c.symbols[key]
	switch {
	case s == nil:
		s = c.add(key, index)
	case s.variable == nil || s.variable.Linkage != Extern && v.Linkage != Extern:
		failf(v.Line, "duplicate definition of '%s'", v.Name)
	case v.Linkage == Extern:
		return
	}
	s.variable, s.uses, s.shared = v, c.current.uses, c.current.shared
}

func (c *checker) variable(v *Variable) {
	switch {
	case v.Type == Pred && v.Space != Reg:
		failf(v.Line, "the predicate %s must be in .reg", v.Name)
	case v.Size() == 0 && v.Linkage != Extern && v.Space != Param:
		failf(v.Line, "%s has no size and is not .extern", v.Name)
	case v.Space == Reg && len(v.Dims) > 0:
		failf(v.Line, "the array %s cannot be in .reg", v.Name)
	}
	if v.Space == Shared {
		c.current.shared = append(c.current.shared, v)
		if v.Size() == 0 {
			c.dynamicAlign = max(c.dynamicAlign, v.Alignment(), 16)
		}
	}
	_, relocations, err := v.Data()
	if err != nil {
		panic(err)
	}
	for _, r := range relocations {
		c.use(r.Symbol.Name, v.Line)
		if list := c.locals[string(r.Symbol.Name)]; len(list) > 0 {
			c.localReferents[reference{v, r.Symbol.Name}] = list[len(list)-1].variable
		}
	}
}

func (c *checker) function(index int, f *Function) {
	s := c.symbols[f.Name]
	switch {
	case f.Linkage == Extern && f.Body != nil:
		failf(f.Line, "%s is .extern, and has a body", f.Name)
	case s == nil:
		s = c.add(f.Name, index)
		s.function = f
	case s.function == nil || s.function.Kernel != f.Kernel || s.function.Body != nil && f.Body != nil:
		failf(f.Line, "duplicate definition of '%s'", f.Name)
	}
	if f.Kernel {
		checkKernel(f, c.Version)
	}
	if f.Body != nil {
		s.function, c.current = f, s
		c.block(f.Body, slices.Concat(f.Results, f.Params))
	}
}

func checkKernel(f *Function, version Version) {
	var size int64
	for _, p := range f.Params {
		if p.Space != Param || p.Size() == 0 {
			failf(p.Line, "the kernel parameter %s must be in .param and have a size", p.Name)
		}
		size = alignUp(size, p.Alignment()) + p.Size()
	}
	limit := int64(4352)
	if version >= 81 {
		limit = 32764
	}
	if size > limit {
		failf(f.Line, "the parameters of %s have %d bytes, and the limit in PTX %s is %d", f.Name, size, version, limit)
	}

	most, hasMost := f.Directive("maxntid")
	exact, hasExact := f.Directive("reqntid")
	if hasMost && hasExact {
		failf(f.Line, "%s has both .maxntid and .reqntid", f.Name)
	}
	if slices.Contains(most, 0) || slices.Contains(exact, 0) {
		failf(f.Line, "%s asks for a block of no threads", f.Name)
	}
}

func alignUp(n int64, align int) int64 { return (n + int64(align) - 1) / int64(align) * int64(align) }

func (c *checker) block(b *Block, params []*Variable) {
	c.depth++
	outer := len(c.scope)
	for _, v := range params {
		if v.Name != "_" {
			c.declare(v.Name, v, v.Line)
		}
	}
	for _, s := range b.Statements { // a label can be used before its place
		switch s := s.(type) {
		case *Label:
			c.declare(s.Name, nil, s.Line)
		case *Prototype:
			c.declare(s.Name, nil, s.Line)
		case *Targets:
			c.declare(s.Name, nil, s.Line)
		}
	}
	for _, s := range b.Statements {
		c.statement(s)
	}
	for _, key := range c.scope[outer:] {
		c.locals[key] = c.locals[key][:len(c.locals[key])-1]
	}
	c.scope = c.scope[:outer]
	c.depth--
}

func localKey(v *Variable) string {
	if v.Count > 0 {
		return v.Name + "<"
	}
	return v.Name
}

func (c *checker) declare(key string, v *Variable, line int) {
	if c.depthOf(key) == c.depth {
		failf(line, "duplicate definition of '%s'", strings.TrimSuffix(key, "<"))
	}
	c.locals[key] = append(c.locals[key], local{c.depth, v})
	c.scope = append(c.scope, key)
}

// splitNumber separates "%r12" into "%r<", the key of its range, and 12.
func splitNumber(name string) (key string, n int, ok bool) {
	prefix := strings.TrimRight(name, "0123456789")
	n, err := strconv.Atoi(name[len(prefix):])
	return prefix + "<", n, err == nil
}

// depthOf returns the depth of the innermost block that declares name, or 0.
func (c *checker) depthOf(name string) (depth int) {
	if list := c.locals[name]; len(list) > 0 {
		depth = list[len(list)-1].depth
	}
	if key, n, ok := splitNumber(name); ok {
		for _, l := range slices.Backward(c.locals[key]) {
			if n < l.variable.Count {
				return max(depth, l.depth)
			}
		}
	}
	return depth
}

func (c *checker) statement(s Statement) {
	switch s := s.(type) {
	case *Block:
		c.block(s, nil)
	case *Variable:
		c.variable(s)
		c.declare(localKey(s), s, s.Line)
	case *Targets:
		for _, name := range s.Names {
			if s.Calls { // a table may name the labels of inner blocks
				c.use(Name(name), s.Line)
			}
		}
	case *Instruction:
		if !isOpcode(s.Opcode) {
			failf(s.Line, "not the name of any known instruction: '%s'", s.Opcode)
		}
		c.use(s.Guard.Predicate, s.Line)
		c.operands(s.Line, s.Operands...)
	}
}

func (c *checker) operands(line int, operands ...Operand) {
	for _, o := range operands {
		switch o := o.(type) {
		case Name:
			c.use(o, line)
		case Not:
			c.use(o.Name, line)
		case Negated:
			c.use(o.Name, line)
		case Symbol:
			c.use(o.Name, line)
		case Element:
			c.use(o.Array, line)
			c.use(o.Index, line)
		case Address:
			c.use(o.Base, line)
			c.operands(line, o.Rest...)
		case Pair:
			c.operands(line, o.First, o.Second)
		case Vector:
			c.operands(line, o...)
		case List:
			c.operands(line, o...)
		}
	}
}

func (c *checker) use(selected Name, line int) {
	name, _ := selected.Split()
	if name == "" || name == "_" || c.depthOf(name) > 0 {
		return
	}
	s := c.symbols[name]
	if key, n, ok := splitNumber(name); s == nil && ok && c.symbols[key] != nil && n < c.symbols[key].variable.Count {
		s = c.symbols[key]
	}
	switch {
	case s != nil:
		c.current.uses = append(c.current.uses, s)
		s.used = true
	case !isSpecialRegister(name):
		failf(line, "unknown symbol '%s'", name)
	}
}
