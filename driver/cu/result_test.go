package cu

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryResultHasANameAndAText(t *testing.T) {
	for _, code := range results {
		r := code.Value
		assert.NotEmpty(t, texts[r], code.Name)
		assert.Equal(t, fmt.Sprintf("%s (%s, %d)", texts[r], code.Name, int32(r)), r.Error())

		parsed, ok := ParseResult(r.String())
		assert.True(t, ok, code.Name)
		assert.Equal(t, r, parsed)
	}
}

func TestAnUnknownResultIsStillAnError(t *testing.T) {
	for _, r := range []Result{9, 12345, -12345, -1 << 31} {
		assert.Equal(t, r, r.Err())
		assert.Equal(t, fmt.Sprintf("Result(%d)", int32(r)), r.String())
		assert.ErrorContains(t, r, fmt.Sprintf("does not know (%d)", int32(r)))
		assert.NotErrorIs(t, r, ErrorNotSupported)
	}
	_, ok := ParseResult("CUDA_ERROR_")
	assert.False(t, ok)
}

var sink error

func TestErrDoesNotAllocate(t *testing.T) {
	assert.NoError(t, Success.Err())
	assert.Equal(t, ErrorNotReady, ErrorNotReady.Err())
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for _, code := range results {
			sink = code.Value.Err()
		}
	}))
}
