package async_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
	"github.com/purecuda/purecuda/internal/testutil"
)

func (r *fixture) cursor(t require.TestingT, memory driver.Memory, options ...async.IOOption) *async.Cursor {
	c, err := async.NewCursor(r.ctx, r.s, memory, options...)
	require.NoError(t, err)
	return c
}

// progressLog checks that progress only grows, and keeps the last.
type progressLog struct{ done, total, calls int64 }

func (l *progressLog) option(t require.TestingT) async.IOOption {
	return async.OnProgress(func(done, total int64) {
		require.Greater(t, done, l.done)
		require.LessOrEqual(t, done, total)
		l.done, l.total, l.calls = done, total, l.calls+1
	})
}

func TestCursorIsAFile(t *testing.T) {
	r := newFixture(t)
	a := r.arena(alloc.DeviceMemory, 100)
	require.NoError(t, iotest.TestReader(r.cursor(t, a.Buffer), a.want))

	c := r.cursor(t, a.Slice(10, 20))
	for _, step := range []struct {
		offset int64
		n      int
		err    error
	}{{0, 4, nil}, {6, 4, nil}, {8, 2, io.ErrShortWrite}, {10, 0, io.ErrShortWrite}, {math.MaxInt64, 0, io.ErrShortWrite}, {-1, 0, driver.ErrInvalid}} {
		data := measure.Random(uint64(step.offset), 4)
		n, err := c.WriteAt(data, step.offset)
		assert.Equal(t, step.n, n)
		assert.ErrorIs(t, err, step.err)
		if n > 0 {
			copy(a.want[10+step.offset:], data[:n])
		}
	}
	for _, word := range []string{"ab", "c"} {
		require.NoError(t, testutil.ErrOf(io.WriteString(c, word)))
	}
	copy(a.want[10:], "abc")
	a.verify(t, r)

	for _, err := range []error{
		testutil.ErrOf(c.Seek(-4, io.SeekCurrent)), testutil.ErrOf(c.Seek(math.MaxInt64, io.SeekEnd)), testutil.ErrOf(c.Seek(0, 3)),
		testutil.ErrOf(c.ReadFrom(nil)), testutil.ErrOf(c.WriteTo(nil)), testutil.ErrOf(c.ReadAt(nil, -1)),
		testutil.ErrOf(new(async.Cursor).Read(nil)), testutil.ErrOf((*async.Cursor)(nil).WriteAt(nil, 0)), testutil.ErrOf((*async.Cursor)(nil).ReadFrom(nil)),
		testutil.ErrOf(async.NewCursor(r.ctx, r.s, nil)), testutil.ErrOf(async.NewCursor(r.ctx, nil, a.Buffer)),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid)
	}
	require.NoError(t, a.Close())
	assert.ErrorIs(t, testutil.ErrOf(c.WriteTo(io.Discard)), driver.ErrClosed)
}

// brokenFile claims a size, but has only its data and then an error.
type brokenFile struct {
	data []byte
	err  error
}

func (f brokenFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset > int64(len(f.data)) {
		return 0, errors.New("a later error, which must not win")
	}
	runtime.Gosched()
	if n := copy(p, f.data[offset:]); n < len(p) {
		return n, f.err
	}
	return len(p), nil
}

func TestReadFromGivesTheRightCountAndError(t *testing.T) {
	r := newFixture(t)
	a := r.arena(alloc.DeviceMemory, 5<<20)
	source := randomData()
	rapid.Check(t, func(t *rapid.T) {
		room := a.Len() - drawSize(t, "less room", a.Len())
		at := drawSize(t, "at", a.Len()-room)
		size := pick(t, "size", []int{room, room + 1, max(room-1, 0), drawSize(t, "any size", 6<<20), room / 4 &^ 4095})
		data, end := source[drawSize(t, "start", 1<<20):][:size], pick(t, "end", []error{io.EOF, errBoom})
		serial := io.MultiReader(bytes.NewReader(data), iotest.ErrReader(end))
		reader := pick(t, "reader", []io.Reader{
			io.NewSectionReader(brokenFile{data, end}, 0, 1<<40), serial, iotest.HalfReader(serial),
		})

		var log progressLog
		c := r.cursor(t, a.Slice(0, at+room), log.option(t))
		require.NoError(t, testutil.ErrOf(c.Seek(int64(at), io.SeekStart)))
		n, err := c.ReadFrom(reader)
		switch {
		case size > room:
			require.ErrorIs(t, err, io.ErrShortWrite)
		case errors.Is(end, io.EOF):
			require.NoError(t, err)
		default:
			require.Same(t, end, err)
		}
		require.EqualValues(t, min(size, room), n)
		require.Equal(t, n, log.done)
		copy(a.want[at:], data[:n])
		a.verify(t, r)

		position := func(s io.Seeker) int64 {
			offset, err := s.Seek(0, io.SeekCurrent)
			require.NoError(t, err)
			return offset
		}
		require.Equal(t, int64(at)+n, position(c))
		if seeker, ok := reader.(io.Seeker); ok {
			require.Equal(t, n, position(seeker))
		}
	})
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error)  { return f(p) }
func (f readFunc) Write(p []byte) (int, error) { return f(p) }

