package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/catalog"
)

func TestNames(t *testing.T) {
	for c, want := range map[string]string{
		"cuMemAlloc_v2":                 "MemAllocV2",
		"CUdevice_attribute":            "DeviceAttribute",
		"CUdeviceptr":                   "DevicePtr",
		"CUDA_KERNEL_NODE_PARAMS_v3":    "KernelNodeParamsV3",
		"CUDA_ERROR_INVALID_PTX":        "ErrorInvalidPtx",
		"CUDA_ARRAY3D_LAYERED":          "Array3DLayered",
		"CU_AD_FORMAT_UNORM_INT_1010_2": "AdFormatUnormInt1010_2",
	} {
		assert.Equal(t, want, newLibrary(catalog.Driver).goName(c))
	}
}

// mergeHeaders runs the parser and the merge on a small header for each of
// CUDA 12.0, 12.1 and 13.0, and returns the Go names of the types and functions.
func mergeHeaders(t *testing.T, headers [3]string) ([]string, error) {
	lib := newLibrary(&catalog.Library{Product: "CUDA", Binding: &catalog.Binding{Header: "x.h", Prefixes: []string{"cu"}, ReusesSymbols: true}})
	var apis []*API
	for i, v := range []Version{12000, 12010, 13000} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, lib.Header), []byte(headers[i]+"\n"), 0o600))
		api, err := parse(lib, v, dir)
		if err != nil {
			return nil, err
		}
		apis = append(apis, api)
	}
	api, err := merge(lib, apis)

	var names []string
	for _, t := range api.Types {
		names = append(names, t.GoName())
	}
	for _, f := range api.Funcs {
		names = append(names, f.GoName())
	}
	return names, err
}

func TestMerge(t *testing.T) {
	const (
		takesS  = "int cuF(struct cuS *s);"
		small   = "struct cuS { int a; };"
		grown   = "struct cuS { int a, b; };"
		roomy   = "struct cuS { int a; int reserved[2]; };"
		filled  = "struct cuS { int a, b; int reserved[1]; };"
		swapped = "struct cuS { int b, a; };"
		inUnion = "union cuU { struct cuS s; char pad[64]; }; int cuF(union cuU *u);"
	)
	same := func(header string) [3]string { return [3]string{header, header, header} }

	for name, c := range map[string]struct {
		headers [3]string
		names   []string
		err     string
	}{
		"reserved space is put to use": {
			headers: [3]string{roomy + takesS, filled + takesS, filled + takesS},
			names:   []string{"S", "F"},
		},
		"a struct grows inside a union": {
			headers: [3]string{small + inUnion, grown + inUnion, grown + inUnion},
			names:   []string{"S", "U", "F"},
		},
		"a struct grows with the major version": {
			headers: [3]string{small + takesS, small + takesS, grown + takesS},
			names:   []string{"S13", "S12", "F13", "F12"},
		},
		"fields move with the major version": {
			headers: [3]string{grown + takesS, grown + takesS, swapped + takesS},
			names:   []string{"S13", "S12", "F13", "F12"},
		},
		"a parameter changes with the major version": {
			headers: [3]string{"int cuF(int a);", "int cuF(int renamed);", "int cuF(long long a);"},
			names:   []string{"F13", "F12"},
		},
		"a struct grows within a major version": {
			headers: [3]string{small + takesS, grown + takesS, grown + takesS},
			err:     "cuF differs between CUDA 12.0 and 13.0",
		},
		"names clash": {headers: same("struct cuF { int a; }; int cuF(void);"), err: "are both F"},
		"a bit-field": {headers: same("struct cuS { int a : 3; };"), err: "a is a bit-field"},
		"a variadic":  {headers: same("int cuF(int a, ...);"), err: "cuF is variadic"},
		"a struct of floats by value": {
			headers: same("struct cuS { int a; float b[1]; }; int cuF(struct cuS s);"),
			err:     "cuF takes floats in a struct",
		},
	} {
		t.Run(name, func(t *testing.T) {
			names, err := mergeHeaders(t, c.headers)
			if c.err != "" {
				assert.ErrorContains(t, err, c.err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.names, names)
		})
	}
}

// generateFrom runs the whole generator on one header, and returns all that it wrote.
func generateFrom(t *testing.T, binding catalog.Binding, header string) (string, error) {
	binding.Dir, binding.Header, binding.Status, binding.Prefixes = "x", "x.h", "xStatus", []string{"X_", "x"}
	binding.Loader = "X"
	binding.Pins = []catalog.Pin{{Version: 1000, CUDA: 12000}}
	headers, root := t.TempDir(), t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(headers, "12.0"), 0o700))
	header = "typedef enum { X_OK, X_BAD } xStatus;\n" + header + "\n"
	require.NoError(t, os.WriteFile(filepath.Join(headers, "12.0", "x.h"), []byte(header), 0o600))

	err := generate(newLibrary(&catalog.Library{Product: "X", Binding: &binding}), headers, root)
	var all strings.Builder
	files, _ := filepath.Glob(filepath.Join(root, "x", "*.go"))
	for _, name := range files {
		source, err := os.ReadFile(name)
		require.NoError(t, err)
		all.Write(source)
	}
	return strings.Join(strings.Fields(all.String()), " "), err
}

