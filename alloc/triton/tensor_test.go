package triton_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/alloc/triton"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// checkInference has the server double what a kernel has tripled, for a full
// batch and a smaller one. Only Input waits for the kernel.
func checkInference(t *testing.T, dev *driver.Device, server triton.Server, url string) {
	ctx, s, kernels := t.Context(), gputest.Stream(t, dev), gputest.Load(t, dev)
	r := newRegion(t, dev, server, "test:region-*", 1<<20)
	testutil.Must(triton.NewTensor[byte](r, "unused", 3))(t)
	x, y := testutil.Must(triton.NewTensor[float32](r, "x", 8, 1001))(t), testutil.Must(triton.NewTensor[float32](r, "y", 8, 1001))(t)
	require.NoError(t, r.Register(ctx))
	require.NoError(t, r.Register(ctx))

	for _, batch := range []int64{8, 3} {
		x, y := testutil.Must(x.Reshape(batch, 1001))(t), testutil.Must(y.Reshape(batch, 1001))(t)
		data := gputest.Floats(uint64(batch), x.Buffer().Len())
		require.NoError(t, async.Upload(ctx, s, x.Buffer(), data))
		require.NoError(t, s.Launch(kernels.Spin, driver.Cover(1, 1), int64(20e6)))
		require.NoError(t, s.Launch(kernels.Scale, driver.Cover(len(data), 128), x.Buffer(), float32(3), int64(len(data))))
		post(t, url, inference{[]triton.Input{testutil.Must(x.Input(ctx))(t)}, []triton.Output{testutil.Must(y.Output(ctx))(t)}})
		assert.Equal(t, scaled(scaled(data, 3), 2), gputest.Download(t, s, y.Buffer()))
	}
	require.NoError(t, r.Unregister(ctx))
	require.NoError(t, r.Close())
}

func TestInference(t *testing.T) {
	dev, server := setUp(t)
	checkInference(t, dev, server, server.url)
}

func TestDescribingATensorWaitsForItsOwnWork(t *testing.T) {
	needSharing(t)
	dev, sim := gputest.Simulated(t)
	s, r := gputest.Stream(t, dev), newRegion(t, dev, nil, "r", 1000)
	busy, idle := testutil.Must(triton.NewTensor[byte](r, "busy", 4))(t), testutil.Must(triton.NewTensor[byte](r, "idle", 4))(t)
	release := gputest.Stall(t, s)
	require.NoError(t, s.Use(busy.Buffer()))
	assert.ErrorIs(t, testutil.ErrOf(busy.Input(gputest.Soon(t))), context.DeadlineExceeded)
	assert.ErrorIs(t, testutil.ErrOf(busy.Output(gputest.Soon(t))), context.DeadlineExceeded)
	testutil.Must(idle.Input(t.Context()))(t)
	release()
	testutil.Must(busy.Input(t.Context()))(t)

	require.NoError(t, s.Use(busy.Buffer()))
	require.NoError(t, sim.Fault(0, cu.ErrorIllegalAddress))
	assert.ErrorIs(t, testutil.ErrOf(busy.Input(t.Context())), cu.ErrorIllegalAddress)
}

func input[T triton.Element](t *testing.T, r *triton.Region, shape ...int64) triton.Input {
	tensor := testutil.Must(triton.NewTensor[T](r, "x", shape...))(t)
	in := testutil.Must(tensor.Input(t.Context()))(t)
	assert.Equal(t, r.Addr()+cu.DevicePtr(in.Parameters.Offset), tensor.Buffer().Addr())
	return in
}

func TestTensorsAreTypedAndAligned(t *testing.T) {
	r := newRegion(t, device(t), nil, "r", 13*256+8)
	datatypes := []string{"BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "BF16", "FP32", "FP64"}
	widths := []int64{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8}
	for i, next := range []func(*testing.T, *triton.Region, ...int64) triton.Input{
		input[bool], input[uint8], input[uint16], input[uint32], input[uint64], input[int8], input[int16], input[int32], input[int64],
		input[alloc.Float16], input[alloc.BFloat16], input[float32], input[float64],
	} {
		where := triton.Parameters{Region: "r", ByteSize: 6 * widths[i], Offset: 256 * int64(i)}
		assert.Equal(t, triton.Input{Name: "x", Shape: []int64{2, 3}, Datatype: datatypes[i], Parameters: where}, next(t, r, 2, 3))
	}
	assert.ErrorContains(t, testutil.ErrOf(triton.NewTensor[byte](r, "x", 9)), "needs 9 bytes, and the region has 8 of 3336 left")
	assert.Equal(t, []int64{}, input[float64](t, r).Shape) // a scalar, which JSON must not give as null
	assert.ErrorContains(t, testutil.ErrOf(triton.NewTensor[byte](r, "x", 1)), "has 0 of")
	assert.Equal(t, triton.Parameters{Region: "r"}, input[byte](t, r, math.MaxInt64, 0).Parameters)
}

func TestShapesAreChecked(t *testing.T) {
	r := newRegion(t, device(t), nil, "r", 1000)
	x := testutil.Must(triton.NewTensor[int32](r, "x", 2, 3))(t)
	for want, err := range map[string]error{
		"negative":       testutil.ErrOf(triton.NewTensor[int32](r, "x", -1, 0)),
		"overflows":      testutil.ErrOf(triton.NewTensor[int32](r, "x", 1<<31, 1<<31)),
		"name is empty":  testutil.ErrOf(triton.NewTensor[int32](r, "", 1)),
		"more elements":  testutil.ErrOf(x.Reshape(7)),
		"reshape tensor": testutil.ErrOf(triton.Tensor[bool]{}.Reshape(0)),
		"from NewTensor": testutil.ErrOf(triton.Tensor[bool]{}.Input(t.Context())),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}
