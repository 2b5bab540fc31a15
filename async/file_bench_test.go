package async_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// resident returns the bytes of host memory that the process has.
func resident(b *testing.B) int64 {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		b.Skip(err)
	}
	var size, pages int64
	_, err = fmt.Sscan(string(text), &size, &pages)
	require.NoError(b, err)
	return pages * int64(os.Getpagesize())
}

// BenchmarkLoadFile loads 4 GiB from the page cache, beside a read into memory that
// is already mapped followed by cuMemcpy. The host memory is what the first load
// adds to the process; run the benchmark by itself, so that the ring is part of that.
func BenchmarkLoadFile(b *testing.B) {
	r := fixtureOf(b, cudatest.GPU(b))
	name := filepath.Join(b.TempDir(), "weights")
	data := make([]uint32, benchWords)
	randomize(data)
	want := unsafe.Slice((*byte)(unsafe.Pointer(&data[0])), 4*len(data))
	require.NoError(b, os.WriteFile(name, want, 0o600))
	got := make([]byte, len(want))
	inParallel(len(got), func(from, to int) { clear(got[from:to]) }) // so that nobody is timed for its page faults

	var buf alloc.Buffer[byte]
	load := func(options ...async.IOOption) (err error) {
		if buf, err = async.LoadFile[byte](r.ctx, r.s, name, options...); err != nil {
			return err
		}
		return r.s.Wait(r.ctx)
	}
	check := func() {
		require.NoError(b, async.Download(r.ctx, r.s, got, buf))
		inParallel(len(got), func(from, to int) { assert.True(b, bytes.Equal(want[from:to], got[from:to])) })
		require.NoError(b, async.Fill(r.ctx, async.Blocking(r.s), buf, byte(rand.Uint32()))) // the next load gets this memory
		require.NoError(b, buf.Close())
	}
	debug.FreeOSMemory()
	before, calls := resident(b), 0
	peak := before
	require.NoError(b, load(async.OnProgress(func(_, _ int64) {
		if calls++; calls%64 == 0 {
			peak = max(peak, resident(b))
		}
	})))
	check()

	var ours time.Duration
	for b.Loop() {
		ours = medianOf(b, 3, func() error { return load() }, check)
	}
	theirs := ready[byte](b, r.dev, alloc.DeviceMemory, len(got)).Addr()
	plain := medianOf(b, 1, func() error {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		if _, err := io.ReadFull(file, got); err != nil {
			return err
		}
		return r.dev.Do(func() error { return cu.MemcpyHtoDV2(theirs, unsafe.Pointer(&got[0]), uint64(len(got))).Err() })
	}, func() {})
	require.NoError(b, r.dev.Do(func() error { return cu.CtxSynchronize().Err() }))
	b.ReportMetric(float64(ours), "ns/op")
	b.ReportMetric(float64(plain), "ns/plain")
	b.ReportMetric(float64(plain)/float64(ours), "x-plain")
	b.ReportMetric(float64(peak-before)/(1<<20), "host-MiB")
}
