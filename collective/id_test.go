package collective_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/collective/nccl"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/testutil"
)

// sampleRaw is the ID in testdata/id-v1.txt. That file is a stored document: never change it.
func sampleRaw() (raw nccl.UniqueId) {
	for i := range raw {
		raw[i] = byte(7*i + 3)
	}
	return raw
}

func sampleText(t testing.TB) string {
	return strings.TrimSpace(string(testutil.Must(os.ReadFile("testdata/id-v1.txt"))(t)))
}

func TestStoredID(t *testing.T) {
	text, want := sampleText(t), collective.IDFromRaw(sampleRaw())
	assert.Equal(t, text, string(testutil.Must(want.MarshalText())(t)))

	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for _, saved := range []string{text, " " + text + "\r\n", "\uFEFF" + text, testutil.Must(utf16.String(text + "\r\n"))(t)} {
		var id collective.ID
		require.NoError(t, id.UnmarshalText([]byte(saved)))
		assert.Equal(t, sampleRaw(), id.Raw())
	}

	var fromJSON collective.ID
	require.NoError(t, json.Unmarshal(testutil.Must(json.Marshal(want))(t), &fromJSON))
	assert.Equal(t, want, fromJSON)
}

func TestPrintingAnIDKeepsItSecret(t *testing.T) {
	assert.Regexp(t, `^communicator ID [0-9a-f]{8}$`, fmt.Sprint(collective.IDFromRaw(sampleRaw())))
}

func TestDamagedIDs(t *testing.T) {
	text, id := sampleText(t), collective.IDFromRaw(nccl.UniqueId{1})
	for i := range len(text) {
		assert.Error(t, id.UnmarshalText([]byte(text[:i])), "cut at %d", i)
		assert.Error(t, id.UnmarshalText([]byte(text[:i]+string(text[i]^1)+text[i+1:])), "changed at %d", i)
	}
	refused(t, id.UnmarshalText([]byte(text+"0")), driver.ErrInvalid, "cut short or changed")
	refused(t, id.UnmarshalText([]byte("127.0.0.1:29500")), driver.ErrInvalid, `starts with "127.0.0.1:29500"`)
	refused(t, id.UnmarshalText([]byte("nccl-id-v2:00")), errors.ErrUnsupported, "later version")
	assert.Equal(t, nccl.UniqueId{1}, id.Raw(), "a failure leaves the ID as it was")

	refused(t, (*collective.ID)(nil).UnmarshalText([]byte(text)), driver.ErrInvalid, "nil")
	refused(t, testutil.ErrOf(collective.ID{}.MarshalText()), driver.ErrInvalid, "zero value")
}

func FuzzUnmarshalID(f *testing.F) {
	text := sampleText(f)
	for _, seed := range []string{text, text[:100], "nccl-id-v", "\xff\xfen\x00", "nccl-id-v1:" + strings.Repeat("0", 256) + ":c2a8fa9d"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var id, again collective.ID
		if err := id.UnmarshalText(text); err != nil {
			require.ErrorAs(t, err, new(*driver.Error))
			require.Less(t, len(err.Error()), 300)
			require.Zero(t, id)
			return
		}
		require.NoError(t, again.UnmarshalText(testutil.Must(id.MarshalText())(t)))
		require.Equal(t, id, again)
	})
}
