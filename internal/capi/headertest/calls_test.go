package headertest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
)

const newest = "13.2"

// recorders outlive a test, because a process loads each library only once.
var recorders = map[string]*recorder{}

// TestCalls calls every generated function with random arguments. If the chosen
// release declares it, C must receive exactly those. If not, C must not be called.
func TestCalls(t *testing.T) {
	release := cmp.Or(os.Getenv("PURECUDA_TEST_RELEASE"), newest)
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	require.NoError(t, err)

	for _, lib := range libraries {
		t.Run(lib.name, func(t *testing.T) {
			dir := include(t, release)
			if _, err := os.Stat(filepath.Join(dir, lib.header)); err != nil && lib.name == "nvrtc" {
				t.Skip("NVRTC is not pinned for this release")
			}
			if recorders[lib.name] == nil {
				recorders[lib.name] = newRecorder(t, lib, dir, major)
			}
			rec, random := recorders[lib.name], rand.New(rand.NewPCG(1, 2))

			var passed, refused int
			for _, f := range lib.funcs {
				fn := reflect.ValueOf(f.goFunc)
				if f.symbol == lib.probe || fn.Type().NumOut() != 1 {
					continue // the tests of package capi cover these
				}
				args := make([]reflect.Value, fn.Type().NumIn())
				for i := range args {
					args[i] = reflect.New(fn.Type().In(i)).Elem()
					randomise(args[i], random)
				}
				status := fn.Call(args)[0]

				if rec.declared[f.symbol] && (f.major == 0 || f.major == major) {
					require.EqualValues(t, recordedStatus, status.Int(), "%s: %v", f.symbol, status)
					assertReceived(t, f.symbol, args, rec.take())
					passed++
				} else {
					assert.ErrorIs(t, status.Interface().(error), errors.ErrUnsupported, f.symbol)
					assert.ErrorContains(t, status.Interface().(error), f.symbol)
					assert.Empty(t, rec.take(), f.symbol)
					refused++
				}
			}
			assert.Equal(t, len(rec.declared)-1, passed, "every function but the probe")
			t.Logf("CUDA %s: %d functions called, %d refused", release, passed, refused)
		})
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
