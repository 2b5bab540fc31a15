package profile

import (
	"io"
	"runtime"
	"strings"
	"time"
	"unicode"

	pprof "github.com/google/pprof/profile"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// builder makes a profile whose locations have their names, so that reading it needs no binary.
type builder struct {
	pprof.Profile
	functions map[[2]string]*pprof.Function
	locations map[place]*pprof.Location
	stacks    map[*stack][]*pprof.Location
}

type place struct {
	function, file string
	line           int
}

// newBuilder starts a profile whose first type of sample is the one that pprof shows.
func (p *Profiler) newBuilder(start time.Time, types ...*pprof.ValueType) *builder {
	b := &builder{functions: map[[2]string]*pprof.Function{}, locations: map[place]*pprof.Location{}, stacks: map[*stack][]*pprof.Location{}}
	b.SampleType, b.DefaultSampleType, b.PeriodType, b.Period = types, types[0].Type, types[0], 1
	b.TimeNanos, b.Comments = start.UnixNano(), []string{p.describeGPU()}
	b.Mapping = []*pprof.Mapping{{ID: 1, HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}}
	return b
}

// add adds a sample at a stack, which may be nil. Unless leaf is empty, it is the name of
// one more, innermost, frame.
func (b *builder) add(leaf string, s *stack, labels map[string][]string, values []int64) {
	var locations []*pprof.Location
	if leaf != "" {
		locations = append(locations, b.location(runtime.Frame{Function: leaf}))
	}
	if s != nil && b.stacks[s] == nil {
		for _, f := range s.frames() {
			b.stacks[s] = append(b.stacks[s], b.location(f))
		}
	}
	b.Sample = append(b.Sample, &pprof.Sample{Location: append(locations, b.stacks[s]...), Label: labels, Value: values})
}

func (b *builder) location(f runtime.Frame) *pprof.Location {
	at := place{f.Function, f.File, f.Line}
	if l := b.locations[at]; l != nil {
		return l
	}
	key := [2]string{f.Function, f.File}
	if b.functions[key] == nil {
		// With no SystemName, pprof shows a name as it is instead of reading it as C++.
		b.functions[key] = &pprof.Function{ID: uint64(len(b.Function) + 1), Name: text(f.Function), Filename: f.File}
		b.Function = append(b.Function, b.functions[key])
	}
	l := &pprof.Location{ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0], Line: []pprof.Line{{Function: b.functions[key], Line: int64(f.Line)}}}
	b.locations[at], b.Location = l, append(b.Location, l)
	return l
}

func (b *builder) write(op string, w io.Writer) error {
	if w == nil {
		return cudaerr.Wrap(op, errNoWriter)
	}
	return cudaerr.Wrap(op, b.Write(w))
}

var errNoWriter = cudaerr.Invalid("the writer is nil")

// text makes a user's name safe to print on a terminal, where pprof shows it.
func text(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, name)
}
