package driver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
)

func TestErrorNeedsOnlyACode(t *testing.T) {
	err := &driver.Error{Op: "cuMemAlloc", Code: cu.ErrorOutOfMemory}
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
	assert.ErrorContains(t, err, "cuda: cuMemAlloc: out of memory")
}
