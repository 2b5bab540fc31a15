package interp_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
)

// tensorCopy is one bulk tensor copy, of a random box of a random tensor.
type tensorCopy struct {
	calls.Tiling
	operation string // "load", "store" or a reduction
	corner    [5]int32
	offset    uint32 // of the box in shared memory
	boxBytes  uint32
	size      int // of the tensor's buffer
	seed      uint64
}

const tileBytes = 8 << 10 // of shared memory

func randomTensorCopy(seed uint64) tensorCopy {
	r := rand.New(rand.NewPCG(2, seed))
	c := tensorCopy{operation: pick(r, "load", "load", "load", "store", "store", "add", "add", "min", "max", "inc", "dec", "and", "or", "xor"), seed: seed}
	types := map[string][]uint32{
		"add": {2, 3, 4, 6, 7, 8, 9, 10}, "min": {2, 3, 4, 5, 6, 9}, "max": {2, 3, 4, 5, 6, 9}, "inc": {2}, "dec": {2},
		"and": {2, 3, 4}, "or": {2, 3, 4}, "xor": {2, 3, 4},
	}[c.operation]
	if c.DataType = r.Uint32N(13); types != nil {
		c.DataType = pick(r, types...)
	}
	element := []uint32{1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4}[c.DataType]
	c.Rank, c.Swizzle, c.offset = 1+r.IntN(5), pick[uint32](r, 0, 0, 1, 2, 3), 128*pick[uint32](r, 0, 0, 1, 3)
	if c.DataType >= 6 && c.operation == "load" {
		c.OOBFill = r.Uint32N(2)
	}
	strided, pieces := r.IntN(4) == 0, 1+r.Uint32N(8)
	if c.Swizzle != 0 {
		pieces = 1 << pick(r, c.Swizzle, c.Swizzle, r.Uint32N(c.Swizzle))
	}
	stride := uint64(element)
	c.boxBytes = element
	for i := range c.Rank {
		c.Dims[i], c.Box[i], c.ElementStrides[i] = 1+r.Uint64N(5), 1+r.Uint32N(uint32(20/c.Rank/c.Rank+2)), 1
		c.corner[i] = r.Int32N(3)
		if i == 0 {
			c.Dims[0], c.Box[0], c.corner[0] = 1+r.Uint64N(uint64(200/element)), pieces*16/element, c.corner[0]*int32(16/element)
		} else if strided {
			c.ElementStrides[i] = 1 + r.Uint32N(3)
		}
		if c.operation == "load" && r.IntN(4) == 0 {
			c.corner[i] = -c.corner[i]
		}
		if stride = (stride*c.Dims[i]+15)/16*16 + 16*r.Uint64N(2); i < c.Rank-1 {
			c.Strides[i] = stride
		}
		c.boxBytes *= (c.Box[i] + c.ElementStrides[i] - 1) / c.ElementStrides[i]
	}
	c.size = int(stride)
	return c
}

// source returns a kernel whose one thread fills shared memory from a buffer, does
// the copy, and writes shared memory back. It gives up on a load that does not complete.
func (c tensorCopy) source() string {
	box := fmt.Sprintf("[%%map, {%s}]", strings.ReplaceAll(strings.Trim(fmt.Sprint(c.corner[:c.Rank]), "[]"), " ", ", "))
	instruction := fmt.Sprintf("cp.reduce.async.bulk.tensor.%dd.global.shared::cta.%s.bulk_group %s, [%%at];", c.Rank, c.operation, box)
	switch c.operation {
	case "store":
		instruction = fmt.Sprintf("cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group %s, [%%at];", c.Rank, box)
	case "load":
		instruction = fmt.Sprintf(`mbarrier.arrive.expect_tx.shared.b64 _, [full], %d;
			cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes [%%at], %s, [full]; mov.u32 %%n, 0;
		wait:	mbarrier.test_wait.parity.shared.b64 %%p, [full], 1; add.u32 %%n, %%n, 1; setp.lt.and.u32 %%p, %%n, 100000, !%%p; @%%p bra wait;`,
			c.boxBytes, c.Rank, box)
	}
	return header + fmt.Sprintf(`.visible .entry k(.param .align 64 .b8 map[128], .param .u64 tile) {
		.shared .align 1024 .b8 box[%[1]d]; .shared .align 8 .b64 full;
		.reg .b64 %%map, %%tile; .reg .b32 %%at, %%n; .reg .pred %%p;
		mov.u64 %%map, map; cvta.param.u64 %%map, %%map; ld.param.u64 %%tile, [tile]; mov.u32 %%at, box; add.u32 %%at, %%at, %[2]d;
		mbarrier.init.shared.b64 [full], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [full], %[1]d;
		cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%%tile], %[1]d, [full];
		%[3]s
		%[4]s
		cp.async.bulk.global.shared::cta.bulk_group [%%tile], [box], %[1]d; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
	}`, tileBytes, c.offset, strings.ReplaceAll(waitForBarrier, "%p6", "%p"), instruction)
}

// initial returns what the tensor's buffer and then shared memory hold before the copy.
func (c tensorCopy) initial() []byte {
	data := make([]byte, c.size+tileBytes)
	for i, r := 0, rand.New(rand.NewPCG(3, c.seed)); i < len(data); i++ {
		data[i] = pick(r, byte(r.Uint32()), byte(r.Uint32()), 0, 0x80, 0x7F, 0xFF)
	}
	return data
}

// run returns what they hold after it.
func (c tensorCopy) run(t *testing.T, dev *driver.Device) []byte {
	r, data := newRig(t, dev, c.source()), c.initial()
	tensor := r.upload(data[:c.size])
	defer tensor.Close()
	c.Base = tensor.Addr()
	var tensorMap [128]byte
	require.NoError(t, bridge.CoreDevice(dev).Call("encode", func(table calls.Table, ctx cu.Context) (err error) {
		tensorMap, err = table.TensorMapEncodeTiled(ctx, &c.Tiling)
		return err
	}))
	require.NoError(t, r.run("k", shape(1, 1), tensorMap, data[c.size:]), "%+v", c)
	require.NoError(t, async.Download(t.Context(), async.Blocking(r.stream), data[:c.size], tensor))
	return data
}

const tensorCopies = 400

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

func TestTensorCopiesAgainstGPU(t *testing.T) {
	gpu, name := hopper(t)
	simulated := cudatest.Simulated(t)
	var checksums []string
	for seed := range uint64(tensorCopies) {
		c := randomTensorCopy(seed)
		want, got := c.run(t, gpu), c.run(t, simulated)
		if checksums = append(checksums, checksum(want)); !bytes.Equal(want, got) {
			at := 0
			for want[at] == got[at] {
				at++
			}
			t.Errorf("%+v: from byte %d it gives %.16x, and the GPU %.16x", c, at, got[at:], want[at:])
		}
	}
	record(t, "tensors.txt", name, []string{"copies\t" + strings.Join(checksums, " ")})
}

func TestTensorCopiesAgainstRecordedAnswers(t *testing.T) {
	t.Parallel()
	checksums, dev := recorded(t, "tensors.txt")["copies"], cudatest.Simulated(t)
	require.Len(t, checksums, tensorCopies)
	for seed, want := range checksums {
		c := randomTensorCopy(uint64(seed))
		assert.Equal(t, want, checksum(c.run(t, dev)), "%+v", c)
	}
}
