package frontend

// This file handles strings. Their bytes are in tables, so a kernel can index and
// slice them, but cannot make new ones unless it does so from constants.

import (
	"go/constant"
	"go/token"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// stringTable returns the table that holds s, followed by a zero for printf.
func (p *Program) stringTable(s string) *ir.Variable {
	if p.strings[s] == nil {
		data := append([]byte(s), 0)
		p.strings[s] = &ir.Variable{Name: "string", Space: ir.Global, Size: int64(len(data)), Align: 1, Data: data}
	}
	return p.strings[s]
}

func (t *translator) stringValue(s string) value {
	return value{t.Leaf(ir.Symbol, ir.Ptr, t.stringTable(s)), t.int(int64(len(s)))}
}

// constantString returns the text of a string, if that is known.
func constantString(v value) (string, bool) {
	if v[1].Is(0) {
		return "", true
	}
	base, start := v[0].SplitOffset()
	if base.Op != ir.Symbol || !v[1].IsConst() {
		return "", false
	}
	data, n := base.Aux.(*ir.Variable).Data, v[1].Int
	if start < 0 || n < 0 || n > int64(len(data))-start {
		return "", false
	}
	return string(data[start : start+n]), true
}

func (t *translator) stringOperator(op token.Token, x, y value) value {
	a, knowA := constantString(x)
	b, knowB := constantString(y)
	switch {
	case knowA && knowB && op == token.ADD:
		return t.stringValue(a + b)
	case knowA && knowB:
		return value{t.ConstBool(constant.Compare(constant.MakeString(a), op, constant.MakeString(b)))}
	case (op == token.EQL || op == token.NEQ) && (x[1].Is(0) || y[1].Is(0)): // with the empty string
		return value{t.Compare(map[token.Token]ir.Op{token.EQL: ir.Eq, token.NEQ: ir.Ne}[op], x[1], y[1])}
	case op == token.ADD:
		t.refuse("use constant strings", "joining strings needs the heap, which a kernel does not have")
	}
	t.refuse("compare numbers that stand for them, or compare their bytes in a loop", "a kernel can compare only constant strings")
	return nil
}
