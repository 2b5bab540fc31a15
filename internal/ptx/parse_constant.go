package ptx

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
)

// This file reads literals and folds constant expressions, by the rules in the
// PTX manual's "Constant Expressions".

type constantKind uint8

const (
	signedConstant constantKind = iota
	unsignedConstant
	floatConstant
)

// value is a 64-bit constant.
type value struct {
	kind constantKind
	bits uint64
}

func floatValue(f float64) value { return value{floatConstant, math.Float64bits(f)} }

func boolValue(b bool) value {
	if b {
		return value{bits: 1}
	}
	return value{}
}

func (v value) float() float64 { return math.Float64frombits(v.bits) }

// constant reads a constant expression, or a 32-bit float, which cannot be part of one.
func (p *parser) constant() Operand {
	if p.token.kind == tokenNumber && hasRadix(p.token.text, 'f') {
		return Float32(p.hexFloat(8))
	}
	v := p.conditional()
	if v.kind == floatConstant {
		return Float64(v.bits)
	}
	return Int(v.bits)
}

func (p *parser) integer() int64 { return int64(p.needInteger(p.conditional()).bits) }

func (p *parser) needInteger(v value) value {
	if v.kind == floatConstant {
		p.failf("an integer is needed, not a floating-point constant")
	}
	return v
}

// hasRadix reports whether a literal starts with 0 and the letter, in either case.
func hasRadix(literal string, letter byte) bool {
	return len(literal) > 2 && literal[0] == '0' && literal[1]|0x20 == letter
}

func (p *parser) hexFloat(digits int) uint64 {
	bits, err := strconv.ParseUint(p.token.text[2:], 16, 64)
	if err != nil || len(p.token.text) != 2+digits {
		p.failExpected(strconv.Itoa(digits) + " hexadecimal digits")
	}
	p.next()
	return bits
}

// integerLiteral returns the value of the next token, without consuming it.
func (p *parser) integerLiteral() uint64 {
	digits, base := strings.TrimSuffix(p.token.text, "U"), 10
	switch {
	case hasRadix(digits, 'x'):
		digits, base = digits[2:], 16
	case hasRadix(digits, 'b'):
		digits, base = digits[2:], 2
	case digits[0] == '0':
		base = 8
	}
	n, err := strconv.ParseUint(digits, base, 64)
	p.checkLiteral(err, "an integer")
	return n
}

func (p *parser) checkLiteral(err error, what string) {
	if errors.Is(err, strconv.ErrRange) {
		p.failf("the constant %.60s does not fit in 64 bits", p.token.text)
	} else if err != nil {
		p.failExpected(what)
	}
}

func (p *parser) literal() value {
	text := p.token.text
	switch {
	case p.accept("WARP_SZ"):
		return value{bits: 32}
	case p.token.kind != tokenNumber:
		p.failExpected("an operand")
	case hasRadix(text, 'd'):
		return value{floatConstant, p.hexFloat(16)}
	case hasRadix(text, 'f'):
		p.failf("the 32-bit constant %.60s cannot be part of an expression", text)
	case !hasRadix(text, 'x') && strings.ContainsAny(text, ".eE"):
		f, err := strconv.ParseFloat(text, 64)
		p.checkLiteral(err, "a number")
		p.next()
		return floatValue(f)
	}
	v := value{bits: p.integerLiteral()}
	if v.bits > math.MaxInt64 || strings.HasSuffix(text, "U") {
		v.kind = unsignedConstant
	}
	p.next()
	return v
}

func (p *parser) conditional() value {
	p.enter()
	defer p.leave()
	condition := p.binary(1)
	if !p.accept("?") {
		return condition
	}
	a := p.conditional()
	p.expect(":")
	b := p.conditional()
	if p.needInteger(condition).bits == 0 {
		a, b = b, a
	}
	return value{p.commonKind(a, b), a.bits}
}

