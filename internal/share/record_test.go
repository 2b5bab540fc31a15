package share_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/share"
)

// Version 1, as the documented layout gives it. Every later release must read these.
const (
	goldenHex = "5043554801010000" +
		"a0a1a2a3a4a5a6a7a8a9aaabacadaeaf" +
		"0001000000000000e8030000000000000000200000000000" +
		"000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f" +
		"202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f" +
		"4ebf4291"
	goldenText = "UENVSAEBAACgoaKjpKWmp6ipqqusra6vAAEAAAAAAADoAwAAAAAAAAAAIAAAAAAAAAECAwQFBgcICQ" +
		"oLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0-P06_QpE"
)

func golden() (r share.Record) {
	r.Type, r.Offset, r.Size, r.Total = share.Memory, 256, 1000, 2<<20
	for i := range r.GPU {
		r.GPU[i] = 0xa0 + byte(i)
	}
	for i := range r.Raw {
		r.Raw[i] = byte(i)
	}
	return r
}

func encode(t testing.TB, r share.Record) []byte {
	data, err := r.Encode()
	require.NoError(t, err)
	return data
}

// resealed returns data with the checksum that makes it pass.
func resealed(data []byte) []byte {
	body := bytes.Clone(data[:max(0, len(data)-4)])
	return binary.LittleEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
}

func TestStoredFormIsFixed(t *testing.T) {
	assert.Equal(t, goldenHex, hex.EncodeToString(encode(t, golden())))
	text, err := golden().EncodeText()
	require.NoError(t, err)
	assert.Equal(t, goldenText, string(text))

	got, err := share.DecodeText([]byte(" " + goldenText + "\n"))
	require.NoError(t, err)
	assert.Equal(t, golden(), got)
}

func TestDamageIsNoticed(t *testing.T) {
	data := encode(t, golden())
	for n := range data {
		_, err := share.Decode(data[:n])
		assert.ErrorIs(t, err, driver.ErrInvalid, "cut to %d bytes", n)
	}
	for n := range goldenText {
		_, err := share.DecodeText([]byte(goldenText[:n]))
		assert.ErrorIs(t, err, driver.ErrInvalid, "cut to %d letters", n)
	}
	for bit := range 8 * len(data) {
		damaged := bytes.Clone(data)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := share.Decode(damaged)
		assert.ErrorIs(t, err, driver.ErrInvalid, "bit %d", bit)
	}
	_, err := share.Decode(append(data, 0))
	assert.ErrorContains(t, err, "117 bytes")
}

func TestNonsenseWithAGoodChecksumIsRefused(t *testing.T) {
	const offset, size, total, raw = 24, 32, 40, 48
	put := binary.LittleEndian.PutUint64
	for want, edit := range map[string]func([]byte){
		"format version 2":      func(b []byte) { b[4] = 2 },
		"zero value":            func(b []byte) { b[5] = 0 },
		"unknown type 4":        func(b []byte) { b[5] = 4 },
		"does not know":         func(b []byte) { b[6] = 1 },
		"its type does not use": func(b []byte) { b[5] = byte(share.Event) },
		"at offset 2096153":     func(b []byte) { put(b[offset:], 2<<20-999) },
		"do not fit":            func(b []byte) { put(b[offset:], math.MaxInt); put(b[size:], math.MaxInt) },
		"overflow":              func(b []byte) { put(b[total:], math.MaxUint64) },
		"all zero":              func(b []byte) { clear(b[raw:]) },
		"how large":             func(b []byte) { b[5] = byte(share.File); clear(b[offset:]) },
	} {
		data := encode(t, golden())
		edit(data)
		_, err := share.Decode(resealed(data))
		assert.ErrorContains(t, err, want)
	}
}

// FuzzDecode checks that whatever is accepted is in range and has one encoding.
func FuzzDecode(f *testing.F) {
	f.Add(encode(f, golden()))
	f.Add(encode(f, share.Record{Type: share.File, Size: 1, Total: 2}))
	f.Add(encode(f, share.Record{Type: share.Event, Raw: golden().Raw}))
	f.Add([]byte(goldenText))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, resealed(input)} {
			r, err := share.Decode(data)
			if err != nil {
				require.ErrorIs(t, err, driver.ErrInvalid)
				continue
			}
			require.LessOrEqual(t, uint64(r.Offset)+uint64(r.Size), uint64(r.Total))
			require.Equal(t, data, encode(t, r))
		}
		if r, err := share.DecodeText(input); err == nil {
			require.NoError(t, r.Check())
		}
	})
}
