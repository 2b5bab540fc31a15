package gpuid

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/nvml"
)

func TestSerialNumberResolves(t *testing.T) {
	if err := nvml.InitV2().Err(); err != nil {
		assert.Equal(t, "0323218004567", Resolve("0323218004567"))
		t.Skip(err)
	}
	defer func() { _ = nvml.Shutdown() }() // it only undoes the count of InitV2
	boards := readBoards()
	require.NotEmpty(t, boards)
	if boards[0].serial == "" {
		t.Skip("the GPU has no serial number")
	}
	assert.Regexp(t, "^GPU-", boards[0].uuid)
	assert.Equal(t, boards[0].uuid, Resolve(boards[0].serial))
}
