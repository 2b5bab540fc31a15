package interp

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// cString reads at most limit bytes of a string that ends in a zero byte.
func (w *warp) cString(lane int, address uint64, limit int) string {
	if address == 0 {
		return "(null)"
	}
	var text []byte
	for ; len(text) < limit; address++ {
		b := w.peek(lane, address, 1)[0]
		if b == 0 {
			break
		}
		text = append(text, b)
	}
	return string(text)
}

// printer formats one thread's call of printf as C does.
type printer struct {
	w     *warp
	lane  int
	next  uint64 // the address of the next argument
	count int    // of the arguments read
}

// conversion matches flags, width, precision, length and the conversion's letter.
var conversion = regexp.MustCompile(`%([-+ #0]*)(\*|\d*)(?:(\.)(\*|\d*))?(hh|h|ll|l|z|j|t|L)?([%cdiouxXpeEfFgGaAs])`)

// print returns the number of arguments, or -1 if there is no format.
func (p *printer) print(format uint64) int {
	if format == 0 {
		return -1
	}
	text := conversion.ReplaceAllStringFunc(p.w.cString(p.lane, format, math.MaxInt), p.convert)
	if out := p.w.grid.Output; out != nil {
		fmt.Fprint(out, text)
	}
	return p.count
}

func (p *printer) argument(size int) uint64 {
	p.next = roundUp(p.next, uint64(size)) + uint64(size)
	p.count++
	return getBytes(p.w.peek(p.lane, p.next-uint64(size), size), size)
}

// number reads a width or precision. A GPU's buffer would not hold a longer one.
func (p *printer) number(text string) int {
	const longest = 1 << 16
	n, _ := strconv.Atoi(text) // none means 0, and too many digits the greatest int
	if text == "*" {
		n = int(int32(p.argument(4)))
	}
	return max(min(n, longest), -longest)
}

func (p *printer) convert(spec string) string {
	parts := conversion.FindStringSubmatch(spec)
	flags, length, verb := parts[1], parts[5], parts[6]
	if verb == "%" {
		return "%"
	}
	width, precision := p.number(parts[2]), -1
	if width < 0 {
		width, flags = -width, flags+"-"
	}
	if parts[3] != "" {
		precision = max(p.number(parts[4]), -1)
	}
	var f field
	switch verb {
	case "c":
		f.body = string([]byte{byte(p.argument(4))})
	case "s":
		f.body = p.w.cString(p.lane, p.argument(8), int(uint(precision)&math.MaxInt))
	case "p":
		f.body = "(nil)"
		if address := p.argument(8); address != 0 {
			f.body = fmt.Sprintf("%#x", address)
		}
	case "d", "i", "o", "u", "x", "X":
		f = p.integer(flags, precision, length, verb)
	default:
		f = formatFloat(math.Float64frombits(p.argument(8)), flags, precision, strings.ToLower(verb))
	}
	text := f.pad(flags, width)
	if verb != strings.ToLower(verb) {
		return strings.ToUpper(text)
	}
	return text
}

// field is a formatted value. Zeros, if it can have them, go between its prefix and its body.
type field struct {
	prefix, body string
	zeros        bool
}

func (f field) pad(flags string, width int) string {
	missing := max(width-len(f.prefix)-len(f.body), 0)
	switch {
	case strings.Contains(flags, "-"):
		return f.prefix + f.body + strings.Repeat(" ", missing)
	case strings.Contains(flags, "0") && f.zeros:
		return f.prefix + strings.Repeat("0", missing) + f.body
	}
	return strings.Repeat(" ", missing) + f.prefix + f.body
}

func signPrefix(negative bool, flags string) string {
	switch {
	case negative:
		return "-"
	case strings.Contains(flags, "+"):
		return "+"
	case strings.Contains(flags, " "):
		return " "
	}
	return ""
}

func (p *printer) integer(flags string, precision int, length, verb string) field {
	width, known := map[string]int{"hh": 8, "h": 16, "": 32}[length]
	if !known {
		width = 64
	}
	raw := p.argument(max(width/8, 4)) << (64 - width)
	f, value, base := field{zeros: precision < 0}, raw>>(64-width), 10
	switch verb {
	case "d", "i":
		signed := int64(raw) >> (64 - width)
		if f.prefix, value = signPrefix(signed < 0, flags), uint64(signed); signed < 0 {
			value = -value
		}
	case "o":
		base = 8
	case "x", "X":
		if base = 16; value != 0 && strings.Contains(flags, "#") {
			f.prefix = "0x"
		}
	}
	if value != 0 || precision != 0 {
		f.body = strconv.FormatUint(value, base)
	}
	f.body = strings.Repeat("0", max(precision-len(f.body), 0)) + f.body
	if base == 8 && strings.Contains(flags, "#") && !strings.HasPrefix(f.body, "0") {
		f.body = "0" + f.body
	}
	return f
}

func formatFloat(v float64, flags string, precision int, verb string) field {
	f := field{prefix: signPrefix(math.Signbit(v), flags)}
	switch v = math.Abs(v); {
	case math.IsNaN(v):
		f.body = "nan"
	case math.IsInf(v, 0):
		f.body = "inf"
	case verb == "a": // Go pads the exponent to two digits, and C does not
		digits, exponent, _ := strings.Cut(strconv.FormatFloat(v, 'x', precision, 64)[2:], "p")
		n, _ := strconv.Atoi(exponent)
		f.prefix, f.body, f.zeros = f.prefix+"0x", fmt.Sprintf("%sp%+d", digits, n), true
	default:
		if precision < 0 {
			precision = 6
		}
		alternate := strings.Repeat("#", min(strings.Count(flags, "#"), 1))
		f.body, f.zeros = fmt.Sprintf("%"+alternate+".*"+verb, precision, v), true
	}
	return f
}
