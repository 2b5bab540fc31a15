package driver

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const manglingAdvice = `C++ mangles a name unless it is declared extern "C"`

// suggest tells someone who asked for a name that a module lacks what it has
// instead. what is "kernel" or "variable".
func suggest(what, name string, names []string) string {
	if len(names) == 0 {
		return "the module has no " + what + "s"
	}
	distance := make(map[string]int, len(names))
	mangled := false
	for _, n := range names {
		if isMangled(n, name) {
			mangled = true
		} else {
			distance[n] = 1 + editDistance(strings.ToLower(name), strings.ToLower(n))
		}
	}
	names = slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(distance[a]-distance[b], strings.Compare(a, b))
	})
	text := "the module's " + what + "s are " + listNames(names)
	if mangled {
		text += "; " + manglingAdvice
	}
	return text
}

// isMangled reports whether symbol may be what C++ makes of a name such as
// "scale" or "filters::scale<float>".
func isMangled(symbol, name string) bool {
	name, _, _ = strings.Cut(name, "(")
	name, _, _ = strings.Cut(name, "<")
	name = name[strings.LastIndexByte(name, ':')+1:]
	return strings.HasPrefix(symbol, "_Z") && strings.Contains(symbol, strconv.Itoa(len(name))+name)
}

// editDistance is the Levenshtein distance between the starts of a and b.
func editDistance(a, b string) int {
	const longest = 128 // a template's mangled name can have thousands of characters
	a, b = a[:min(len(a), longest)], b[:min(len(b), longest)]
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// listNames joins the first few names, and counts the rest.
func listNames(names []string) string {
	const most = 10
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
