package record

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A program and the cudastatic that converts it can be of different releases.
func TestLayoutOfVersion1(t *testing.T) {
	require.Equal(t, 1, Version, "pin the new layout too")
	r := Record{Magic: [16]byte([]byte(Magic)), Self: 1, Version: 2, Stub: 3, Entry: 4, NumHeaders: 5, Loader: [256]byte{'/'}}
	r.Headers[0] = ProgramHeader{Type: 6, Flags: 7, Off: 8, Vaddr: 9, Paddr: 10, Filesz: 11, Memsz: 12, Align: 13}
	got, err := binary.Append(nil, binary.LittleEndian, r)
	require.NoError(t, err)

	want := [1208]byte{16: 1, 24: 2, 32: 3, 40: 4, 48: 5, 56: 6, 60: 7, 64: 8, 72: 9, 80: 10, 88: 11, 96: 12, 104: 13, 952: '/'}
	copy(want[:], "purecuda:startup")
	assert.Equal(t, want[:], got)
}
