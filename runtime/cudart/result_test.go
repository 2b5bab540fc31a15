package cudart

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
)

func TestEveryResultHasANameAndAText(t *testing.T) {
	unknown := Result(4321).Text()
	for _, code := range results {
		assert.NotEqual(t, unknown, code.Value.Text(), code.Name)
		parsed, ok := ParseResult(code.Value.String())
		assert.True(t, ok, code.Name)
		assert.Equal(t, code.Value, parsed)
	}
}

func TestResultMatchesTheDriversStatus(t *testing.T) {
	assert.NoError(t, Success.Err())
	assert.ErrorIs(t, ErrorMemoryAllocation.Err(), cu.ErrorOutOfMemory)
	assert.ErrorIs(t, ErrorLaunchFailure.Err(), cu.ErrorLaunchFailed)
	assert.NotErrorIs(t, ErrorMemoryAllocation.Err(), cu.ErrorInvalidValue)
	assert.NotErrorIs(t, ErrorMemoryAllocation.Err(), ErrorNotSupported)
}
