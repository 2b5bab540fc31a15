package main

import (
	"go/parser"
	"maps"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testutil"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // as the command does
	m.Run()
}

func needGo(t testing.TB) {
	t.Helper()
	if testutil.RaceEnabled() {
		t.Skip("cudagen starts no goroutines, and loading packages is slow under the race detector")
	}
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip(err)
	}
}

// dependencies loads a package that imports all that the tests' sources do. That is
// most of cudagen's time, so the tests share it.
var dependencies = sync.OnceValues(func() (*loadedPackage, error) { return load(options{dir: "testdata/cuda"}) })

// generateSource generates the output for a package of one file, k.go, whose
// declarations start on line 2.
func generateSource(t *testing.T, declarations string, cudaFiles ...cudaFile) (output, error) {
	t.Helper()
	return generateFiles(t, map[string]string{"k.go": packageClause + declarations}, cudaFiles...)
}

const packageClause = `package main; import ("math"; "` + kernelPath + `"; "` + cuPath + `"); var (_ kernel.Thread; _ cu.DevicePtr; _ = math.Pi)` + "\n"

func generateFiles(t *testing.T, sources map[string]string, cudaFiles ...cudaFile) (output, error) {
	t.Helper()
	needGo(t)
	shared := testutil.Must(dependencies())(t)
	inner := *shared.Package
	pkg := &loadedPackage{Package: &inner, dir: t.TempDir()}
	pkg.Syntax = nil
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		files := &pkg.Syntax
		if strings.HasSuffix(name, "_test.go") {
			files = &pkg.testFiles
		} else if strings.HasSuffix(name, "_windows.go") {
			files = &pkg.excludedFiles
		}
		*files = append(*files, testutil.Must(parser.ParseFile(pkg.Fset, filepath.Join(pkg.dir, name), sources[name], parser.ParseComments))(t))
	}
	_ = pkg.recheck([]byte("package main")) // as after load, there may be errors
	return generateFor(pkg, options{dir: pkg.dir, cudaFiles: cudaFiles})
}

func TestOutputHasTheKernelsBuildConstraint(t *testing.T) {
	kernel := func(name string) string {
		return packageClause + "//cuda:kernel\nfunc " + name + "(t kernel.Thread) {}"
	}
	for _, c := range []struct{ file, line, want string }{
		{"k.go", "", ""},
		{"linux.go", "", ""},
		{"k_linux.go", "", "//go:build linux\n\n"},
		{"k.go", "//go:build gpu\n\n", "//go:build gpu\n\n"},
		{"k_linux_amd64.go", "//go:build a || b\n\n", "//go:build linux && amd64 && (a || b)\n\n"},
	} {
		files := testutil.Must(generateFiles(t, map[string]string{c.file: c.line + kernel("f")}))(t)
		assert.Contains(t, string(files[goFileName]), header+"\n"+c.want+"package main", c.file)
	}
	_, err := generateFiles(t, map[string]string{"a.go": kernel("f"), "b_linux.go": kernel("g")})
	assert.ErrorContains(t, err, `b_linux.go:3:6: kernel g has the build constraint "linux", and kernel f has ""`)
}

func TestMistakesAreExplained(t *testing.T) {
	const mark = "//cuda:kernel\n"
	for source, want := range map[string]string{
		"func f() {}": "no function in package main is marked //cuda:kernel",

		"// cuda:kernel\nfunc f(t kernel.Thread) {}":                 `k.go:2:1: unknown directive "// cuda:kernel"`,
		"//cuda:kernal\nfunc f(t kernel.Thread) {}":                  `k.go:2:1: unknown directive "//cuda:kernal"`,
		mark + "\nfunc f(t kernel.Thread) {}":                        "k.go:2:1: //cuda:kernel must be directly above a function",
		mark + mark + "func f(t kernel.Thread) {}":                   "k.go:3:1: f is marked twice",
		"//cuda:kernel threads=2\nfunc f(t kernel.Thread) {}":        `unexpected "threads=2"`,
		"//cuda:kernel block=0\nfunc f(t kernel.Thread) {}":          "not one to three positive numbers",
		"//cuda:kernel block=1x1x1x1\nfunc f(t kernel.Thread) {}":    "not one to three positive numbers",
		"//cuda:kernel block=64x32\nfunc f(t kernel.Thread) {}":      "more than 1024 threads",
		"type T int\n" + mark + "func (T) f(t kernel.Thread) {}":     "a method cannot be a kernel",
		mark + "func f[T any](t kernel.Thread) {}":                   "cannot have type parameters",
		mark + "func f(t kernel.Thread)":                             "needs a body",
		mark + "func _(t kernel.Thread) {}":                          "cannot be called _",
		mark + "func f(x []int) {}":                                  "k.go:3:6: kernel f: its first parameter must be a kernel.Thread",
		mark + "func f(t kernel.Thread) int { return 0 }":            "cannot have results",
		mark + "func f(t kernel.Thread, x ...int) {}":                "cannot be variadic",
		mark + "func f(t, u kernel.Thread) {}":                       "parameter u: only the first",
		mark + "func f(t kernel.Thread, s string) {}":                "parameter s: a string cannot be passed to a GPU; take a []byte",
		mark + "func f(t kernel.Thread, g func()) {}":                "for each behaviour",
		mark + "func f(t kernel.Thread, x [][]int) {}":               "parameter x: a buffer cannot hold a []int",
		mark + "func f(t kernel.Thread, x []struct{}) {}":            "has no size",
		mark + "func f(t kernel.Thread, x [1 << 30][]int) {}":        "too many slices",
		mark + "func f(t kernel.Thread, m *kernel.TensorMap[int]){}": "not a pointer to it",
		mark + "func f(t kernel.Thread, x []flaot) {}":               "k.go:3:29: undefined: flaot",
		mark + "func f(t kernel.Thraed) {}":                          "undefined: kernel.Thraed",
		mark + "func f(t kernel.Thread) { var x int = 0.5 }":         "k.go:3:39: cannot use 0.5",

		mark + "func f(t kernel.Thread, p struct{ a [2]struct{ m map[int]int } }) {}": "parameter p.a[0].m: a map[int]int cannot be passed",
		mark + "func f(t kernel.Thread) {}\nfunc launchF() {}":                        "k.go:4:6: cudagen needs the name launchF for the kernel f",
		mark + "func f(t kernel.Thread) {}\nfunc g() { launchF(nil) }":                "k.go:4:23: not enough arguments in call to launchF",
		mark + "func f(t kernel.Thread, x []int) {\ngo f(t, x)\n}":                    "k.go:4:",
	} {
		_, err := generateSource(t, source)
		assert.ErrorContains(t, err, want, source)
	}
}

