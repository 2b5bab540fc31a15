package interp_test

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/ptx"
	"github.com/purecuda/purecuda/internal/testutil"
)

// corpus returns the files that match a pattern in the folder of other people's
// PTX that PURECUDA_PTX_CORPUS names, or skips the test.
func corpus(t *testing.T, pattern string) []string {
	root := os.Getenv("PURECUDA_PTX_CORPUS")
	if root == "" {
		t.Skip("PURECUDA_PTX_CORPUS is not set")
	}
	files := testutil.Must(filepath.Glob(filepath.Join(root, pattern)))(t)
	require.NotEmpty(t, files)
	return files
}

// TestCorpusCases runs kernels with known results. Each line of cases.tsv has a
// kernel's name, its threads, its input in hex or "-", and its output's type and hex.
func TestCorpusCases(t *testing.T) {
	list := corpus(t, "suite/cases.tsv")[0]
	for line := range strings.Lines(string(testutil.Must(os.ReadFile(list))(t))) {
		fields := strings.Fields(line)
		t.Run(fields[0], func(t *testing.T) {
			source := string(testutil.Must(os.ReadFile(filepath.Join(filepath.Dir(list), fields[0]+".ptx")))(t))
			want := testutil.Must(hex.DecodeString(fields[4]))(t)
			got := make([]byte, len(want))
			args := []any{got}
			if fields[2] != "-" {
				args = []any{testutil.Must(hex.DecodeString(fields[2]))(t), got}
			}
			config := shape(1, testutil.Must(strconv.Atoi(fields[1]))(t))
			config.SharedMemory = 1024
			if config.Block.X == 64 && (fields[0] == "ldmatrix" || strings.HasSuffix(fields[0], "bf16_f32_2x")) {
				// Their arrays are for one warp. A GPU lets the second warp overrun them.
				dev := cudatest.Simulated(t)
				assert.Regexp(t, `thread \(32,0,0\).*out of bounds`, newRig(t, dev, source).run(fields[0], config, args...))
				assert.NotEmpty(t, cudatest.SimulatorOf(dev).Violations())
				config.Block.X = 32
			}
			require.NoError(t, newRig(t, cudatest.Simulated(t), source).run(fields[0], config, args...))
			if !strings.Contains(source, ".approx") || fields[3] != "f32" {
				assert.Equal(t, want, got)
				return
			}
			for i := 0; i < len(want); i += 4 {
				value := func(b []byte) float64 { return float64(math.Float32frombits(binary.LittleEndian.Uint32(b[i:]))) }
				assert.InDelta(t, value(want), value(got), 0x1p-21*max(1, math.Abs(value(want))))
			}
		})
	}
}

// TestCorpusKernels launches what compilers have made, with a buffer of zeros
// for each pointer and 1 for each number. Such arguments may not suit a kernel,
// so it may fault or race; but only textures may be refused.
func TestCorpusKernels(t *testing.T) {
	for _, file := range corpus(t, "real/*.ptx") {
		source := string(testutil.Must(os.ReadFile(file))(t))
		_, err := cudatest.Simulated(t).LoadModule([]byte(source))
		assert.NoError(t, err, file)
		for f := range testutil.Must(ptx.Parse(source))(t).Functions() {
			if !f.Kernel {
				continue
			}
			t.Run(filepath.Base(file)+"/"+f.Name, func(t *testing.T) {
				dev := cudatest.Simulated(t)
				config := shape(1, 32)
				if dims := f.Dims("reqntid"); dims[0] > 0 {
					config.Block = driver.Dim{X: int(dims[0]), Y: int(dims[1]), Z: int(dims[2])}
				} else if dims := f.Dims("maxntid"); dims[0] > 0 {
					config.Block.X = int(dims[0])
				}
				config.SharedMemory = 96 << 10
				err := newRig(t, dev, source).run(f.Name, config, guessArguments(f)...)
				assert.NotErrorIs(t, err, cu.ErrorUnknown, "the interpreter itself failed")
				if errors.Is(err, cu.ErrorNotSupported) {
					assert.Regexp(t, `PTX line \d+.*(: tex|: txq|: su|\.texref|\.surfref)`, err.Error())
				}
				if violations := cudatest.SimulatorOf(dev).Violations(); err != nil || violations != nil {
					t.Log(errors.Join(append(violations, err)...))
				}
			})
		}
	}
}

func guessArguments(f *ptx.Function) (args []any) {
	for _, p := range f.Params {
		switch {
		case p.Dims != nil || p.Size() < 4:
			args = append(args, reflect.Zero(reflect.ArrayOf(int(p.Size()), reflect.TypeFor[byte]())).Interface())
		case p.Type == ptx.F32:
			args = append(args, float32(1))
		case p.Type == ptx.F64:
			args = append(args, float64(1))
		case p.Size() == 4:
			args = append(args, uint32(1))
		default:
			args = append(args, make([]byte, 1<<20))
		}
	}
	return args
}
