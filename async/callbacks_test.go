package async_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/isolate"
	"github.com/purecuda/purecuda/internal/testutil"
)

// abruptEnds are the ways in which a user's function can fail to return.
var abruptEnds = map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit}

// abruptFile calls end in each ReadAt that starts at or after an offset.
type abruptFile struct {
	*bytes.Reader
	from int64
	end  func()
}

func (f abruptFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= f.from {
		f.end()
	}
	return f.Reader.ReadAt(p, offset)
}

func TestAParallelReadThatDoesNotReturnEndsTheTransferThere(t *testing.T) {
	const size = 20 << 20 // more reads than there are goroutines to make them
	r, data := newFixture(t), randomData()[:size]
	for name, end := range abruptEnds {
		for _, from := range []int64{0, 5 << 20} {
			buf := gputest.Make[byte](t, r.s, size)
			n, err := r.cursor(t, buf).ReadFrom(abruptFile{bytes.NewReader(data), from, end})
			assert.ErrorAs(t, err, new(*driver.Error), name)
			require.Equal(t, from, n, name)
			sameBytes(t, append(data[:n:n], make([]byte, size-n)...), gputest.Download(t, r.s, buf))
		}
	}
}

// These functions run on the caller's goroutine, which ends with them. The end of
// the test finds any buffer or goroutine that is left.
func TestACallerThatEndsAbruptlyLeavesNothingBehind(t *testing.T) {
	const size = 3 << 20
	r, file := newFixture(t), filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(file, randomData()[:size], 0o600))
	buf := gputest.Make[byte](t, r.s, size)
	open := bridge.CoreDevice(r.dev).Leaks()

	for how, end := range abruptEnds {
		progress := async.OnProgress(func(_, _ int64) { end() })
		stream := readFunc(func([]byte) (int, error) { end(); return 0, nil })
		reporting, plain := r.cursor(t, buf, progress), r.cursor(t, buf)
		for name, call := range map[string]func() error{
			"LoadFile's progress": func() error { return testutil.ErrOf(async.LoadFile[byte](r.ctx, r.s, file, progress)) },
			"ReadFrom's progress": func() error { return testutil.ErrOf(reporting.ReadFrom(bytes.NewReader(randomData()[:size]))) },
			"WriteTo's progress":  func() error { return testutil.ErrOf(reporting.WriteTo(io.Discard)) },
			"Read":                func() error { return testutil.ErrOf(plain.ReadFrom(stream)) },
			"Write":               func() error { return testutil.ErrOf(plain.WriteTo(stream)) },
			"Map": func() error {
				return async.Map(r.ctx, r.s, nil, words(1, 100), func(wordChunk) error { end(); return nil }, async.ChunkLen(10))
			},
		} {
			for range 20 { // more than the ring has slots to lose
				require.Error(t, isolate.Call(call), "%s in %s", how, name)
			}
			assert.Equal(t, open, bridge.CoreDevice(r.dev).Leaks(), "%s in %s", how, name)
		}
	}
	require.NoError(t, async.Upload(r.ctx, r.s, buf, randomData()[:size]))
	sameBytes(t, randomData()[:size], gputest.Download(t, r.s, buf))
}

func TestLoadFileFailsWithADriverError(t *testing.T) {
	r, file := newFixture(t), filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(file, randomData()[:6<<20], 0o600))
	grow := async.OnProgress(func(_, _ int64) { assert.NoError(t, os.Truncate(file, 7<<20)) })
	_, err := async.LoadFile[byte](r.ctx, r.s, file, grow)
	var outermost *driver.Error
	require.ErrorAs(t, err, &outermost)
	assert.Same(t, outermost, err)
	assert.ErrorContains(t, err, "cuda: load file: ")
}