// The generated file is type-checked before it is returned, so success means that
// these names do not collide.
func TestAwkwardNames(t *testing.T) {
	files, err := generateSource(t, `
var launch, driver, alloc int

type float float32
type Pair[T any] struct{ A, B []T }

//cuda:kernel block=8x4
func Écho(t kernel.Thread, Écho int, kernel []kernel.Float16, launchpkg, batch, call bool) {}

//cuda:kernel
func other(_ kernel.Thread, float kernel.TensorMap[float], t Pair[float], u Pair[int8], _, _ struct{ p *int }) {}

func main() { _, _, _, _ = LaunchÉcho, runOther, LoadKernels, DevicePairFloat{} }
`)
	require.NoError(t, err)
	text := string(files[goFileName])
	assert.Contains(t, text, "func RunÉcho(config driverpkg.LaunchConfig, ÉchoArg int, kernelArg []kernel.Float16, launchpkgArg bool,")
	assert.Contains(t, text, "floatArg tile.TensorMap, t DevicePairFloat, u DevicePairInt8, arg4 struct {")
	assert.Contains(t, text, "Block: [3]int{8, 4, 1}")
	assert.NotContains(t, text, "/internal/")
}

func TestNamesInOtherFilesAreAvoided(t *testing.T) {
	sources := map[string]string{
		"k.go":         packageClause + "//cuda:kernel\nfunc f(t kernel.Thread, x []int) {}",
		"k_test.go":    "package main\nfunc launch() {}\ntype T int\nfunc (T) alloc() {}",
		"k_windows.go": "package main\nvar driver int",
		"x_test.go":    "package main_test\nvar alloc, runF int",
	}
	text := string(testutil.Must(generateFiles(t, sources))(t)[goFileName])
	assert.Contains(t, text, `launchpkg "`+launchPath)
	assert.Contains(t, text, "config driverpkg.LaunchConfig, x alloc.Buffer[int]")

	sources["k_test.go"] = "package main\nfunc runF() {}"
	_, err := generateFiles(t, sources)
	assert.ErrorContains(t, err, "k_test.go:2:6: cudagen needs the name runF for the kernel f")
}

func TestMisspeltDirectiveBesideAKernel(t *testing.T) {
	const rest = "\nfunc f(t kernel.Thread) {}\n//cuda:kernel\nfunc g(t kernel.Thread) {}"
	for _, comment := range []string{
		"// cuda:kernel block = 256", "//  cuda:kernel", "//\tcuda:kernel 256 threads", "// cuda:kernal", "/// cuda:kernel",
		"/*cuda:kernel*/", "// CUDA: kernel", "//cuda : kernel block=256", "// cuda: kernel threads = 2",
	} {
		_, err := generateSource(t, comment+rest)
		assert.ErrorContains(t, err, "k.go:2:1: unknown directive", comment)
	}
	_, err := generateSource(t, "// CUDA: kernel launches are queued.\n// cuda: download: failed\n// //cuda:kernel"+rest)
	assert.NoError(t, err)
}

// BenchmarkGenerate loads and compiles the twelve kernels that are timed against nvcc.
func BenchmarkGenerate(b *testing.B) {
	needGo(b)
	const dir = "../../internal/kernelbench"
	for b.Loop() {
		require.NoError(b, testutil.Must(generate(options{dir: dir}))(b).check(dir, "go generate"))
	}
}
