package interp_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/testutil"
)

var (
	operandSets  = flag.Int("operands", 4096, "how many sets of operands the comparison with a GPU tries for each form")
	recordFolder = flag.String("record", "", "write the GPU's answers to this folder, to replace those in testdata")
)

const (
	sampleHeader = "# A GPU's answers, version 1. Record them with: go test -run AgainstGPU -record testdata"
	sampleSets   = 512 // of which a checksum is stored
	sampleValues = 96  // that are stored whole for an approximate instruction
)

// form is one or a few instructions with registers for their inputs and outputs.
type form struct {
	text            string // as the family has it
	code            string
	inputs, outputs []string // types
}

var (
	alternatives = regexp.MustCompile(`\{(?:([A-Z])=)?([^}]*)\}`)
	placeholder  = regexp.MustCompile(`[<>]\w+`)
)

func expand(family string) (forms []form) {
	if m := alternatives.FindStringSubmatchIndex(family); m != nil {
		for choice := range strings.SplitSeq(family[m[4]:m[5]], ",") {
			text := family[:m[0]] + choice + family[m[1]:]
			if m[2] >= 0 {
				text = strings.ReplaceAll(text, "$"+family[m[2]:m[3]], choice)
			}
			if m[2] >= 0 && family[m[2]] == 'T' { // $W is its width
				text = strings.ReplaceAll(text, "$W", strconv.Itoa(typeBits(choice)))
			}
			forms = append(forms, expand(text)...)
		}
		return forms
	}
	f := form{text: family}
	f.code = placeholder.ReplaceAllStringFunc(strings.NewReplacer("(", "{", ")", "}").Replace(family), func(s string) string {
		if s[0] == '<' {
			f.inputs = append(f.inputs, s[1:])
			return fmt.Sprintf("%%in%d", len(f.inputs)-1)
		}
		f.outputs = append(f.outputs, s[1:])
		return fmt.Sprintf("%%out%d", len(f.outputs)-1)
	})
	return []form{f}
}

// The most inputs and outputs of a form. Each thread has that many words of 8 bytes for each form.
const maxInputs, maxOutputs = 6, 4

// formsKernel returns a kernel in which each thread runs every form once.
func formsKernel(forms []form, threads int) string {
	var b strings.Builder
	b.WriteString(header + `.visible .entry k(.param .u64 in, .param .u64 out, .param .u64 cells) {
.shared .align 16 .b8 words[1024];
.reg .b64 %from, %to, %cell, %word, %wide; .reg .b32 %i, %t;
ld.param.u64 %from, [in]; ld.param.u64 %to, [out]; ld.param.u64 %cell, [cells];
mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mad.lo.u32 %i, %i, 64, %t;
cvta.shared.u64 %word, words; mad.wide.u32 %word, %t, 16, %word; mad.wide.u32 %cell, %i, 16, %cell;
`)
	fmt.Fprintf(&b, "mad.wide.u32 %%from, %%i, %d, %%from; mad.wide.u32 %%to, %%i, %d, %%to;\n", 8*maxInputs, 8*maxOutputs)
	for n, f := range forms {
		b.WriteString("{ ")
		for i, t := range f.inputs {
			if at, width := (n*threads*maxInputs+i)*8, typeBits(t); width == 1 {
				fmt.Fprintf(&b, ".reg .pred %%in%d; ld.global.b64 %%wide, [%%from+%d]; setp.ne.b64 %%in%[1]d, %%wide, 0; ", i, at)
			} else {
				fmt.Fprintf(&b, ".reg .b%d %%in%d; ld.global.b%[1]d %%in%[2]d, [%%from+%d]; ", width, i, at)
			}
		}
		stores := ""
		for i, t := range f.outputs {
			if at, width := (n*threads*maxOutputs+i)*8, typeBits(t); width == 1 {
				fmt.Fprintf(&b, ".reg .pred %%out%d; ", i)
				stores += fmt.Sprintf("selp.b64 %%wide, 1, 0, %%out%d; st.global.b64 [%%to+%d], %%wide; ", i, at)
			} else {
				fmt.Fprintf(&b, ".reg .b%d %%out%d; ", width, i)
				stores += fmt.Sprintf("st.global.b%d [%%to+%d], %%out%d; ", width, at, i)
			}
		}
		fmt.Fprintf(&b, "%s; %s} // %s\n", f.code, stores, f.text)
	}
	return b.String() + "}\n"
}

