package nvrtc

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"strings"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/version"
)

const opCompile = "compile"

// Program is the result of a compilation.
type Program struct {
	// Image is a cubin or PTX, for [driver.Device.LoadModule].
	Image []byte
	// Target is what it was compiled for: "sm_90a" for a cubin, "compute_90" for PTX.
	Target string
	// Names gives the symbol for each expression passed to [Names].
	Names map[string]string
	// Log holds the compiler's warnings.
	Log string
}

// An Option changes a compilation. Repeated options add up.
type Option func(*request)

type request struct {
	file    string
	headers []fs.FS
	names   []string
	flags   []string
}

// Headers makes the files in fsys available to #include. A quoted name is looked
// for beside the file that includes it and then, like one in angle brackets, at
// the root of each file system in order. After those come the folders of -I
// flags, and last the toolkit's. Only the files that are named are read.
//
// A name that comes from a macro or from a header on disk is looked for in fsys
// only after those folders, and then means the same file throughout the program.
func Headers(fsys fs.FS) Option {
	return func(r *request) { r.headers = append(r.headers, fsys) }
}

// Names asks for the symbols of kernels or variables that C++ mangles, such as
// "scale<float>" or "&filters::taps", and instantiates those that are templates.
func Names(expressions ...string) Option {
	return func(r *request) { r.names = append(r.names, expressions...) }
}

// Flags passes options to the compiler, such as "-DN=4" or "--use_fast_math".
func Flags(flags ...string) Option {
	return func(r *request) { r.flags = append(r.flags, flags...) }
}

// File sets the source's name in messages and line tables, and so the folder in
// which its quoted includes are first looked for. The default is "kernel.cu".
func File(name string) Option {
	return func(r *request) { r.file = name }
}

// A CompileError reports a source or a flag that the compiler rejected.
type CompileError struct {
	// Log is all that the compiler said.
	Log string

	status error
	advice string
}

func (e *CompileError) Error() string {
	if e.Log == "" {
		return e.status.Error()
	}
	return strings.TrimSpace(e.status.Error() + ":\n" + e.Log + "\n" + e.advice)
}

// Version returns NVRTC's version.
func Version() (driver.Version, error) {
	info, err := loader.NVRTC.Load()
	if err != nil {
		return driver.Version{}, cudaerr.Wrap("load NVRTC", err)
	}
	return driver.Version{Major: version.Major(info.Version), Minor: version.Minor(info.Version)}, nil
}

// Compile compiles source for dev. From compute capability 9.0 on, the features
// specific to the device's architecture are enabled. A simulated device gets PTX,
// which it can run, unless NVRTC is newer than its driver.
func Compile(dev *driver.Device, source string, options ...Option) (*Program, error) {
	gpu, err := describeGPU(bridge.CoreDevice(dev))
	if err != nil {
		return nil, err
	}
	compiler, err := describeCompiler()
	if err != nil {
		return nil, cudaerr.Wrap(opCompile, err)
	}
	target, err := chooseTarget(compiler, gpu)
	if err != nil {
		return nil, cudaerr.Wrap(opCompile, err)
	}
	return CompileFor(target, source, options...)
}

var targetForm = regexp.MustCompile(`^(sm|compute)_[0-9]+[a-z]?$`)

// CompileFor compiles source to a cubin for a target such as "sm_80", or to PTX
// for one such as "compute_80".
func CompileFor(target, source string, options ...Option) (*Program, error) {
	r := funcopt.Apply(options)
	r.file = cmp.Or(r.file, "kernel.cu")
	prog, err := r.compile(target, source)
	return prog, cudaerr.Wrap(opCompile+" "+r.file, err)
}

func (r *request) compile(target, source string) (*Program, error) {
	if !targetForm.MatchString(target) {
		return nil, cudaerr.Invalid("the target %q is not like sm_80 or compute_80", target)
	}
	for _, flag := range r.flags {
		if flag = strings.TrimSpace(flag); strings.HasPrefix(flag, "-arch") || strings.HasPrefix(flag, "--gpu-architecture") {
			return nil, cudaerr.Invalid("the flag %q sets the target; give that to CompileFor", flag)
		}
	}
	sources, err := gather(r.headers, r.file, source)
	if err != nil {
		return nil, err
	}
	for {
		prog, err := run(r, target, sources)
		var rejected *CompileError
		if !errors.As(err, &rejected) {
			return prog, err
		}
		name, from := missingHeader(rejected.Log)
		if name == "" {
			return nil, rejected
		}
		added, err := sources.supply(name, from)
		if err != nil {
			return nil, err
		}
		if !added {
			rejected.advice = loadedToolkit().adviseOn(name)
			return nil, rejected
		}
	}
}