func TestReadersAndWritersThatMisbehave(t *testing.T) {
	r := newFixture(t)
	a := r.arena(alloc.DeviceMemory, 1000)
	for text, fn := range map[string]readFunc{
		"gave the count -1":   func([]byte) (int, error) { return -1, nil },
		"gave the count 1001": func(p []byte) (int, error) { return len(p) + 1, nil },
		"panic: oh":           func([]byte) (int, error) { panic("oh") },
		"":                    func([]byte) (int, error) { return 0, nil },
	} {
		n, readErr := r.cursor(t, a.Buffer).ReadFrom(fn)
		m, writeErr := r.cursor(t, a.Buffer).WriteTo(fn)
		assert.Zero(t, n+m)
		assert.ErrorContains(t, readErr, text)
		assert.ErrorContains(t, writeErr, text)
		if text == "" {
			assert.Equal(t, []error{io.ErrNoProgress, io.ErrShortWrite}, []error{readErr, writeErr})
		}
	}
	a.verify(t, r)

	n, err := r.cursor(t, a.Buffer).ReadFrom(iotest.DataErrReader(iotest.OneByteReader(bytes.NewReader([]byte("abc")))))
	require.NoError(t, err)
	assert.EqualValues(t, copy(a.want, "abc"), n)
	a.verify(t, r)
}

// barrierReader lets no read return until several are in progress.
type barrierReader struct {
	io.ReaderAt
	arrived atomic.Int32
	met     chan struct{}
}

func (m *barrierReader) ReadAt(p []byte, offset int64) (int, error) {
	if m.arrived.Add(1) == 4 {
		close(m.met)
	}
	select {
	case <-m.met:
		return m.ReaderAt.ReadAt(p, offset)
	case <-time.After(5 * time.Second):
		return 0, errors.New("the reads are not parallel")
	}
}

func TestReadFromIsParallelEvenBehindALimit(t *testing.T) {
	r := newFixture(t)
	data := randomData()[:7<<20]
	buf := ready[byte](t, r.dev, alloc.DeviceMemory, 6<<20)
	file := io.NewSectionReader(&barrierReader{ReaderAt: bytes.NewReader(data), met: make(chan struct{})}, 0, int64(len(data)))
	require.NoError(t, testutil.ErrOf(file.Seek(5, io.SeekStart)))
	n, err := io.CopyN(r.cursor(t, buf), file, int64(buf.Len()))
	require.NoError(t, err)
	requireSame(t, data[5:5+n], gputest.Download(t, r.s, buf))
	rest, err := io.ReadAll(file)
	require.NoError(t, err)
	requireSame(t, data[5+n:], rest)
}

func TestWriteToGivesTheRightCountAndError(t *testing.T) {
	r := newFixture(t)
	a := r.arena(alloc.DeviceMemory, 3<<20)
	rapid.Check(t, func(t *rapid.T) {
		at := drawSize(t, "at", a.Len())
		accept := pick(t, "accept", []int{math.MaxInt, a.Len() - at - drawSize(t, "refused", a.Len()-at)})
		var log progressLog
		var got []byte
		c := r.cursor(t, a.Buffer, log.option(t))
		require.NoError(t, testutil.ErrOf(c.Seek(int64(at), io.SeekStart)))
		n, err := c.WriteTo(readFunc(func(p []byte) (int, error) {
			n := min(len(p), accept-len(got))
			if got = append(got, p[:n]...); n < len(p) {
				return n, errBoom
			}
			return n, nil
		}))
		if accept < a.Len()-at {
			require.Same(t, errBoom, err)
		} else {
			require.NoError(t, err)
		}
		require.Len(t, got, int(n))
		require.Equal(t, n, log.done)
		rest, err := io.ReadAll(c)
		require.NoError(t, err)
		requireSame(t, a.want[at:], append(got, rest...))
	})
}

func TestReadFromCancelledAtAnyPoint(t *testing.T) {
	r := newFixture(t)
	a, source := r.arena(alloc.DeviceMemory, 2<<20), randomData()[1<<20:]
	rapid.Check(t, func(t *rapid.T) {
		ctx, cancel := cancelAfterChecks(r.ctx, 3+drawSize(t, "looks", 60))
		defer cancel(nil)
		data := source[drawSize(t, "start", 1<<20):][:a.Len()]
		c, err := async.NewCursor(ctx, r.s, a.Buffer)
		require.NoError(t, err)
		n, err := c.ReadFrom(pick(t, "reader", []io.Reader{bytes.NewReader(data), bytes.NewBuffer(data)}))
		if err != nil || n < int64(len(data)) {
			require.ErrorIs(t, err, context.Canceled)
		}
		copy(a.want, data[:n])
		a.verify(t, r)
	})
}

