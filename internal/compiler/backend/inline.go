package backend

// This file writes inline PTX, and calls of printf.

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/ptx"
)

var operandReference = regexp.MustCompile(`[$#?]\d+`)

// writeAsm writes v, whose results are among the values that follow it.
func (w *writer) writeAsm(v *ir.Value, following []*ir.Value) {
	info := v.Aux.(*ir.AsmInfo)
	values := append(make([]*ir.Value, info.Results), v.Args...)
	for i := range info.Results {
		values[i] = following[slices.IndexFunc(following, func(r *ir.Value) bool {
			return r.Op == ir.Result && r.Args[0] == v && r.Int == int64(i)
		})]
	}
	names := make([]ptx.Name, len(values))
	text := operandReference.ReplaceAllStringFunc(info.Text, func(reference string) string {
		i, _ := strconv.Atoi(reference[1:])
		switch {
		case i >= len(values):
			return reference
		case reference[0] == '?':
			return spaceSuffix(info.Operands[i].Space)
		case reference[0] == '#' && !values[i].IsConst():
			w.err = ir.Errorf(v.Pos, "pass a constant, or choose with if or switch between calls that do", "an argument of this call must be a constant")
			return "0"
		case reference[0] == '#':
			return ptx.Format(literal(values[i]))
		case names[i] != "":
		case !info.Operands[i].Narrow:
			names[i] = w.register(values[i])
		default:
			if names[i] = w.newRegister(halfClass); i >= info.Results {
				w.emit("cvt.u16.u32", names[i], w.register(values[i]))
			}
		}
		return string(names[i])
	})
	if err := w.emitText(text); err != nil {
		w.err = ir.Errorf(v.Pos, "correct its text", "the inline PTX %q cannot be read: %v", text, err)
	}
	for i, operand := range info.Operands[:info.Results] {
		if operand.Narrow && names[i] != "" {
			w.emit("cvt.u32.u16", w.register(values[i]), names[i])
		}
	}
}

func (w *writer) writePrint(v *ir.Value) {
	w.declarePrintf()
	values := w.temp(ir.I64)
	w.emit("mov.u64", values, w.variable(&ir.Variable{Space: ir.Local, Size: int64(8 * len(v.Args)), Align: 8}))
	for i, a := range v.Args[1:] {
		w.emit("st.local.u64", ptx.Address{Base: values, Offset: int64(8 * i)}, w.register(a))
	}
	w.emit("cvta.local.u64", values, values)
	w.emitf(`{
		.param .b64 format; .param .b64 values; .param .b32 count;
		st.param.b64 [format], %s;
		st.param.b64 [values], %s;
		call (count), vprintf, (format, values);
	}`, w.register(v.Args[0]), values)
}
