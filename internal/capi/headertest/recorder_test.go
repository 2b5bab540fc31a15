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

// recordedStatus is what every function of a recorder returns.
const recordedStatus = 7

// A recorder is a stand-in for a library. It defines each function of the real
// header, with the header's own prototype, to write down its name and the bytes
// of its arguments.
type recorder struct {
	declared map[string]bool
	log      *[1024]byte
}

var (
	prototype = regexp.MustCompile(`\b(CUresult|cudaError_t|nvrtcResult)\s+((?:cu|nvrtc)\w+)\s*\(([^;{]*)\)\s*;`)
	// parameter finds each name, also in "int (*name)(void *, void *)".
	parameter = regexp.MustCompile(`\(\*(\w+)\)\([^)]*\)|(\w+)\s*(?:,|$)`)
)

const recorderPrelude = `
#include <string.h>
#include <%s>
unsigned char recorded[1024];
static size_t used;
static void put(const void *p, size_t n) { recorded[used++] = n; memcpy(recorded + used, p, n); used += n; }
#define BEGIN(name) used = 0; put(name, strlen(name));
#define ARG(x) put(&x, sizeof x);
`

// newRecorder builds a recorder and makes it the library that lib's package loads.
func newRecorder(t *testing.T, lib library, dir string, major int) *recorder {
	header, err := compile("#include <"+lib.header+">", "-E", "-P", "-I", dir)
	require.NoError(t, err, header)

	goTypes := map[string]reflect.Type{}
	for _, f := range lib.funcs {
		if f.major == 0 || f.major == major {
			goTypes[f.symbol] = reflect.TypeOf(f.goFunc)
		}
	}

	r := &recorder{declared: map[string]bool{}}
	source := fmt.Sprintf(recorderPrelude, lib.header)
	for _, m := range prototype.FindAllStringSubmatch(header, -1) {
		result, symbol, params := m[1], m[2], strings.TrimSpace(m[3])
		require.Contains(t, goTypes, symbol, "the header has a function that Go lacks")
		r.declared[symbol] = true

		body := recording(t, symbol, params, goTypes[symbol])
		if symbol == lib.probe {
			body = lib.probeBody + " return 0;"
		}
		// The macro would turn an older form's name into the newer's.
		source += fmt.Sprintf("#undef %s\n%s %[1]s(%[3]s) { %s }\n", symbol, result, params, body)
	}

	file := filepath.Join(t.TempDir(), lib.name+".c")
	require.NoError(t, os.WriteFile(file, []byte(source), 0o600))
	path := cfixture.Build(t, file, "-w", "-O0", "-I", dir)
	t.Setenv(lib.env, path)
	handle, err := ffi.Open(path)
	require.NoError(t, err)
	r.log = (*[1024]byte)(ffi.Pointer(ffi.Lookup(handle, "recorded")))
	return r
}

// recording returns a function's body. It compiles only if whatever Go points
// to has the size that this release expects.
func recording(t *testing.T, symbol, params string, goType reflect.Type) string {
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
		if in := goType.In(i); in.Kind() == reflect.Pointer {
			body += fmt.Sprintf(" _Static_assert(sizeof *%s == %d, %q);", name, in.Elem().Size(), symbol)
		}
	}
	return body + fmt.Sprintf(" return %d;", recordedStatus)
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
