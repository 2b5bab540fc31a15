package sim

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/ptx"
)

func TestNewestPTX(t *testing.T) {
	for driver, want := range map[int]ptx.Version{12000: 80, 12040: 84, 12050: 85, 12060: 85, 12080: 87, 12090: 88, 13000: 90, 13020: 92} {
		assert.Equal(t, want, newestPTX(driver), "driver %d", driver)
	}
}