func TestMacrosAreEvaluated(t *testing.T) {
	source, err := generateFrom(t, catalog.Binding{MacroNames: true, VersionMacro: "X_VER", Skips: []catalog.Skip{{Patterns: []string{"X_VER"}}}}, `
		typedef struct { unsigned version; double d; } xInfo_v2_t;
		#define X_VER(name, n) (unsigned)(sizeof(x ## name ## _v ## n ## _t) | (n << 24))
		#define xInfo_v2 X_VER(Info, 2)
		#define X_SHIFT (1 << 2 + 1)
		#define X_HIGH (0xffull << 56)
		#define X_BOTH (X_SHIFT | 1)
		#define X_TEXT "a" "b"
		#define X_FLOAT -1.5f
		#define X_FINE X_OK
		#define X_EMPTY
		#define xRun xRun_v2
		xStatus xRun_v2(void);`)
	require.NoError(t, err)
	for _, want := range []string{
		"InfoV2Version = 0x2000010", "Shift = 8", "High = 0xff00000000000000", "Both = 9", `Text = "ab"`, "Float = -1.5",
		"Fine Result = 0", "func Run() Result", `Name: "xRun_v2"`,
	} {
		assert.Contains(t, source, want)
	}
}

func TestNothingIsLeftOutSilently(t *testing.T) {
	for header, want := range map[string]string{
		"#define xThing(a) a":                                           "macro xThing takes arguments",
		"#define xThing 0:0":                                            "cannot evaluate macro xThing",
		"#define xThing {1, 2}":                                         "cannot evaluate macro xThing",
		"static inline int xThing(void) { return 1; }":                  "xThing is an inline function",
		"#ifdef __cplusplus\nint xThing(int);\n#endif":                  "xThing is hidden from C",
		"extern int xThing;":                                            "xThing is a variable",
		"typedef struct { char c[200]; } xBig; xStatus xThing(xBig b);": "xThing takes 25 words",
	} {
		_, err := generateFrom(t, catalog.Binding{}, header)
		assert.ErrorContains(t, err, want)

		skip := catalog.Skip{Patterns: []string{"xTh*"}, Hidden: strings.Contains(want, "hidden")}
		source, err := generateFrom(t, catalog.Binding{Skips: []catalog.Skip{skip}}, header)
		assert.NoError(t, err, header)
		assert.NotContains(t, source, "Thing")
	}

	_, err := generateFrom(t, catalog.Binding{Skips: []catalog.Skip{{Patterns: []string{"xGone"}}}}, "")
	assert.ErrorContains(t, err, "xGone matches nothing")
}

func TestSignatures(t *testing.T) {
	source, err := generateFrom(t, catalog.Binding{HostPointers: []string{"xCopy.A"}, DevicePointers: []string{"*.[AB]"}}, `
		xStatus xCopy(const float *A, float *const B[], unsigned long n);
		double xScale(float a, double b);
		void xReset(void);`)
	require.NoError(t, err)
	for _, want := range []string{
		"func Copy(a *float32, b cu.DevicePtr, n ULong) Result", "type ULong = capi.ULong",
		"frame.Float32(a) frame.Float64(b) return float64(frame.CallFloat64(entry)), 0",
		"func Reset() Result",
	} {
		assert.Contains(t, source, want)
	}
}