// A stream that is held up gets the whole file once it moves.
func TestReadFromFollowsTheStream(t *testing.T) {
	r := newFixture(t)
	data := randomData()[:20<<20]
	buf := ready[byte](t, r.dev, alloc.DeviceMemory, len(data))
	require.NoError(t, async.Fill(r.ctx, async.Blocking(r.s), buf, 1))
	release := gputest.Stall(t, r.s)
	require.NoError(t, async.Fill(r.ctx, r.s, buf, 2))
	context.AfterFunc(gputest.Soon(t), release)
	require.NoError(t, testutil.ErrOf(r.cursor(t, buf).ReadFrom(bytes.NewReader(data))))
	requireSame(t, data, gputest.Download(t, r.s, buf))
}

// More readers than the ring has slots are all waiting for their writers.
func TestIdleReadersCannotStarveTheRing(t *testing.T) {
	const pairs, size = 20, 300 << 10
	r := newFixture(t)
	src, dst := r.arena(alloc.DeviceMemory, pairs*size), r.arena(alloc.DeviceMemory, pairs*size+1)
	var waiting, all sync.WaitGroup
	start := make(chan struct{})
	for i := range pairs {
		from, to := r.cursor(t, src.Slice(i*size, (i+1)*size)), r.cursor(t, dst.Slice(i*size, (i+1)*size))
		reader, writer := io.Pipe()
		waiting.Add(1)
		arrive := sync.OnceFunc(waiting.Done)
		all.Go(func() {
			n, err := to.ReadFrom(readFunc(func(p []byte) (int, error) { arrive(); return reader.Read(p) }))
			assert.NoError(t, err)
			assert.EqualValues(t, size, n)
		})
		all.Go(func() {
			<-start
			writer.CloseWithError(testutil.ErrOf(from.WriteTo(writer)))
		})
	}
	waiting.Wait()
	src.verify(t, r)
	close(start)
	all.Wait()
	copy(dst.want, src.want)
	dst.verify(t, r)
}

func TestLoadFile(t *testing.T) {
	r := newFixture(t)
	folder := t.TempDir()
	name := filepath.Join(folder, "weights")
	for _, size := range []int{0, 4, 9<<20 + 4} {
		data := measure.Random(1, size)
		require.NoError(t, os.WriteFile(name, data, 0o600))
		var log progressLog
		buf, err := async.LoadFile[[4]byte](r.ctx, r.s, name, log.option(t))
		require.NoError(t, err)
		assert.Equal(t, size/4, buf.Len())
		assert.Equal(t, []int64{int64(size), int64(size)}, []int64{log.done, log.total})
		assert.GreaterOrEqual(t, log.calls, int64(size>>22))
		var got bytes.Buffer
		require.NoError(t, testutil.ErrOf(io.Copy(&got, r.cursor(t, buf))))
		requireSame(t, data, got.Bytes())
		require.NoError(t, buf.Close())
	}

	assert.ErrorIs(t, testutil.ErrOf(async.LoadFile[float64](r.ctx, r.s, name)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(async.LoadFile[*byte](r.ctx, r.s, name)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(async.LoadFile[byte](r.ctx, r.s, folder)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(async.LoadFile[byte](r.ctx, r.s, name+"2")), fs.ErrNotExist)

	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	assert.ErrorIs(t, testutil.ErrOf(async.LoadFile[byte](ctx, r.s, name, async.OnProgress(func(_, _ int64) { cancel() }))), context.Canceled)
	grow := async.OnProgress(func(_, _ int64) { require.NoError(t, os.Truncate(name, 10<<20)) })
	assert.ErrorContains(t, testutil.ErrOf(async.LoadFile[byte](r.ctx, r.s, name, grow)), "holds more than its size")

	// Larger than what is read ahead.
	require.NoError(t, os.Truncate(name, 40<<20))
	shrink := async.OnProgress(func(_, _ int64) { require.NoError(t, os.Truncate(name, 39<<20)) })
	assert.ErrorIs(t, testutil.ErrOf(async.LoadFile[byte](r.ctx, r.s, name, shrink)), io.ErrUnexpectedEOF)
}

func TestReadFromAPipeFile(t *testing.T) {
	r := newFixture(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	data := measure.Random(1, 300_000)
	go func() { assert.NoError(t, errors.Join(testutil.ErrOf(writer.Write(data)), writer.Close())) }()
	buf := gputest.Make[byte](t, r.s, len(data)+1)
	require.NoError(t, testutil.ErrOf(io.Copy(r.cursor(t, buf), reader)))
	requireSame(t, append(slices.Clone(data), 0), gputest.Download(t, r.s, buf))
}
