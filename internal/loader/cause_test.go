package loader

import (
	"bytes"
	"encoding/binary"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cfixture"
)

// forPowerPC returns a library whose header says that it is for another processor.
func forPowerPC(image []byte) []byte {
	image = bytes.Clone(image)
	at := uint32(18)
	if runtime.GOOS == "windows" {
		at = binary.LittleEndian.Uint32(image[0x3C:]) + 4
	}
	binary.LittleEndian.PutUint16(image[at:], 21)
	return image
}

func TestTheTrueCauseIsGiven(t *testing.T) {
	m := newMachine(t)
	otherSystem := map[string]string{"linux": "MZ", "windows": "\x7fELF"}[runtime.GOOS]
	for want, data := range map[string][]byte{
		"and this program for " + runtime.GOARCH:         forPowerPC(m.image),
		"it is a library for ":                           append([]byte(otherSystem), make([]byte, 100)...),
		"it is a static library":                         append([]byte("!<arch>\n"), make([]byte, 100)...),
		`a text file, which starts with "libcuda.so.58"`: []byte("libcuda.so.58"),
		`a text file, which starts with "<html>"`:        append([]byte("<html>\n"), bytes.Repeat([]byte("404 "), 100)...),
		"it is not a shared library":                     make([]byte, 100),
	} {
		m.env["PURECUDA_LIBCUDA"] = m.write(driverPath(), data)
		err := m.fail(Driver)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "No such file")
	}
}

func TestTheTrueCauseOfADependencyIsGiven(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	needed := cfixture.Build(t, "testdata/other.c", "-Wl,-soname,libneeded.so")
	m.env["PURECUDA_LIBCUDA"] = m.path("/odd: name/libcuda.so.1")
	cfixture.Copy(t, cfixture.Build(t, "testdata/library.c", "-Wl,--no-as-needed", needed), m.env["PURECUDA_LIBCUDA"])
	assert.ErrorContains(t, m.fail(Driver), "it needs libneeded.so, which is not beside it")

	image, err := os.ReadFile(needed)
	require.NoError(t, err)
	m.write("/odd: name/libneeded.so", forPowerPC(image))
	assert.ErrorContains(t, m.fail(Driver), "it needs libneeded.so: it was built for ppc64")

	require.NoError(t, os.Symlink("gone", m.path("/link")))
	m.env["PURECUDA_LIBCUDA"] = m.path("/link")
	assert.ErrorContains(t, m.fail(Driver), "it is a link to gone")
}

func TestAMissingDLLIsNamed(t *testing.T) {
	only(t, "windows")
	m := newMachine(t)
	m.env["PURECUDA_LIBCUDA"] = m.write(driverPath(), bytes.ReplaceAll(m.image, []byte("KERNEL32.dll"), []byte("ABSENT32.dll")))
	assert.ErrorContains(t, m.fail(Driver), "it needs ABSENT32.dll")
}