// randomInputs returns the inputs of each form for each thread. More threads get the same first ones.
func randomInputs(forms []form, threads int) []uint64 {
	words := make([]uint64, len(forms)*threads*maxInputs)
	for n, f := range forms {
		r := rand.New(rand.NewPCG(1, uint64(crc32.ChecksumIEEE([]byte(f.text)))))
		for thread := range threads {
			set := words[(n*threads+thread)*maxInputs:]
			for i, t := range f.inputs {
				set[i] = randomOperand(r, t, set[:i]) & (1<<typeBits(t) - 1)
			}
		}
	}
	return words
}

// answers runs the forms and returns, for each, the outputs of all threads.
func answers(t *testing.T, dev *driver.Device, forms []form, inputs []uint64) [][]uint64 {
	threads := len(inputs) / len(forms) / maxInputs
	outputs := make([]uint64, len(forms)*threads*maxOutputs)
	r := newRig(t, dev, formsKernel(forms, threads))
	require.NoError(t, r.run("k", shape(threads/64, 64), inputs, outputs, make([]uint64, 2*threads)))
	for i := 0; i < len(outputs); i += maxOutputs {
		forms[i/maxOutputs/threads].normalize(inputs[i/maxOutputs*maxInputs:], outputs[i:])
	}
	return slices.Collect(slices.Chunk(outputs, threads*maxOutputs))
}

// normalize removes from a set of outputs what is up to the GPU's compiler: which
// of two NaNs a binary64 result comes from depends on how it orders the operands.
func (f form) normalize(inputs, outputs []uint64) {
	isNaN := func(t string, x uint64) bool { return t == "f64" && math.IsNaN(math.Float64frombits(x)) }
	nans := 0
	for i, t := range f.inputs {
		if isNaN(t, inputs[i]) {
			nans++
		}
	}
	for i, t := range f.outputs {
		if nans > 1 && isNaN(t, outputs[i]) {
			outputs[i] = math.MaxUint64
		}
	}
}

func (f form) approximate() bool {
	return strings.Contains(f.text, ".approx") || strings.Contains(f.text, ".full")
}

// agrees reports whether the interpreter's output is the GPU's, or for an
// approximate instruction, within the error that the PTX manual allows the GPU.
func (f form) agrees(gpu, interpreted uint64) bool {
	if gpu == interpreted || !f.approximate() {
		return gpu == interpreted
	}
	t, isPair := strings.CutSuffix(f.outputs[0], "x2")
	if isPair && gpu|interpreted > 0xFFFF {
		return f.agrees(gpu&0xFFFF, interpreted&0xFFFF) && f.agrees(gpu>>16, interpreted>>16)
	}
	shape := floatShapes[t]
	a, b := shape.value(gpu), shape.value(interpreted)
	ulps, absolute := uint64(2), 0.0
	switch opcode, _, _ := strings.Cut(f.text, "."); {
	case opcode == "sin" || opcode == "cos":
		absolute = math.Exp2(-20.5)
	case opcode == "lg2":
		absolute = 0x1p-22 * max(1, math.Abs(b))
	case opcode == "tanh" && t == "f32":
		absolute = 0x1p-11 * math.Abs(b)
	case opcode == "tanh":
		absolute = map[string]float64{"f16": math.Exp2(-10.987), "bf16": 0x1p-8}[t]
	case t == "f64" && strings.Contains(f.text, ".ftz"):
		ulps <<= 32
	}
	if math.IsNaN(a) || math.IsNaN(b) {
		return math.IsNaN(a) && math.IsNaN(b)
	}
	return max(gpu, interpreted)-min(gpu, interpreted) <= ulps || math.Abs(a-b) <= absolute
}

// compare reports the first few sets of operands for which a form's outputs disagree.
func (f form) compare(t *testing.T, inputs, gpu, interpreted []uint64) {
	var report strings.Builder
	wrong := 0
	for i := range gpu {
		if set := i / maxOutputs; !f.agrees(gpu[i], interpreted[i]) {
			if wrong++; wrong <= 3 {
				fmt.Fprintf(&report, "\n%x: output %d is %x, and on the GPU %x", inputs[set*maxInputs:][:len(f.inputs)], i%maxOutputs, interpreted[i], gpu[i])
			}
		}
	}
	if wrong > 0 {
		t.Errorf("%s disagrees %d times:%s", f.text, wrong, &report)
	}
}

