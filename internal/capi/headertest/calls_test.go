package headertest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/version"
)

// recorders outlive a test, because a process loads each library only once.
var recorders = map[string]*recorder{}

// TestCalls calls every generated function with random arguments. If the chosen
// release declares it, C must receive exactly those. If not, C must not be called.
func TestCalls(t *testing.T) {
	release := cmp.Or(os.Getenv("PURECUDA_TEST_RELEASE"), newest)
	cuda := version.Parse(release)
	require.NotZero(t, cuda, release)
	major := version.Major(cuda)

	for _, lib := range libraries {
		t.Run(lib.Name, func(t *testing.T) {
			if !slices.ContainsFunc(lib.Binding.Pins, func(p catalog.Pin) bool { return p.CUDA == cuda }) {
				t.Skip("not pinned with this release")
			}
			if dir := include(t, release); recorders[lib.Name] == nil {
				recorders[lib.Name] = newRecorder(t, lib, dir, major)
			}
			rec, random := recorders[lib.Name], rand.New(rand.NewPCG(1, 2))

			var passed, refused int
			for _, f := range lib.funcs {
				fn := reflect.ValueOf(f.goFunc)
				if f.symbol == lib.Probe.Symbol || fn.Type().Out(0).Kind() == reflect.Struct {
					continue // the tests of package capi cover these
				}
				args := make([]reflect.Value, fn.Type().NumIn())
				for i := range args {
					args[i] = reflect.New(fn.Type().In(i)).Elem()
					randomise(args[i], random)
				}
				results := fn.Call(args)

				if resultType, ok := rec.declared[f.symbol]; ok && (f.major == 0 || f.major == major) {
					assertReturned(t, f.symbol, resultType, results)
					assertReceived(t, f.symbol, args, rec.take())
					passed++
				} else {
					status := results[len(results)-1].Interface().(error)
					assert.ErrorIs(t, status, errors.ErrUnsupported, f.symbol)
					assert.ErrorContains(t, status, f.symbol)
					assert.Empty(t, rec.take(), f.symbol)
					refused++
				}
			}
			assert.Equal(t, len(rec.declared)-1, passed, "every function but the probe")
			t.Logf("CUDA %s: %d functions called, %d refused", release, passed, refused)
		})
	}
}

// assertReturned checks what Go made of the result of a recorder's function, whose C type is given.
func assertReturned(t *testing.T, symbol, resultType string, results []reflect.Value) {
	status := results[len(results)-1]
	if r, ok := otherResults[resultType]; ok {
		require.Zero(t, status.Int(), "%s: %v", symbol, status)
		if r.goValue != nil {
			assert.Equal(t, r.goValue, results[0].Interface(), symbol)
		}
	} else {
		require.EqualValues(t, recordedStatus, status.Int(), "%s: %v", symbol, status)
	}
}

func assertReceived(t *testing.T, symbol string, args []reflect.Value, got [][]byte) {
	require.Len(t, got, 1+len(args), symbol)
	assert.Equal(t, symbol, string(got[0]))
	for i, arg := range args {
		if arg.Type() == reflect.TypeFor[*cu.TensorMap]() {
			assert.Zero(t, binary.LittleEndian.Uint64(got[1+i])%128, "%s: the tensor map is not aligned", symbol)
		} else {
			assert.Equal(t, bytesOf(arg), got[1+i], "%s: argument %d", symbol, i)
		}
	}
}

func randomise(v reflect.Value, random *rand.Rand) {
	switch {
	case v.CanInt():
		v.SetInt(int64(random.Uint64()))
	case v.CanUint():
		v.SetUint(random.Uint64())
	case v.CanFloat():
		v.SetFloat(random.NormFloat64())
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case v.Kind() == reflect.UnsafePointer:
		v.SetPointer(unsafe.Pointer(new(uint64)))
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			randomise(v.Index(i), random)
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				randomise(v.Field(i), random)
			}
		}
	}
}
