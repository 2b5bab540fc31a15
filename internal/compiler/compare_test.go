package compiler

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/purecuda/purecuda/internal/compiler/compare"
	"github.com/purecuda/purecuda/internal/compiler/frontend"
	"github.com/purecuda/purecuda/internal/compiler/opt"
	"github.com/purecuda/purecuda/internal/testutil"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first random program")
	programs  = flag.Int("programs", 24, "the number of random programs")
	corners   = flag.Bool("corners", true, "compare the functions in testdata/corners too")
	keep      = flag.String("keep", "", "a folder in which to leave what was compiled, to read it or to run it on another machine")
)

// generatedDir is where the generated package seems to be. It exists only in overlays.
const generatedDir = "testdata/generated"

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // as cudagen does
	m.Run()
}

func needGo(t testing.TB) {
	if testutil.RaceEnabled() {
		t.Skip("the compiler has one goroutine, and is slow under the race detector")
	}
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("the compiler needs the go command")
	}
	if _, err := os.Stat("api.go"); err != nil {
		t.Skip("the compiler's tests need its source")
	}
}

// load loads a package of testdata, with files that are added to it.
func load(t testing.TB, dir string, files map[string]string) *packages.Package {
	needGo(t)
	config := Config(".")
	config.Overlay = map[string][]byte{}
	for name, text := range files {
		config.Overlay[testutil.Must(filepath.Abs(filepath.Join(dir, name)))(t)] = []byte(text)
	}
	pkgs := testutil.Must(packages.Load(config, "./"+dir))(t)
	require.Zero(t, packages.PrintErrors(pkgs))
	return pkgs[0]
}

func kernelNamed(pkg *packages.Package, name string) Kernel {
	return Kernel{Func: pkg.Types.Scope().Lookup(name).(*types.Func)}
}

// compileOne compiles a kernel into a module of its own, checking every pass.
func compileOne(program *frontend.Program, k Kernel) (*Result, error) {
	return compile(program, []Kernel{k}, opt.Options{Verify: true})
}

// TestAgainstNative builds a program that holds Go functions both natively and as
// PTX, and runs it to compare them: on the GPU if there is one, else interpreted.
func TestAgainstNative(t *testing.T) {
	needGo(t)
	var cases []string
	if *corners {
		cases = cornerNames(t)
	}
	files := map[string]string{}
	for seed := *firstSeed; seed < *firstSeed+uint64(*programs); seed++ {
		name := fmt.Sprintf("Random%d", seed)
		cases, files[strings.ToLower(name)+".go"] = append(cases, name), randomProgram(name, seed)
	}
	files["helpers.go"] = randomHelpers
	files["kernels.go"] = kernelsFor(cases)

	pkg := load(t, generatedDir, files)
	program, dir := frontend.NewProgram(pkg), t.TempDir()
	if *keep != "" {
		dir = testutil.Must(filepath.Abs(*keep))(t)
		require.NoError(t, os.MkdirAll(dir, 0o777))
	}
	var compiled []compare.Compiled
	for _, name := range cases {
		result, err := compileOne(program, kernelNamed(pkg, kernelName(name)))
		if !assert.NoError(t, err, "%s\n%s", name, files[strings.ToLower(name)+".go"]) {
			continue
		}
		module := result.Modules[0]
		compiled = append(compiled, portable(result))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".ptx"), module.PTX, 0o666))
		assemble(t, module)
	}

	require.False(t, t.Failed())
	files["run_test.go"] = testFor(cases, testutil.Must(json.Marshal(compiled))(t))
	out, err := exec.Command(buildTest(t, dir, files), "-test.timeout=10m").CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// portable returns what running a result's only kernel takes.
func portable(result *Result) compare.Compiled {
	module := result.Modules[0]
	c := compare.Compiled{PTX: string(module.PTX), General: module.Entries[0].Name, Fast: module.Entries[0].FastName}
	for _, site := range result.Sites {
		c.Sites = append(c.Sites, compare.Site(site))
	}
	return c
}

func cornerNames(t *testing.T) (names []string) {
	for _, path := range testutil.Must(filepath.Glob("testdata/corners/*.go"))(t) {
		for _, decl := range testutil.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0))(t).Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Recv == nil && fn.Name.IsExported() {
				names = append(names, "corners."+fn.Name.Name)
			}
		}
	}
	require.NotEmpty(t, names)
	return names
}

func kernelName(name string) string { return "kernel" + strings.TrimPrefix(name, "corners.") }

const importCorners = `import "github.com/purecuda/purecuda/internal/compiler/testdata/corners"` + "\n"

func header(cases []string, imports string) string {
	if strings.HasPrefix(cases[0], "corners.") {
		imports += importCorners
	}
	return "package generated\n" + imports
}

func kernelsFor(cases []string) string {
	text := header(cases, `import "github.com/purecuda/purecuda/kernel"`+"\n")
	for _, name := range cases {
		text += fmt.Sprintf(`
func %s(t kernel.Thread, first, count, n, inLen, outLen int, in, out []uint64) {
	if id := t.Index(); id >= first && id < first+count {
		%s(id, n, in[id*%d:][:inLen:inLen], out[id*%d:][:outLen:outLen])
	}
}
`, kernelName(name), name, compare.InLen, compare.OutLen)
	}
	return text
}

func testFor(cases []string, compiled []byte) string {
	text := header(cases, `import ("testing"; "github.com/purecuda/purecuda/internal/compiler/compare")`+"\n")
	text += "func TestCompare(t *testing.T) {\ncompare.Run(t, []compare.Case{\n"
	for _, name := range cases {
		text += fmt.Sprintf("{Name: %q, Func: %s},\n", name, name)
	}
	return text + fmt.Sprintf("}, %q)\n}\n", compiled)
}

// buildTest writes the generated package to dir, and returns the path of its test program.
func buildTest(t *testing.T, dir string, files map[string]string) string {
	replace := map[string]string{}
	for name, text := range files {
		path := filepath.Join(dir, name+".txt")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
		replace[testutil.Must(filepath.Abs(filepath.Join(generatedDir, name)))(t)] = path
	}
	overlay, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "compare.exe")
	require.NoError(t, os.WriteFile(overlay, testutil.Must(json.Marshal(map[string]any{"Replace": replace}))(t), 0o666))
	out, err := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", program, "./"+generatedDir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// assemble runs each ptxas that PURECUDA_PTXAS lists on a module.
func assemble(t *testing.T, module Module) {
	for _, ptxas := range filepath.SplitList(os.Getenv("PURECUDA_PTXAS")) {
		path := filepath.Join(t.TempDir(), "module.ptx")
		require.NoError(t, os.WriteFile(path, module.PTX, 0o666))
		arch := fmt.Sprintf("-arch=sm_%d", max(module.Capability, 75))
		out, err := exec.Command(ptxas, arch, "-O0", "-Werror", "-o", path+".cubin", path).CombinedOutput()
		require.NoError(t, err, "%s: %s", module.Entries[0].Name, out)
	}
}
