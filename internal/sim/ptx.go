package sim

import (
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ptx is what the simulator reads of a PTX module: its declarations, not its code.
type ptx struct {
	version int    // 10*major + minor
	target  string // as in sm_90a
	entries map[string]*entry
	globals []variable
}

type entry struct {
	params     []variable
	shared     int       // bytes of static shared memory
	maxThreads int       // from .maxntid, or 0
	threads    [3]uint32 // from .reqntid, or zero
	cluster    [3]uint32 // from .reqnctapercluster, or zero
}

type variable struct {
	name        string
	size, align int
	initial     []byte
}

// module reads a whole module, which starts with .version.
func (p *ptxScanner) module() (*ptx, error) {
	m := &ptx{entries: map[string]*entry{}}
	var major, minor int
	p.expect(".version")
	if _, err := fmt.Sscanf(p.next(), "%d.%d", &major, &minor); err != nil {
		p.fail("bad .version")
	}
	m.version = 10*major + minor
	p.expect(".target")
	for m.target = p.next(); p.accept(","); {
		p.next()
	}
	for p.peek() != "" {
		switch t := p.next(); t {
		case ".visible", ".weak", ".common", ".extern", ";":
		case ".address_size":
			p.number()
		case ".entry":
			name := p.next()
			m.entries[name] = p.entry()
		case ".func":
			if p.until("{", ";"); p.accept("{") {
				p.body()
			}
		case ".global", ".const":
			m.globals = append(m.globals, p.variables()...)
		case ".shared", ".pragma", ".alias":
			p.until(";")
		case ".section":
			p.until("}")
			p.next()
		default:
			p.fail("syntax error near '%s'", t)
		}
	}
	return m, p.err
}

func (p *ptxScanner) entry() *entry {
	e := new(entry)
	if p.accept("(") && !p.accept(")") {
		for more := true; more; more = p.accept(",") {
			p.expect(".param")
			e.params = append(e.params, p.declarator(p.elementType()))
		}
		p.expect(")")
	}
	for p.err == nil {
		switch p.next() {
		case ".maxntid":
			d := p.dims()
			e.maxThreads = int(d[0] * d[1] * d[2])
		case ".reqntid":
			e.threads = p.dims()
		case ".reqnctapercluster":
			e.cluster = p.dims()
		case ".pragma":
			p.accept(";")
		case ";":
			return e
		case "{":
			e.shared = p.body()
			return e
		}
	}
	return e
}

// body reads to the closing brace, and returns the shared memory declared on the way.
func (p *ptxScanner) body() (shared int) {
	for depth := 1; depth > 0 && p.err == nil; {
		switch t := p.next(); {
		case t == "{":
			depth++
		case t == "}":
			depth--
		case t == "@":
			p.accept("!")
			p.next()
		case t == ";", !strings.Contains(t, ".") && p.accept(":"): // a label
		case t == ".shared":
			for _, v := range p.variables() {
				shared = roundUp(shared, v.align) + v.size
			}
		default:
			if name, _, _ := strings.Cut(t, "."); name != "" && !isInstruction(name) {
				p.fail("Not a name of any known instruction: '%s'", name)
			}
			p.until(";")
		}
	}
	return shared
}

func isInstruction(name string) bool {
	_, found := slices.BinarySearch(instructions, name)
	return found
}

// instructions is sorted.
var instructions = strings.Fields(`abs activemask add addc alloca and applypriority atom bar barrier bfe bfi bfind
	bmsk bra brev brkpt brx call clusterlaunchcontrol clz cnot copysign cos cp createpolicy cvt cvta discard div dp2a
	dp4a elect ex2 exit fence fma fns getctarank griddepcontrol isspacep istypep ld ldmatrix ldu lg2 lop3 mad mad24
	madc mapa match max mbarrier membar min mma mov movmatrix mul mul24 multimem nanosleep neg not or pmevent popc
	prefetch prefetchu prmt rcp red redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct sqrt st
	stackrestore stacksave stmatrix sub subc suld suq sured sust szext tanh tcgen05 tensormap testp tex tld4 trap txq
	vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vote vset vset2
	vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma xor`)

// element is the type in a declaration.
type element struct {
	size, lanes, align int
	float              bool
}

var ptxScalar = regexp.MustCompile(`^([bsuf]|bf)(8|16|32|64|128)(x2)?$`)

func (p *ptxScanner) elementType() element {
	e, pointee := element{lanes: 1}, false
	for strings.HasPrefix(p.peek(), ".") {
		for word := range strings.SplitSeq(p.next(), ".") {
			switch m := ptxScalar.FindStringSubmatch(word); {
			case m != nil:
				n, _ := strconv.Atoi(m[2])
				e.size, e.float = n/8<<flag(m[3] != ""), m[1] == "f"
			case word == "texref", word == "surfref", word == "samplerref":
				e.size = pointerSize
			case word == "v2", word == "v4", word == "v8":
				e.lanes = int(word[1] - '0')
			case word == "ptr":
				pointee = true
			case word == "align":
				if n := p.number(); !pointee {
					e.align = n
				}
			case word == "attribute":
				p.until(")")
				p.next()
			}
		}
	}
	if e.size == 0 {
		p.fail("syntax error near '%s': expected a type", p.peek())
		e.size = 1
	}
	e.align = max(e.align, e.size*e.lanes)
	return e
}

func (p *ptxScanner) declarator(e element) variable {
	v := variable{name: p.next(), size: e.size * e.lanes, align: e.align}
	for p.accept("[") {
		n := 0
		if p.peek() != "]" {
			n = p.number()
		}
		if extent(v.size, n, 0) > math.MaxInt32 {
			p.fail("%s is too large", v.name)
		}
		v.size *= n
		p.expect("]")
	}
	return v
}

// variables reads the rest of a declaration.
func (p *ptxScanner) variables() (vars []variable) {
	e := p.elementType()
	for more := true; more; more = p.accept(",") {
		v := p.declarator(e)
		if p.accept("=") {
			v.initial = p.initializer(e)
			v.size = max(v.size, len(v.initial))
		}
		vars = append(vars, v)
	}
	p.expect(";")
	return vars
}

// initializer reads a value or a list of them. An address counts as zero.
func (p *ptxScanner) initializer(e element) (data []byte) {
	for depth := 0; p.err == nil; {
		for p.accept("{") {
			depth++
		}
		literal := ""
		for p.err == nil && !slices.Contains([]string{",", "}", ";"}, p.peek()) {
			literal += p.next()
		}
		var value [16]byte
		binary.LittleEndian.PutUint64(value[:], e.bits(literal))
		data = append(data, value[:min(e.size, len(value))]...)
		for p.accept("}") {
			depth--
		}
		if depth <= 0 {
			break
		}
		p.expect(",")
	}
	return data
}

// bits encodes a literal as the element type.
func (e element) bits(literal string) uint64 {
	if lower := strings.ToLower(literal); strings.HasPrefix(lower, "0f") || strings.HasPrefix(lower, "0d") {
		n, _ := strconv.ParseUint(literal[2:], 16, 64)
		return n
	}
	if e.float {
		f, _ := strconv.ParseFloat(literal, 64)
		if e.size == 4 {
			return uint64(math.Float32bits(float32(f)))
		}
		return math.Float64bits(f)
	}
	digits, negative := strings.CutPrefix(strings.TrimSuffix(literal, "U"), "-")
	n, _ := strconv.ParseUint(digits, 0, 64)
	if negative {
		return -n
	}
	return n
}
