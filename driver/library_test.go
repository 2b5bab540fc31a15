package driver_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/ffi"
)

func TestLoadLibrarySaysWhereItLooked(t *testing.T) {
	_, err := driver.LoadLibrary("nosuchlibrary")
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	assert.ErrorContains(t, err, "nosuchlibrary")
}

func TestBind(t *testing.T) {
	var frexp func(x float64, exponent *int32) float64
	assert.ErrorIs(t, driver.Library{}.Bind(&frexp, "frexp"), driver.ErrInvalid)
	if !ffi.Supported || runtime.GOOS != "linux" {
		t.Skip("this build cannot load glibc's libm")
	}
	lib, err := driver.LoadLibrary("m", "libm.so.6")
	require.NoError(t, err)

	assert.ErrorIs(t, lib.Bind(&frexp, "nosuchfunction"), errors.ErrUnsupported)
	for _, bad := range []any{
		nil, frexp, new(int), (*func())(nil),
		new(func(struct{ name string })), new(func(chan int)), new(func() (int32, error)),
	} {
		assert.ErrorIs(t, lib.Bind(bad, "frexp"), driver.ErrInvalid, "%T", bad)
	}
	assert.Nil(t, frexp)

	require.NoError(t, lib.Bind(&frexp, "frexp"))
	var exponent int32
	assert.Equal(t, 0.75, frexp(24, &exponent))
	assert.EqualValues(t, 5, exponent)

	var cabs func(z struct{ re, im float64 }) float64
	require.NoError(t, lib.Bind(&cabs, "cabs"))
	assert.Equal(t, 5.0, cabs(struct{ re, im float64 }{3, -4}))
}
