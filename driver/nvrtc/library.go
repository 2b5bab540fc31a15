package nvrtc

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/nvrtcapi"
)

func describeCompiler() (compiler, error) {
	info, err := loader.NVRTC.Load()
	if err != nil {
		return compiler{}, err
	}
	var n int32
	if err := nvrtcapi.GetNumSupportedArchs(&n).Err(); err != nil {
		return compiler{}, err
	}
	archs := make([]int32, n+1)
	if err := nvrtcapi.GetSupportedArchs(&archs[0]).Err(); err != nil {
		return compiler{}, err
	}
	c := compiler{version: info.Version}
	for _, arch := range archs[:n] {
		c.archs = append(c.archs, int(arch))
	}
	return c, nil
}

// run compiles one program.
func run(r *request, target string, src *sources) (*Program, error) {
	var c cStrings
	defer c.pins.Unpin()
	main, file := c.one("the source", src.main), c.one("the file name", r.file)
	headers, headerNames := c.list("a header", src.texts), c.list("a header's name", src.names)
	names := c.list("a name expression", r.names)
	flags := c.list("a flag", slices.Concat([]string{"--gpu-architecture=" + target}, r.flags, loadedToolkit().includeFlags()))
	if c.err != nil {
		return nil, c.err
	}
	if _, err := loader.NVRTC.Load(); err != nil {
		return nil, err
	}

	var p nvrtcapi.Program
	if err := nvrtcapi.CreateProgram(&p, main, file, int32(len(src.names)), &headers[0], &headerNames[0]).Err(); err != nil {
		return nil, err
	}
	defer func() { _ = nvrtcapi.DestroyProgram(&p) }() // it fails only for an invalid program

	for i, name := range r.names {
		if err := nvrtcapi.AddNameExpression(p, names[i]).Err(); err != nil {
			return nil, fmt.Errorf("name expression %q: %w", name, err)
		}
	}
	status := nvrtcapi.CompileProgram(p, int32(len(flags)-1), &flags[0]).Err()
	rawLog, err := output(p, nvrtcapi.GetProgramLogSize, nvrtcapi.GetProgramLog)
	log := strings.TrimSpace(string(withoutZero(rawLog)))
	if status != nil {
		return nil, &CompileError{Log: log, status: status}
	} else if err != nil {
		return nil, err
	}

	prog := &Program{Target: target, Names: map[string]string{}, Log: log}
	if prog.Image, err = image(p, target); err != nil {
		return nil, err
	}
	for i, name := range r.names {
		var symbol *byte
		if err := nvrtcapi.GetLoweredName(p, names[i], &symbol).Err(); err != nil {
			return nil, fmt.Errorf("name expression %q: %w", name, err)
		}
		prog.Names[name] = ffi.GoString(symbol)
	}
	return prog, nil
}

func image(p nvrtcapi.Program, target string) (image []byte, err error) {
	if strings.HasPrefix(target, "sm_") {
		image, err = output(p, nvrtcapi.GetCUBINSize, nvrtcapi.GetCUBIN)
	} else {
		image, err = output(p, nvrtcapi.GetPTXSize, nvrtcapi.GetPTX)
		image = withoutZero(image)
	}
	if err == nil && len(image) == 0 {
		err = cudaerr.Invalid("the compiler made nothing that a driver can load, as happens with flags such as -dlto")
	}
	return image, err
}

// output fetches one of a program's results.
func output(p nvrtcapi.Program, size func(nvrtcapi.Program, *uint64) nvrtcapi.Result,
	get func(nvrtcapi.Program, *byte) nvrtcapi.Result,
) ([]byte, error) {
	var n uint64
	if err := size(p, &n).Err(); err != nil || n == 0 {
		return nil, err
	}
	b := make([]byte, n)
	return b, get(p, &b[0]).Err()
}

func withoutZero(text []byte) []byte { return bytes.TrimRight(text, "\x00") }

// cStrings makes C strings that stay in place until they are unpinned, and
// keeps the first error.
type cStrings struct {
	pins runtime.Pinner
	err  error
}

func (c *cStrings) one(what, s string) *byte {
	if i := strings.IndexByte(s, 0); i >= 0 && c.err == nil {
		c.err = cudaerr.Invalid("%s has a zero byte at offset %d", what, i)
	}
	p := &append([]byte(s), 0)[0]
	c.pins.Pin(p)
	return p
}

// list ends in nil, so that it always has a first element.
func (c *cStrings) list(what string, all []string) []*byte {
	list := make([]*byte, len(all)+1)
	for i, s := range all {
		list[i] = c.one(what, s)
	}
	return list
}
