package version

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNumbersAndTextAgree(t *testing.T) {
	for number, text := range map[int]string{9020: "9.2", 12000: "12.0", 12040: "12.4", 13100: "13.10"} {
		assert.Equal(t, text, String(number))
		assert.Equal(t, number, Parse(text))
		assert.Equal(t, number, Of(Major(number), Minor(number)))
	}
	assert.Zero(t, Parse(""))
	assert.Zero(t, Parse("12"))
}