func (p *parser) commonKind(a, b value) constantKind {
	if (a.kind == floatConstant) != (b.kind == floatConstant) {
		p.failf("a constant expression mixes integer and floating-point values")
	}
	return max(a.kind, b.kind)
}

// precedence is that of C, and 0 for what is no binary operator.
func precedence(op string) int {
	switch op {
	case "||":
		return 1
	case "&&":
		return 2
	case "|":
		return 3
	case "^":
		return 4
	case "&":
		return 5
	case "==", "!=":
		return 6
	case "<", ">", "<=", ">=":
		return 7
	case "<<", ">>":
		return 8
	case "+", "-":
		return 9
	case "*", "/", "%":
		return 10
	}
	return 0
}

func (p *parser) binary(lowest int) value {
	a := p.unary()
	for precedence(p.token.text) >= lowest {
		op := p.next()
		a = p.apply(op, a, p.binary(precedence(op)+1))
	}
	return a
}

func (p *parser) unary() value {
	if p.token.kind != tokenSymbol {
		return p.literal()
	}
	p.enter()
	defer p.leave()
	switch {
	case p.accept("+"):
		return p.unary()
	case p.accept("-"):
		v := p.unary()
		if v.kind == floatConstant {
			return value{floatConstant, v.bits ^ 1<<63}
		}
		return value{v.kind, -v.bits}
	case p.accept("!"):
		return boolValue(p.needInteger(p.unary()).bits == 0)
	case p.accept("~"):
		return value{unsignedConstant, ^p.needInteger(p.unary()).bits}
	case !p.accept("("):
		p.failExpected("an operand")
	}
	if cast := p.keyword(); cast == "s64" || cast == "u64" {
		p.next()
		p.expect(")")
		v := value{signedConstant, p.needInteger(p.unary()).bits}
		if cast == "u64" {
			v.kind = unsignedConstant
		}
		return v
	}
	v := p.conditional()
	p.expect(")")
	return v
}

func (p *parser) apply(op string, a, b value) value {
	kind := p.commonKind(a, b)
	switch op {
	case "==", "!=", "<", ">", "<=", ">=":
		switch kind {
		case floatConstant:
			return boolValue(compare(op, a.float(), b.float()))
		case signedConstant:
			return boolValue(compare(op, int64(a.bits), int64(b.bits)))
		}
		return boolValue(compare(op, a.bits, b.bits))
	case "/", "%":
		if b.bits == 0 || kind == floatConstant && b.float() == 0 {
			p.failf("a constant expression divides by zero")
		}
		fallthrough
	case "+", "-", "*":
		switch {
		case op == "%":
			return value{unsignedConstant, p.needInteger(a).bits % b.bits}
		case kind == floatConstant:
			return floatValue(arithmetic(op, a.float(), b.float()))
		case kind == signedConstant:
			return value{kind, uint64(arithmetic(op, int64(a.bits), int64(b.bits)))}
		}
		return value{kind, arithmetic(op, a.bits, b.bits)}
	}

	x, y := p.needInteger(a).bits, b.bits
	switch op {
	case "<<":
		return value{a.kind, x << (y % 64)}
	case ">>":
		if a.kind == signedConstant {
			return value{a.kind, uint64(int64(x) >> (y % 64))}
		}
		return value{a.kind, x >> (y % 64)}
	case "&":
		return value{kind, x & y}
	case "|":
		return value{kind, x | y}
	case "^":
		return value{kind, x ^ y}
	case "&&":
		return boolValue(x != 0 && y != 0)
	}
	return boolValue(x != 0 || y != 0)
}

func arithmetic[T int64 | uint64 | float64](op string, a, b T) T {
	switch op {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	}
	return a / b
}

func compare[T cmp.Ordered](op string, a, b T) bool {
	switch op {
	case "==":
		return a == b
	case "!=":
		return a != b
	case "<":
		return a < b
	case ">":
		return a > b
	case "<=":
		return a <= b
	}
	return a >= b
}
