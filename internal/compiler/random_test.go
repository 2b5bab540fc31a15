package compiler

// This file writes random Go programs for TestAgainstNative. They lean toward what
// the optimiser reasons about: small ranges, boundaries, loops and indices.
//
// A statement has a line to itself and at most one operation that can panic, and
// its expressions have no effects, so Go leaves nothing about them unspecified.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const randomHelpers = `package generated

import (
	"iter"
	"math"
)

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

type record struct {
	a int8
	b [3]uint16
	c int
	d float32
	e bool
}

func (r *record) bump(n int) { r.a++; r.c += n; r.b[n&1] ^= uint16(n); r.e = !r.e }
func (r record) sum() int    { return int(r.a) + int(r.b[0]) + int(r.b[1]) + int(r.b[2]) + r.c + pick(r.e, 1, 0) }

func pick[T any](c bool, x, y T) T {
	if c {
		return x
	}
	return y
}

func ordered[T integer](x, y T) (T, T) {
	if x > y {
		return y, x
	}
	return x, y
}

func whole[T float32 | float64](x T) int {
	if x > -1e15 && x < 1e15 {
		return int(x)
	}
	return -1
}

func bitsOf[T float32 | float64](x T) uint64 {
	if x != x {
		return 1
	}
	return math.Float64bits(float64(x))
}

func float(bits uint64) float64 { return math.Float64frombits(bits) }

