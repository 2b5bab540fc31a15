package main

// This file learns about C++ types from NVRTC, so that cudagen need not parse C++.
// NVRTC gives the mangled name of any instance of a template, and that name spells
// out the template's arguments, be they types or numbers.

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/driver/nvrtc"
)

// probeTemplates is compiled after the user's source. plain strips from a type what
// makes no difference to Go: const, volatile, restrict, enums and the name long.
const probeTemplates = `
namespace cudagen {
template <class T_> struct is { using type = T_; };
template <int I_, class F_> struct parameter;
template <class A_, class... R_> struct parameter<0, void (*)(A_, R_...)> : is<A_> {};
template <int I_, class A_, class... R_> struct parameter<I_, void (*)(A_, R_...)> : parameter<I_ - 1, void (*)(R_...)> {};

template <class T_, bool = __is_enum(T_)> struct bare;
template <class T_> struct plain : bare<T_> {};
template <class T_> struct plain<const T_> : plain<T_> {};
template <class T_> struct plain<volatile T_> : plain<T_> {};
template <class T_> struct plain<const volatile T_> : plain<T_> {};
template <class T_> struct plain<T_* __restrict__> : plain<T_*> {};
template <class T_, bool> struct bare : is<T_> {};
template <class T_> struct bare<T_, true> : plain<__underlying_type(T_)> {};
template <class T_> struct bare<T_*, false> : is<typename plain<T_>::type*> {};
template <class T_, size_t N_> struct bare<T_[N_], false> : is<typename plain<T_>::type[N_]> {};
template <bool, class A_, class B_> struct choose : is<A_> {};
template <class A_, class B_> struct choose<false, A_, B_> : is<B_> {};
template <> struct bare<long, false> : choose<sizeof(long) == 8, long long, int> {};
template <> struct bare<unsigned long, false> : choose<sizeof(long) == 8, unsigned long long, unsigned> {};

template <class T_> struct element;
template <class T_> struct element<T_*> : is<T_> {};
template <class T_, size_t N_> struct element<T_[N_]> : is<T_> {};

struct absent : is<void> { static constexpr long long offset_ = -1; };
}
template <class> __global__ void cudagen_type() {}
template <long long> __global__ void cudagen_number() {}
`

// probe asks questions about one source.
type probe struct {
	source *cudaSource
	fields []string // the declarations that field has made
}

// field returns a C++ struct whose members type and offset_ describe a field of
// another. If there is no field of that name, the offset is -1.
func (p *probe) field(of, name string) string {
	id := fmt.Sprint("cudagen_field", len(p.fields))
	p.fields = append(p.fields, fmt.Sprintf(`
template <class T_, class = void> struct %[1]s : cudagen::absent {};
#ifndef %[2]s
template <class T_> struct %[1]s<T_, decltype(void(&T_::%[2]s))> : cudagen::is<decltype(T_::%[2]s)> {
  static constexpr long long offset_ = __INTADDR__(&((T_*)0)->%[2]s);
};
#endif
`, id, name))
	return id + "<" + of + " >"
}

var mangledNumber = regexp.MustCompile(`ILx(n?[0-9]+)EE`)

// ask evaluates C++ types and constants, in one compilation.
func (p *probe) ask(typeExpressions, numberExpressions []string) (cTypes []*cType, numbers []int64, err error) {
	var names []string
	for _, e := range typeExpressions {
		names = append(names, "cudagen_type<cudagen::plain<"+e+" >::type>")
	}
	for _, e := range numberExpressions {
		names = append(names, "cudagen_number<("+e+")>")
	}
	program, err := p.source.compile(probeTemplates+strings.Join(p.fields, ""), nvrtc.Names(names...))
	if err != nil {
		return nil, nil, fmt.Errorf("finding the types of the kernels' parameters: %w", err)
	}
	for i, e := range typeExpressions {
		_, mangled, _ := strings.Cut(program.Names[names[i]], "cudagen_typeI")
		cTypes = append(cTypes, parseType(strings.TrimSuffix(mangled, "Evv"), "cudagen::plain<"+e+" >::type"))
	}
	for _, name := range names[len(typeExpressions):] {
		m := mangledNumber.FindStringSubmatch(program.Names[name])
		if m == nil {
			return nil, nil, fmt.Errorf("cannot read a number from NVRTC's name %q", program.Names[name])
		}
		n, err := strconv.ParseInt(strings.Replace(m[1], "n", "-", 1), 10, 64)
		if err != nil {
			return nil, nil, err
		}
		numbers = append(numbers, n)
	}
	return cTypes, numbers, nil
}