// summary is what the sample stores of a form's outputs.
func (f form) summary(outputs []uint64) string {
	if !f.approximate() {
		data, _ := binary.Append(nil, binary.LittleEndian, outputs[:sampleSets*maxOutputs]) // a slice of integers cannot fail
		return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data))
	}
	values := make([]string, sampleValues)
	for i := range values {
		values[i] = strconv.FormatUint(outputs[i*maxOutputs], 16)
	}
	return strings.Join(values, ",")
}

// hopper opens an sm_90 GPU and returns its name, or skips the test.
func hopper(t *testing.T) (*driver.Device, string) {
	dev := cudatest.GPU(t)
	info := testutil.Must(dev.Info())(t)
	if info.Capability.Major != 9 {
		t.Skipf("the interpreter follows compute capability 9.0, and this GPU has %v", info.Capability)
	}
	return dev, info.Name
}

// record writes a file of a GPU's answers, if -record asks for that. Each line has a key, a tab and values.
func record(t *testing.T, file, gpu string, lines []string) {
	if *recordFolder != "" {
		text := fmt.Sprintf("%s\n# %s\n%s\n", sampleHeader, gpu, strings.Join(lines, "\n"))
		assert.NoError(t, os.WriteFile(filepath.Join(*recordFolder, file), []byte(text), 0o644))
	}
}

// recorded reads such a file.
func recorded(t *testing.T, file string) map[string][]string {
	text := string(testutil.Must(os.ReadFile(filepath.Join("testdata", file)))(t))
	require.True(t, strings.HasPrefix(text, sampleHeader), "%s has another version", file)
	sample := map[string][]string{}
	for line := range strings.Lines(text) {
		key, values, _ := strings.Cut(line, "\t")
		sample[key] = strings.Fields(values)
	}
	return sample
}

// TestAgainstGPU runs every form on the interpreter and on a GPU, with the same operands.
func TestAgainstGPU(t *testing.T) {
	_, name := hopper(t)
	lines := make([]string, len(families))
	t.Cleanup(func() { record(t, "forms.txt", name, lines) })
	for n, family := range families {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			t.Parallel()
			lines[n] = family + "\t"
			threads := max(*operandSets/64*64, sampleSets)
			for forms := range slices.Chunk(expand(family), 32) {
				inputs := randomInputs(forms, threads)
				gpu, interpreted := answers(t, cudatest.GPU(t), forms, inputs), answers(t, cudatest.Simulated(t, cudatest.NoRaceChecks()), forms, inputs)
				for i, f := range forms {
					f.compare(t, inputs[i*threads*maxInputs:], gpu[i], interpreted[i])
					lines[n] += " " + f.summary(gpu[i])
				}
			}
		})
	}
}

// TestAgainstRecordedAnswers is TestAgainstGPU for a machine without one. For each
// family the sample has a line with, for each form, a checksum of the GPU's outputs,
// or the first outputs themselves if they are approximate.
func TestAgainstRecordedAnswers(t *testing.T) {
	sample := recorded(t, "forms.txt")
	for n, family := range families {
		if testutil.RaceEnabled() && n%8 != 0 {
			continue // the families differ in their arithmetic, which has no goroutines
		}
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			t.Parallel()
			forms := expand(family)
			require.Len(t, sample[family], len(forms), "%q has not been recorded on a GPU", family)
			inputs := randomInputs(forms, sampleSets)
			for i, outputs := range answers(t, cudatest.Simulated(t, cudatest.NoRaceChecks()), forms, inputs) {
				f, recorded := forms[i], sample[family][i]
				if !f.approximate() {
					assert.Equal(t, recorded, f.summary(outputs), "%s disagrees with the GPU; TestAgainstGPU says how", f.text)
					continue
				}
				gpu := make([]uint64, sampleValues*maxOutputs)
				for j, value := range strings.Split(recorded, ",") {
					gpu[j*maxOutputs] = testutil.Must(strconv.ParseUint(value, 16, 64))(t)
				}
				f.compare(t, inputs[i*sampleSets*maxInputs:], gpu, outputs)
			}
		})
	}
}
