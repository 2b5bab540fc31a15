package driver_test

import (
	"errors"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func TestLaunchOnSubSlicesFromManyGoroutines(t *testing.T) {
	const parts, width = 32, 1000
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	want := gputest.Floats(1, parts*width)
	buf := gputest.Upload(t, s, want)
	var wg sync.WaitGroup
	for p := range parts {
		wg.Go(func() {
			part := buf.Slice(p*width, (p+1)*width)
			assert.NoError(t, s.Launch(k.Scale, driver.Cover(width, 256), part, float32(p), int64(width)))
		})
	}
	wg.Wait()
	for i := range want {
		want[i] *= float32(i / width)
	}
	assert.Equal(t, want, gputest.Download(t, s, buf))
}

func TestLaunchWhileAnotherContextIsCurrent(t *testing.T) {
	dev := cudatest.GPU(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Upload(t, s, []float32{1})

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var gpu cu.Device
	var other, current cu.Context
	require.NoError(t, dev.Do(func() error { return cu.CtxGetDevice(&gpu).Err() }))
	if r := cu.CtxCreateV4(&other, nil, 0, gpu); r != cu.Success {
		t.Skip("no second context:", r)
	}
	defer func() { assert.NoError(t, cu.CtxDestroyV2(other).Err()) }()

	for range 3 {
		require.NoError(t, s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(2), int64(1)))
	}
	assert.Equal(t, []float32{8}, gputest.Download(t, s, buf))
	require.NoError(t, cu.CtxGetCurrent(&current).Err())
	assert.Equal(t, other, current)
}

func TestStructArgument(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	out := gputest.Make[uint64](t, s, 2)
	require.NoError(t, s.Use(out))
	require.NoError(t, s.Launch(k.Store, driver.Cover(1, 1), uint8(200), gputest.Job{Offset: 1000, To: out.Addr(), Wide: 1<<40 + 1}))
	assert.Equal(t, []uint64{1200, 1<<40 + 1}, gputest.Download(t, s, out))
}

func TestLaunchShape(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	out := gputest.Make[uint32](t, s, 7)
	info, err := dev.Info()
	require.NoError(t, err)
	mostShared, err := info.Attribute(cu.DeviceAttributeMaxSharedMemoryPerBlockOptin)
	require.NoError(t, err)

	for _, c := range []struct {
		config driver.LaunchConfig
		want   []uint32
	}{
		{driver.Cover(0, 256), []uint32{0, 0, 0, 0, 0, 0, 0}},
		{driver.Cover(513, 256), []uint32{3, 1, 1, 256, 1, 1, 0}},
		{driver.LaunchConfig{Grid: driver.Dim{X: 2}, Block: driver.Dim{X: 3}, Cooperative: true}, []uint32{2, 1, 1, 3, 1, 1, 0}},
		{
			driver.LaunchConfig{Grid: driver.Dim{X: 2, Y: 3, Z: 4}, Block: driver.Dim{X: 5, Y: 6, Z: 7}, SharedMemory: mostShared},
			[]uint32{2, 3, 4, 5, 6, 7, uint32(mostShared)},
		},
	} {
		require.NoError(t, s.Launch(k.Shape, c.config, out))
		assert.Equal(t, c.want, gputest.Download(t, s, out))
	}
}

func TestBadConfigurations(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	one := driver.Dim{X: 1}
	bad := map[driver.LaunchConfig]string{
		{}:                    "block",
		driver.Cover(-1, 256): "grid",
		driver.Cover(5, 0):    "block",
		driver.Cover(5, 1025): "block",
		{Grid: one, Block: driver.Dim{X: 64, Y: 32}}:                    "2048 threads",
		{Grid: driver.Dim{X: 1, Y: 65536}, Block: one}:                  "grid",
		{Grid: one, Block: one, SharedMemory: -1}:                       "negative",
		{Grid: one, Block: one, SharedMemory: math.MaxInt}:              "shared memory",
		{Grid: driver.Dim{X: 3}, Block: one, Cluster: driver.Dim{X: 2}}: "does not divide",
	}
	if math.MaxInt > math.MaxInt32 {
		bad[driver.Cover(math.MaxInt, 256)] = "grid"
	}
	for config, want := range bad {
		err := s.Launch(k.Empty, config)
		assert.ErrorIs(t, err, driver.ErrInvalid, "%+v", config)
		assert.ErrorContains(t, err, want)
	}
	assert.NoError(t, s.Wait(t.Context()))
}

func TestBadArguments(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	if info, _ := dev.Info(); !info.Driver.AtLeast(12, 4) {
		t.Skip("this driver cannot tell a kernel's parameters")
	}
	buf, closed := gputest.Make[float32](t, s, 4), gputest.Make[float32](t, s, 4)
	require.NoError(t, closed.Close())
	a, n := float32(1), int64(4)
	for want, args := range map[string][]any{
		"2 arguments for a kernel that takes 3":           {buf, a},
		"4 arguments for a kernel that takes 3":           {buf, a, n, n},
		"argument 2: a Go float64 is passed as 8 bytes":   {buf, 2.0, n},
		"argument 3: a Go int32 is passed as 4 bytes":     {buf, a, int32(4)},
		"argument 1: a []float32 is in Go memory":         {make([]float32, 4), a, n},
		"not a pointer to it":                             {&buf, a, n},
		"*int64 refers to Go memory":                      {buf, a, &n},
		"holds a string":                                  {struct{ s string }{}, a, n},
		"argument 1: nil":                                 {nil, a, n},
		"zero value":                                      {alloc.Buffer[float32]{}, a, n},
		"[2:5] is out of range for a buffer of length 4":  {buf.Slice(2, 5), a, n},
		"[0:3] is out of range for a buffer of length 2":  {buf.Slice(0, 2).Slice(0, 3).Slice(0, 0), a, n},
		"check the order of the arguments":                {buf, buf, n},
		"check the struct's fields and padding against t": {buf, a, struct{ a, b, c int32 }{}},
	} {
		err := s.Launch(k.Scale, driver.Cover(4, 4), args...)
		assert.ErrorIs(t, err, driver.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "launch scale")
	}
	assert.ErrorIs(t, s.Launch(k.Scale, driver.Cover(4, 4), closed, a, n), driver.ErrClosed)
	if math.MaxInt > math.MaxInt32 {
		assert.ErrorContains(t, s.Launch(k.Count, driver.Cover(1, 1), 5), "convert it to int32")
	}
}

func TestLaunchDoesNotAllocate(t *testing.T) {
	dev := cudatest.GPU(t) // the simulator allocates for its queue
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Make[float32](t, s, 1000)
	var errs error
	i := 300 // Go boxes smaller numbers without allocating
	allocations := testing.AllocsPerRun(200, func() {
		i++
		errs = errors.Join(errs, s.Launch(k.Scale, driver.Cover(i, 256), buf.Slice(1, i+1), float32(i), int64(i)))
	})
	assert.NoError(t, errs)
	assert.Zero(t, allocations)
}

func TestClusters(t *testing.T) {
	dev := gputest.Device(t)
	if info, _ := dev.Info(); !info.Capability.AtLeast(9, 0) {
		t.Skip("this GPU has no clusters")
	}
	mod, err := dev.LoadModule(gputest.ClusterPTX)
	require.NoError(t, err)
	k, err := mod.Kernel("cluster_size")
	require.NoError(t, err)
	s := gputest.Stream(t, dev)
	out := gputest.Make[uint32](t, s, 1)
	for _, cluster := range []driver.Dim{{X: 2, Y: 2}, {X: 8, Y: 2}} {
		require.NoError(t, s.Launch(k, driver.LaunchConfig{Grid: driver.Dim{X: 16, Y: 2}, Block: driver.Dim{X: 32}, Cluster: cluster}, out))
		assert.Equal(t, []uint32{uint32(cluster.X * cluster.Y)}, gputest.Download(t, s, out))
	}
}

func TestOccupancyBoundsACooperativeGrid(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	best, err := k.Empty.Occupancy(0, 0)
	require.NoError(t, err)
	assert.Positive(t, best.Threads)
	assert.Zero(t, best.Threads%32)

	light, err := k.Empty.Occupancy(64, 0)
	require.NoError(t, err)
	heavy, err := k.Empty.Occupancy(64, 40<<10)
	require.NoError(t, err)
	assert.Less(t, heavy.BlocksPerMultiprocessor, light.BlocksPerMultiprocessor)

	config := driver.LaunchConfig{Grid: driver.Dim{X: light.Blocks}, Block: driver.Dim{X: 64}, Cooperative: true}
	assert.NoError(t, s.Launch(k.Empty, config))
	config.Grid.X++
	assert.ErrorIs(t, s.Launch(k.Empty, config), cu.ErrorCooperativeLaunchTooLarge)

	_, err = k.Empty.Occupancy(2048, 0)
	assert.ErrorIs(t, err, driver.ErrInvalid)
}
