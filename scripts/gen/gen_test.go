package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
		assert.Equal(t, want, libraries[0].goName(c))
	}
}

// mergeHeaders runs the parser and the merge on a small header for each of
// CUDA 12.0, 12.1 and 13.0, and returns the Go names of the types and functions.
func mergeHeaders(t *testing.T, headers [3]string) ([]string, error) {
	lib := &Library{Header: "x.h", Prefixes: []string{"cu"}, ReusesSymbols: true}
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
		"names clash":     {headers: same("struct cuF { int a; }; int cuF(void);"), err: "are both F"},
		"a bit-field":     {headers: same("struct cuS { int a : 3; };"), err: "a is a bit-field"},
		"a variadic":      {headers: same("int cuF(int a, ...);"), err: "cuF is variadic"},
		"a complex macro": {headers: same("#define cuM (1 << 4)"), err: "cannot evaluate macro cuM"},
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
