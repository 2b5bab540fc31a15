package cudaerr

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
)

func TestWrap(t *testing.T) {
	assert.NoError(t, Wrap("copy", nil))

	cause := Explain(cu.ErrorIllegalAddress, "in %s", "scale")
	inner := Wrap("wait", cause)
	assert.Equal(t, &Error{"download", cu.ErrorIllegalAddress, cause}, Wrap("download", inner))
	assert.Equal(t, &Error{"wait", cu.ErrorIllegalAddress, cause}, inner, "wrapping again changed the original")
	assert.ErrorContains(t, inner, "(in scale). A kernel touched memory")

	nested := fmt.Errorf("row 3: %w", inner)
	assert.Equal(t, &Error{"download", cu.ErrorIllegalAddress, nested}, Wrap("download", nested))
}

func TestErrorsMatchTheirSentinel(t *testing.T) {
	for sentinel, err := range map[error]error{
		ErrInvalid:            Invalid("the length %d is negative", -1),
		ErrClosed:             Closed("stream"),
		errors.ErrUnsupported: Unsupported("no clusters"),
	} {
		assert.ErrorIs(t, Wrap("op", err), sentinel)
		assert.Equal(t, cu.Success, CodeOf(err))
	}
	assert.ErrorIs(t, Wrap("op", cu.ErrorNotSupported), errors.ErrUnsupported)
	assert.NotErrorIs(t, Wrap("op", cu.ErrorInvalidValue), errors.ErrUnsupported)
}