func count(from, to, step int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := from; i < to; i += step {
			if !yield(i) {
				return
			}
		}
	}
}
`

var (
	integerTypes = strings.Fields("int int int int int int32 int32 uint32 uint64 uint int64 int8 uint8 int16 uint16")
	floatTypes   = []string{"float32", "float64"}
)

type randomVariable struct {
	name, typ string
	fixed     bool // a loop's counter or a parameter, which is not assigned
}

type generator struct {
	*rand.Rand
	text      strings.Builder
	variables []randomVariable // in scope
	counters  []string
	labels    []string
	names     int
	budget    int // of statements
}

func randomProgram(name string, seed uint64) string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), budget: 24}
	g.variables = []randomVariable{{"id", "int", true}, {"n", "int", true}}
	g.line("package generated\n\nfunc %s(id, n int, in, out []uint64) {", name)
	g.line("var hash uint64\nvar table [8]int\nvar r, other record\nwindow, pointer := in, &r\n_ = window")
	for i := range 6 {
		typ := g.anyType()
		if strings.HasPrefix(typ, "float") {
			g.declare(typ, fmt.Sprintf("%s(float(in[%d]))", typ, i))
		} else {
			g.declare(typ, fmt.Sprintf("%s(in[%d])", typ, i))
		}
	}
	for g.budget > 0 {
		g.statement(3)
	}
	for _, v := range g.variables {
		g.observe(v.name, v.typ)
	}
	g.line("out[61] = uint64(table[0] + table[3]*3 + table[4]*5 + table[7]*7)")
	g.line("out[62] = uint64(r.sum()*3+other.sum()+pointer.c) + bitsOf(r.d)\nout[63] = hash\n}")
	return g.text.String()
}

func (g *generator) line(format string, args ...any) { fmt.Fprintf(&g.text, format+"\n", args...) }

func (g *generator) one(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) anyType() string {
	if g.IntN(7) == 0 {
		return g.one(floatTypes...)
	}
	return g.one(integerTypes...)
}

func (g *generator) newName(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func (g *generator) declare(typ, value string) string {
	name := g.newName("v")
	g.line("%s := %s\n_ = %[1]s", name, value)
	g.variables = append(g.variables, randomVariable{name, typ, false})
	return name
}

func (g *generator) observe(expr, typ string) {
	if strings.HasPrefix(typ, "float") {
		g.line("hash = hash*31 + bitsOf(%s)", expr)
	} else {
		g.line("hash = hash*31 + uint64(%s)", expr)
	}
}

// variable returns a variable, most likely a recent one, converted to a type.
func (g *generator) variable(typ string) string {
	v := g.variables[max(g.IntN(len(g.variables)), g.IntN(len(g.variables)))]
	switch {
	case v.typ == typ:
		return v.name
	case strings.HasPrefix(v.typ, "float") && !strings.HasPrefix(typ, "float"):
		return fmt.Sprintf("%s(whole(%s))", typ, v.name)
	}
	return fmt.Sprintf("%s(%s)", typ, v.name)
}

// constant returns a constant of a type that is not zero.
func (g *generator) constant(typ string) string {
	if strings.HasPrefix(typ, "float") {
		return g.one("1", "-1", "0.5", "3", "0.1", "8", "1e30", "1e-30")
	}
	bits, signed := 64, typ[0] == 'i'
	_, _ = fmt.Sscanf(strings.TrimLeft(typ, "uint"), "%d", &bits) // int and uint have no number
	if signed {
		bits--
	}
	text := fmt.Sprint(1 + g.IntN(9))
	if g.IntN(3) == 0 {
		powers := slices.DeleteFunc([]int{2, 4, 5, 7, 8, 15, 16, 30, 31, 32, 33, 62, 63, 64}, func(p int) bool { return p > bits })
		power := powers[g.IntN(len(powers))]
		if text = fmt.Sprintf("(1<<%d - 1)", power); power < bits && g.IntN(2) == 0 {
			text = fmt.Sprintf("(1 << %d)", power)
		}
	}
	if signed && g.IntN(4) == 0 {
		return "(-" + text + ")"
	}
	return text
}

func (g *generator) operand(typ string, depth int) string {
	if g.IntN(2) == 0 {
		return g.constant(typ)
	}
	return g.expression(typ, depth)
}

// expression returns an expression that is not constant, and cannot panic.
func (g *generator) expression(typ string, depth int) string {
	if depth == 0 || g.IntN(5) == 0 {
		return g.variable(typ)
	}
	x, y := g.expression(typ, depth-1), g.operand(typ, depth-1)
	switch kind := g.IntN(16); {
	case kind == 0:
		return fmt.Sprintf("%s(%s, %s)", g.one("min", "max"), x, y)
	case kind == 1:
		return fmt.Sprintf("pick(%s, %s, %s)", g.condition(depth-1), x, y)
	case kind < 4:
		return fmt.Sprintf("%s(%s)", typ, g.expression(g.one(integerTypes...), depth-1))
	case kind == 4:
		return fmt.Sprintf("(-%s)", x)
	case strings.HasPrefix(typ, "float"): // the conversion forbids fusing
		return fmt.Sprintf("%s(%s %s %s)", typ, x, g.one("+", "-", "*", "/"), y)
	case kind == 5:
		return fmt.Sprintf("(%s %s %s)", x, g.one("<<", ">>"), g.one("1", "2", "7", "31", "32", "63", "70", g.variable("uint8"), g.variable("uint64")))
	case kind < 8:
		return fmt.Sprintf("(%s %s %s)", x, g.one("/", "%"), g.constant(typ))
	case kind < 10:
		return fmt.Sprintf("(%s & %s)", x, g.one("1", "7", "15", "60", "127", g.constant(typ)))
	}
	return fmt.Sprintf("(%s %s %s)", x, g.one("+", "+", "+", "-", "-", "*", "*", "|", "^", "&^"), y)
}

func (g *generator) condition(depth int) string {
	if depth > 0 && g.IntN(3) == 0 {
		return fmt.Sprintf("%s(%s %s %s)", g.one("", "", "!"), g.condition(depth-1), g.one("&&", "||"), g.condition(depth-1))
	}
	typ := g.variables[g.IntN(len(g.variables))].typ
	return fmt.Sprintf("%s %s %s", g.expression(typ, min(depth, 1)), g.one("<", "<", "<=", ">", ">=", "==", "!="), g.operand(typ, min(depth, 1)))
}

// small returns an int that is at most 64 from zero.
func (g *generator) small() string {
	return g.one("n", "n", "n-1", "id%5", "id/4", "len(window)", "len(in)", fmt.Sprint(g.IntN(9)), g.one("8", "16", "32", "40"),
		"("+g.expression("int", 1)+" & 15)", "("+g.expression("int", 1)+" % 11)")
}

// index returns an int that is usually, but not always, a valid index.
func (g *generator) index() string {
	if len(g.counters) == 0 || g.IntN(5) == 0 {
		if g.IntN(8) == 0 {
			return "id - id + " + g.small()
		}
		return fmt.Sprintf("%s & 31 + %d", g.expression("int", 2), g.IntN(18))
	}
	i, j := g.counters[len(g.counters)-1], g.one(g.counters...)
	return g.one(i, i, i, i+"+1", i+"+7", i+"-1", "2*"+i, "47-"+i, i+"+id%9", i+"+"+j, j+"*3+"+i, i+"*(id%3)+2", "n-"+i, i+"+n/4")
}

func (g *generator) assignable() randomVariable {
	for {
		if v := g.variables[g.IntN(len(g.variables))]; !v.fixed {
			return v
		}
	}
}

func (g *generator) block(depth int) {
	inScope := len(g.variables)
	for range 1 + g.IntN(3) {
		g.statement(depth)
	}
	if last := g.variables[len(g.variables)-1]; g.IntN(2) == 0 {
		g.observe(last.name, last.typ)
	}
	g.variables = g.variables[:inScope]
}

func (g *generator) statement(depth int) {
	g.budget--
	if depth > 0 && g.budget > 0 && g.IntN(5) < 2 {
		g.compound(depth - 1)
		return
	}
	switch v, typ := g.assignable(), g.one(integerTypes...); g.IntN(15) {
	case 0, 1:
		g.line("%s = %s", v.name, g.expression(v.typ, 3))
	case 2:
		typ = g.anyType()
		g.declare(typ, g.expression(typ, 3))
	case 3, 4, 5:
		g.line("hash += %s[%s]", g.one("in", "in", "in", "window", "out"), g.index())
	case 6:
		g.declare(typ, fmt.Sprintf("%s(in[%s])", typ, g.index()))
	case 7, 8:
		g.line("%s[%s] = hash + %s", g.one("out", "out", "out", "window"), g.index(), g.expression("uint64", 1))
	case 9:
		g.line("table[(%s)%s] += %s", g.index(), g.one("&7", "&7", "/6", "%8"), g.expression("int", 1))
	case 10:
		g.declare(typ, fmt.Sprintf("%s %s (%s%s)", g.expression(typ, 1), g.one("/", "%"), g.expression(typ, 1), g.one("", "|1", "|1")))
	case 11:
		low := g.declare("int", "id - id + "+g.small())
		g.line("%s", g.one(
			fmt.Sprintf("window = %s[%s:]", g.one("in", "out"), low), fmt.Sprintf("window = out[%s:%[1]s+16]", low),
			fmt.Sprintf("hash += uint64(copy(out[%s:], window))", low), fmt.Sprintf("hash <<= %s %% 3", low)))
	case 12:
		g.line("%s", g.one("pointer.bump("+g.expression("int", 1)+")", "r, other = other, r", "other = *pointer",
			"pointer = pick("+g.condition(1)+", &r, &other)", "r.d += "+g.variable("float32"), "r.bump(table[id&7])"))
	case 13:
		first, second := g.newName("v"), g.newName("v")
		g.line("%s, %s := ordered(%s, %s)\n_, _ = %[1]s, %[2]s", first, second, g.expression(typ, 1), g.expression(typ, 1))
		g.variables = append(g.variables, randomVariable{first, typ, false}, randomVariable{second, typ, false})
	case 14:
		g.jump()
	}
}

func (g *generator) jump() {
	if len(g.labels) > 0 && g.IntN(6) > 0 {
		g.line("if %s {\n%s %s\n}", g.condition(1), g.one("break", "continue"), g.one(g.labels...))
	} else {
		g.line("if id%%7 == 3 && %s {\nout[60] = hash\n%s\n}", g.condition(1), g.one("return", `panic("stop")`, "panic(id)"))
	}
}

func (g *generator) compound(depth int) {
	switch g.IntN(9) {
	case 0, 1, 2:
		g.line("if %s {", g.condition(2))
		if g.block(depth); g.IntN(2) == 0 {
			g.line("} else {")
			g.block(depth)
		}
		g.line("}")
	case 3:
		g.line("switch %s %% 4 {\ncase 0, -1:", g.expression("int", 1))
		g.block(depth)
		g.line("%s\ncase 2:", g.one("fallthrough", ""))
		g.block(depth)
		g.line("}")
	case 4:
		closure, labels := g.newName("f"), g.labels
		g.labels = nil
		g.line("%s := func() {", closure)
		g.block(depth)
		g.line("}\n%s()\nif %s {\n%[1]s()\n}", closure, g.condition(0))
		g.labels = labels
	default:
		g.loop(depth)
	}
}

func (g *generator) loop(depth int) {
	i, label, from, to := g.newName("i"), g.newName("loop"), g.one("0", "0", "0", "1", g.small()), g.small()
	step := g.one("1", "1", "1", "2", "3", "8", "1 + id%3")
	inScope, typ, fuel := len(g.variables), "int", ""
	head := g.one(
		fmt.Sprintf("%s := %s; %[1]s %[3]s %s; %[1]s += %[5]s", i, from, g.one("<", "<", "<="), to, step),
		fmt.Sprintf("%s := %s; %[1]s+2 < %[3]s; %[1]s += %[4]s", i, from, to, step),
		fmt.Sprintf("%s := %s; %[1]s %[3]s %s; %[1]s -= %[5]s", i, to, g.one(">", ">="), from, step),
		fmt.Sprintf("%s := 1; %[1]s < %s; %[1]s *= 2", i, to),
		fmt.Sprintf("%s := range %s", i, to),
		fmt.Sprintf("%s := range %s", i, g.one("window", "table", "3")),
		fmt.Sprintf("%s := range count(%s, %s, %s)", i, from, to, step))
	if g.IntN(7) == 0 { // a counter of any type, which may wrap
		typ, fuel = g.one(integerTypes...), g.newName("fuel")
		head = fmt.Sprintf("%s := %s; %[1]s %[3]s %s; %[1]s += %[5]s", i, g.expression(typ, 1), g.one("<", "<="), g.operand(typ, 1), g.one("1", "3"))
		g.line("%s := 11", fuel)
	} else {
		g.counters = append(g.counters, i)
		defer func() { g.counters = g.counters[:len(g.counters)-1] }()
	}
	g.line("%s:\nfor %s {\n_ = %s\nif false {\ncontinue %[1]s\n}", label, head, i)
	if fuel != "" {
		g.line("if %s--; %[1]s < 0 {\nbreak\n}", fuel)
	}
	g.variables, g.labels = append(g.variables, randomVariable{i, typ, true}), append(g.labels, label)
	g.block(depth)
	g.variables, g.labels = g.variables[:inScope], g.labels[:len(g.labels)-1]
	g.line("}")
}
