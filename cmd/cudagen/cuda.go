package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver/nvrtc"
	"github.com/purecuda/purecuda/internal/compiler"
	"github.com/purecuda/purecuda/internal/ptx"
	"github.com/purecuda/purecuda/internal/textfile"
)

// cudaFile is a file of CUDA C on the command line.
type cudaFile struct {
	path       string
	capability int
}

// defaultCapability is the oldest that NVRTC 12 and 13 both compile for.
const defaultCapability = 75

var cudaArgument = regexp.MustCompile(`^(.*\.cu)(?::([1-9][0-9]{1,2}))?$`)

func parseCUDAFile(arg string) (cudaFile, bool) {
	m := cudaArgument.FindStringSubmatch(arg)
	if m == nil {
		return cudaFile{}, false
	}
	capability, err := strconv.Atoi(m[2])
	if err != nil {
		capability = defaultCapability
	}
	return cudaFile{m[1], capability}, true
}

// cudaSource is a file of CUDA C that has been read.
type cudaSource struct {
	cudaFile
	text  string
	flags []string
}

// compile compiles the source with more text after it.
func (s *cudaSource) compile(more string, options ...nvrtc.Option) (*nvrtc.Program, error) {
	options = append(options, nvrtc.File(filepath.Base(s.path)), nvrtc.Flags(s.flags...),
		nvrtc.Headers(os.DirFS(filepath.Dir(s.path))), nvrtc.Headers(tile.Headers()))
	return nvrtc.CompileFor(fmt.Sprint("compute_", s.capability), s.text+"\n"+more, options...)
}

// addCUDAFile adds the PTX of a file, and a launcher for each of its kernels, to the package in dir.
func (f *goFile) addCUDAFile(dir string, file cudaFile, flags []string) error {
	text, err := os.ReadFile(file.path)
	if err != nil {
		return fmt.Errorf("cudagen: %w", err)
	}
	source := &cudaSource{file, textfile.Decode(string(text)), flags}
	program, err := source.compile("")
	if err != nil {
		return err
	}
	code := strings.TrimRight(string(program.Image), "\x00")
	module, err := ptx.Parse(code)
	if err != nil {
		return fmt.Errorf("%s: reading NVRTC's output: %w", file.path, err)
	}

	// go:embed takes a pattern, so the name keeps only what is plain in one.
	name := ptxPrefix + regexp.MustCompile(`\W`).ReplaceAllString(filepath.Base(file.path), "_") + ".ptx"
	if slices.ContainsFunc(f.images, func(i image) bool { return strings.EqualFold(i.file, name) }) {
		return fmt.Errorf("%s: another file on the command line also gives %s", file.path, name)
	}
	var entries []*ptx.Function
	for fn := range module.Functions() {
		if fn.Kernel && fn.Body != nil {
			entries = append(entries, fn)
		}
	}
	if len(entries) == 0 {
		return fmt.Errorf("%s: there is no __global__ function that is not a template", file.path)
	}
	if err := f.addCUDAKernels(source, entries); err != nil {
		return fmt.Errorf("%s: %w", file.path, err)
	}
	f.images = append(f.images, image{name, file.capability, []byte(sourceComment(dir, file.path) + code)})
	return nil
}

func (f *goFile) addCUDAKernels(source *cudaSource, entries []*ptx.Function) error {
	names := make([]string, len(entries))
	var questions []string
	for i, entry := range entries {
		var ok bool
		if names[i], ok = functionName(entry.Name); !ok {
			return fmt.Errorf("the kernel %s is an instance of a template; make the template a __device__ function, and call it from an ordinary kernel", entry.Name)
		}
		if slices.Contains(names[:i], names[i]) {
			return fmt.Errorf("the kernel %s is overloaded; give each a name of its own", names[i])
		}
		for n := range entry.Params {
			questions = append(questions, fmt.Sprintf("cudagen::parameter<%d, decltype(&%s)>::type", n, names[i]))
		}
	}
	probe := &probe{source: source}
	cTypes, _, err := probe.ask(questions, nil)
	if err != nil {
		return err
	}

	var errs []error
	mapper := &typeMapper{file: f, probe: probe}
	for i, entry := range entries {
		l := &launcher{name: names[i], goName: camelCase(names[i]), image: len(f.images), entry: entry.Name}
		for n, name := range parameterNames(source.text, names[i], len(entry.Params)) {
			launchType, err := mapper.parameter(cTypes[n])
			if err != nil {
				errs = append(errs, fmt.Errorf("kernel %s: parameter %s: %w", l.name, name, err))
			}
			kind := compiler.Value
			if cTypes[n].kind == cPointer {
				kind = compiler.SliceData
			}
			l.params, l.args = append(l.params, param{name: name, launchType: launchType}), append(l.args, argument{kind: kind, param: n})
		}
		cTypes, f.launchers = cTypes[len(entry.Params):], append(f.launchers, l)
	}
	return errors.Join(errs...)
}

// camelCase turns filters::box_blur into filtersBoxBlur.
func camelCase(name string) (goName string) {
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '_' || r == ':' }) {
		if goName != "" {
			word = capitalize(word)
		}
		goName += word
	}
	return goName
}

var (
	cComment      = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/`)
	cDeclaredName = regexp.MustCompile(`[\w>][\s*&]+([A-Za-z]\w*)\s*(\[[^\]]*\]\s*)*$`)
)

// parameterNames reads a kernel's parameter names from the source. Nothing but the
// launcher's looks depends on them, so those that a macro or a header hides are numbered.
func parameterNames(source, kernel string, count int) []string {
	unqualified := kernel[strings.LastIndex(kernel, ":")+1:]
	definition := regexp.MustCompile(`__global__[^;{]*?\b` + regexp.QuoteMeta(unqualified) + `\s*\(([^()]*)\)\s*\{`)
	var declarations []string
	if m := definition.FindStringSubmatch(cComment.ReplaceAllString(source, " ")); m != nil {
		declarations = strings.Split(m[1], ",")
	}
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("arg", i+1)
		if len(declarations) == count {
			if m := cDeclaredName.FindStringSubmatch(declarations[i]); m != nil && !isCKeyword(m[1]) {
				names[i] = m[1]
			}
		}
	}
	return names
}

// isCKeyword knows the keywords of C++ that are also likely names in Go.
func isCKeyword(word string) bool {
	return slices.Contains(strings.Fields(`and asm auto bool break case catch char class concept const continue default delete
		do double else enum explicit export extern false float for friend goto if inline int long mutable namespace new not
		operator or private protected public register requires return short signed sizeof static struct switch template this
		throw true try typedef typeid typename union unsigned using virtual void volatile while xor`), word)
}
