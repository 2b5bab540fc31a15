package headertest

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
)

// recordedStatus is what a recorder's functions return as their status.
const recordedStatus = 7

// otherResults has, for each other C type of result, what a recorder returns and what Go must see.
var otherResults = map[string]struct {
	c       string
	goValue any
}{
	"void":        {"", nil},
	"unsigned":    {"0xfedcba98", uint32(0xfedcba98)},
	"size_t":      {"0xfedcba9876543210", uint64(0xfedcba9876543210)},
	"const char*": {`"recorded"`, "recorded"},
}

// A recorder is a stand-in for a library. It defines each function of the real
// header, with the header's own prototype, to write down its name and the bytes
// of its arguments.
type recorder struct {
	declared map[string]string // each function's C type of result
	log      *[1024]byte
}

// prototypes matches the declarations of a library's functions: result, name and parameters.
func prototypes(lib library) *regexp.Regexp {
	results := lib.Binding.Status + `\s|void\s|unsigned\s|size_t\s|const char\s*\*`
	return regexp.MustCompile(`\b(` + results + `)\s*((?:` + strings.Join(lib.Binding.Prefixes, "|") + `)\w+)\s*\(([^;{]*)\)\s*;`)
}

// parameter finds each name, also in "int (*name)(void *, void *)" and "int name[3]".
var parameter = regexp.MustCompile(`\(\*(\w+)\)\([^)]*\)|(\w+)\s*(?:\[\w*\]\s*)?(?:,|$)`)

const recorderPrelude = `
#include <string.h>
unsigned char recorded[1024];
static size_t used;
static void put(const void *p, size_t n) { recorded[used++] = n; memcpy(recorded + used, p, n); used += n; }
#define BEGIN(name) used = 0; put(name, strlen(name));
#define ARG(x) put(&x, sizeof x);
`

// newRecorder builds a recorder and makes it the library that lib's package loads.
func newRecorder(t *testing.T, lib library, dir string, major int) *recorder {
	header, err := compile(lib.includeHeader(), "-E", "-P", "-I", dir)
	require.NoError(t, err, header)

	goTypes := map[string]reflect.Type{}
	for _, f := range lib.funcs {
		if f.major == 0 || f.major == major {
			goTypes[f.symbol] = reflect.TypeOf(f.goFunc)
		}
	}

	r := &recorder{declared: map[string]string{}}
	source := lib.includeHeader() + recorderPrelude
	for _, m := range prototypes(lib).FindAllStringSubmatch(header, -1) {
		result, symbol, params := strings.ReplaceAll(strings.TrimSpace(m[1]), " *", "*"), m[2], strings.TrimSpace(m[3])
		if _, again := r.declared[symbol]; again || lib.skips(symbol) {
			continue
		}
		require.Contains(t, goTypes, symbol, "the header has a function that Go lacks")
		r.declared[symbol] = result

		body, value := recording(t, lib, symbol, params, goTypes[symbol]), fmt.Sprint(recordedStatus)
		if other, ok := otherResults[result]; ok {
			value = other.c
		}
		if symbol == lib.Probe.Symbol {
			body, value = lib.probeBody, "0"
		}
		body += " return " + value + ";"
		// The macro would turn an older form's name into the newer's.
		source += fmt.Sprintf("#undef %s\n%s %[1]s(%[3]s) { %s }\n", symbol, result, params, body)
	}

	file := filepath.Join(t.TempDir(), lib.Name+".c")
	require.NoError(t, os.WriteFile(file, []byte(source), 0o600))
	path := cfixture.Build(t, file, "-w", "-O0", "-I", dir)
	t.Setenv(lib.Env, path)
	handle, err := ffi.Open(path)
	require.NoError(t, err)
	r.log = (*[1024]byte)(ffi.Pointer(ffi.Lookup(handle, "recorded")))
	return r
}

// recording returns the statements that record a call. It compiles only if whatever Go points
// to has the size that this release expects.
func recording(t *testing.T, lib library, symbol, params string, goType reflect.Type) string {
	var names []string
	for _, m := range parameter.FindAllStringSubmatch(params, -1) {
		if name := m[1] + m[2]; name != "void" {
			names = append(names, name)
		}
	}
	require.Len(t, names, goType.NumIn(), symbol)

	body := fmt.Sprintf("BEGIN(%q)", symbol)
	for i, name := range names {
		body += fmt.Sprintf(" ARG(%s)", name)
		if in := goType.In(i); in.Kind() == reflect.Pointer && !lib.statesOwnSize(in.Elem()) {
			body += fmt.Sprintf(" _Static_assert(sizeof *%s == %d, %q);", name, in.Elem().Size(), symbol)
		}
	}
	return body
}

// statesOwnSize reports whether t is a struct that tells the library which form of it this is.
func (l library) statesOwnSize(t reflect.Type) bool {
	const first = 1 // after the marker structs.HostLayout
	return t.Kind() == reflect.Struct && t.NumField() > first && strings.EqualFold(t.Field(first).Name, l.Binding.SizeField)
}

// take returns the name and arguments of the latest call, if there was one.
func (r *recorder) take() (entries [][]byte) {
	log := *r.log
	clear(r.log[:])
	for rest := log[:]; rest[0] != 0; rest = rest[1+int(rest[0]):] {
		entries = append(entries, rest[1:1+int(rest[0])])
	}
	return entries
}

// bytesOf returns the memory of an addressable value.
func bytesOf(v reflect.Value) []byte {
	return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size())
}
