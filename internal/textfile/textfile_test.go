package textfile

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecode(t *testing.T) {
	for saved, want := range map[string]string{
		"":                             "",
		"a":                            "a",
		"\xEF\xBB\xBFa\u2013":          "a\u2013",
		"\xFF\xFEa\x00\x13\x20\r\x00":  "a\u2013\n",
		"\xFE\xFF\x00a\x20\x13":        "a\u2013",
		"\xFF\xFEa\x00b":               "a\uFFFD",
		"a\r\nb\rc\n":                  "a\nb\nc\n",
		"Windows-1252 \x96 stays \xE9": "Windows-1252 \x96 stays \xE9",
	} {
		assert.Equal(t, want, Decode(saved), "%q", saved)
	}
}
