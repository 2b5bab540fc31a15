// Package docs_test checks the manual against the code.
package docs_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/purecuda/purecuda/"

// imports are what a sample may use without saying so.
var imports = []string{
	"context", "encoding/json", "errors", "expvar", "flag", "fmt", "io", "log", "net", "net/http", "os", "testing", "time", "unsafe",
	"github.com/stretchr/testify/assert", "github.com/stretchr/testify/require",
	module + "alloc", module + "alloc/triton", module + "async", module + "async/tile", module + "driver",
	module + "driver/cu", module + "driver/cudatest", module + "driver/nvrtc", module + "profile", module + "runtime", module + "runtime/cudart",
	module + "blas", module + "blas/cublas", module + "collective", module + "kernel",
}

// common is what a sample may use without declaring it. A comment on the line
// before a sample, <!-- given: declarations -->, adds to these or replaces them.
var common = map[string]string{
	"ctx": "context.Context", "err": "error", "t": "*testing.T", "n": "int", "x": "[]float32",
	"dev": "*driver.Device", "s": "*driver.Stream", "k": "*driver.Kernel", "config": "driver.LaunchConfig",
	"buf": "alloc.Buffer[float32]", "conn": "*net.UnixConn",
}

var fileSet = token.NewFileSet()

// packages imports from the export data that the go command compiles.
var packages = sync.OnceValues(func() (types.Importer, error) {
	out, err := exec.Command("go", append([]string{"list", "-deps", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, imports...)...).Output()
	files := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		files[name] = file
	}
	return importer.ForCompiler(fileSet, "gc", func(name string) (io.ReadCloser, error) { return os.Open(files[name]) }), err
})

func importName(importPath string) string {
	if importPath == module+"runtime" {
		return "cudaruntime"
	}
	return path.Base(importPath)
}

// compile type-checks a sample, which is declarations or else the body of a
// function that returns an error. Unused names are allowed.
func compile(from types.Importer, given, sample string) error {
	var source strings.Builder
	source.WriteString("package sample\n")
	for _, p := range imports {
		fmt.Fprintf(&source, "import %s %q\n", importName(p), p)
	}
	source.WriteString(given + "\n")
	if strings.Contains(sample, "//cuda:kernel") || regexp.MustCompile(`^(func|type) `).MatchString(sample) {
		source.WriteString(sample)
	} else {
		source.WriteString("func _() error {\n" + sample + "return nil\n}\n")
	}
	file, err := parser.ParseFile(fileSet, "", source.String(), 0)
	if err != nil {
		return err
	}
	for name, typ := range common {
		if file.Scope.Lookup(name) == nil {
			fmt.Fprintf(&source, "var %s %s\n", name, typ)
		}
	}
	if file, err = parser.ParseFile(fileSet, "", source.String(), 0); err != nil {
		return err
	}

	var errs []error
	config := types.Config{Importer: from, Error: func(err error) {
		if !regexp.MustCompile(`and not used|missing function body`).MatchString(err.Error()) {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("sample", fileSet, []*ast.File{file}, nil) // Error gets them all
	return errors.Join(errs...)
}

func eachPage(t *testing.T, check func(t *testing.T, file, text string)) {
	files, err := filepath.Glob("*.md")
	require.NoError(t, err)
	for _, file := range append(files, "../README.md") {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		t.Run(filepath.Base(file), func(t *testing.T) { check(t, file, string(text)) })
	}
}

func TestSamplesCompile(t *testing.T) {
	from, err := packages()
	require.NoError(t, err)
	require.Error(t, compile(from, "", "err = s.Wait()\n"), "a wrong sample must fail")

	block := regexp.MustCompile("(?s)(?:<!-- given: ([^\n]*) -->\n)?```go\n(.*?)```")
	eachPage(t, func(t *testing.T, _, text string) {
		for _, m := range block.FindAllStringSubmatch(text, -1) {
			assert.NoError(t, compile(from, m[1], m[2]), m[2])
		}
	})
}

func TestNamesExist(t *testing.T) {
	from, err := packages()
	require.NoError(t, err)
	name := regexp.MustCompile("`([a-z]+)\\.([A-Z]\\w*)(?:\\.([A-Z]\\w*))?")
	eachPage(t, func(t *testing.T, _, text string) {
		for _, m := range name.FindAllStringSubmatch(text, -1) {
			i := slices.IndexFunc(imports, func(p string) bool { return strings.HasPrefix(p, module) && importName(p) == m[1] })
			if i < 0 {
				continue
			}
			pkg, err := from.Import(imports[i])
			require.NoError(t, err)
			object := pkg.Scope().Lookup(m[2])
			if object != nil && m[3] != "" {
				object, _, _ = types.LookupFieldOrMethod(object.Type(), true, pkg, m[3])
			}
			assert.NotNil(t, object, m[0])
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	eachPage(t, func(t *testing.T, file, text string) {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := file
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(file), m[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err) && m[2] != "" {
				assert.Contains(t, anchors(t, target), m[2], m[0])
			}
		}
	})
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, file string) (names []string) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		names = append(names, strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(m[1], "")), " ", "-"))
	}
	return names
}

func TestEveryPageAndInternalPackageIsListed(t *testing.T) {
	for _, c := range []struct{ index, pattern, entry string }{
		{"../README.md", "*.md", "(docs/%s)"},
		{"architecture.md", "../internal/*", "`%s`"},
	} {
		index, err := os.ReadFile(c.index)
		require.NoError(t, err)
		paths, err := filepath.Glob(c.pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			entry := fmt.Sprintf(c.entry, filepath.Base(path))
			if !strings.Contains(string(index), entry) {
				t.Errorf("%s does not list %s", c.index, entry)
			}
		}
	}
}
