package nvrtcapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestResult(t *testing.T) {
	assert.NoError(t, Success.Err())
	assert.EqualError(t, ErrorInvalidOption.Err(), "NVRTC error: invalid option (NVRTC_ERROR_INVALID_OPTION, 5)")
	assert.EqualError(t, Result(500).Err(), "NVRTC status (500)")
}
