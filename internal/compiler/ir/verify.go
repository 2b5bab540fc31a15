package ir

import (
	"fmt"
	"slices"
	"strings"
)

// Verify checks that the edges agree, that arguments have the right types, and
// that each value is defined before it is used. A failure is a compiler bug.
func (f *Func) Verify() error {
	dom := f.Dominators()
	defined := make([]bool, f.values)
	available := func(a *Value, in *Block) bool {
		return a.replacement == nil && (a.Block == nil && len(a.Args) == 0 || defined[a.ID] && dom.Dominates(a.Block, in))
	}
	for _, b := range f.Blocks {
		for v := range b.All {
			if v.Block != b || !v.wellTyped() {
				return fmt.Errorf("%s is malformed", v.describe())
			}
			for _, a := range v.Args {
				if v.Op != Phi && !available(a, b) {
					return fmt.Errorf("%s uses %v before its definition", v.describe(), a)
				}
			}
			defined[v.ID] = true
		}
		if (b.Cond != nil) != (len(b.Succs) == 2) || b.Cond != nil && (b.Succs[0] == b.Succs[1] || !available(b.Cond, b)) {
			return fmt.Errorf("%v has a malformed branch", b)
		}
	}
	for _, b := range f.Blocks {
		for _, s := range b.Succs {
			if !slices.Contains(s.Preds, b) {
				return fmt.Errorf("%v is not a predecessor of its successor %v", b, s)
			}
		}
		for i, p := range b.Preds {
			if !slices.Contains(p.Succs, b) {
				return fmt.Errorf("%v is not a successor of its predecessor %v", b, p)
			}
			for _, phi := range b.Phis {
				if !available(phi.Args[i], p) {
					return fmt.Errorf("%s uses %v before its definition", phi.describe(), phi.Args[i])
				}
			}
		}
	}
	return nil
}

func (v *Value) wellTyped() bool {
	all := func(args []*Value, t Type) bool {
		return !slices.ContainsFunc(args, func(a *Value) bool { return a.Type != t })
	}
	switch v.Op {
	case Phi:
		return len(v.Args) == len(v.Block.Preds) && all(v.Args, v.Type) && v.Type != Tuple
	case Add, Sub, Mul, MulHiU, DivS, DivU, RemS, RemU, MinS, MinU, MaxS, MaxU:
		return v.Type.IsInt() && all(v.Args, v.Type)
	case And, Or, Xor, Not, FAdd, FSub, FMul, FDiv, FMA, FNeg, FAbs, FSqrt, FMin, FMax:
		return all(v.Args, v.Type)
	case Shl, ShrS, ShrU:
		return v.Args[0].Type == v.Type && v.Args[1].Type == I32
	case Eq, Ne, LtS, LeS, LtU, LeU, FEq, FLt, FLe:
		return v.Type == Bool && v.Args[0].Type == v.Args[1].Type
	case Select:
		return v.Args[0].Type == Bool && all(v.Args[1:], v.Type)
	case ExtS, ExtU, MulWideS, MulWideU:
		return v.Type == I64 && all(v.Args, I32)
	case Trunc:
		return v.Type == I32 && all(v.Args, I64)
	case PtrAdd:
		return v.Args[0].Type == Ptr && v.Args[1].Type == I64
	case Check:
		return v.Args[0].Type == Bool && all(v.Args[1:], I64)
	}
	return true
}

func (v *Value) describe() string {
	s := fmt.Sprintf("%v = %v.%v %v", v, v.Op, v.Type, v.Args)
	if site, ok := v.Aux.(*Site); ok {
		s += " " + site.Text
	}
	return s
}

// String lists the function, for debugging the compiler.
func (f *Func) String() string {
	var text strings.Builder
	for _, b := range f.Blocks {
		fmt.Fprintf(&text, "%v: from %v\n", b, b.Preds)
		for v := range b.All {
			fmt.Fprintf(&text, "\t%s\n", v.describe())
		}
		fmt.Fprintf(&text, "\tto %v if %v\n", b.Succs, b.Cond)
	}
	return text.String()
}
