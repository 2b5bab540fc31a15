package kerneltest

import "github.com/purecuda/purecuda/kernel"

func newBarrier(t kernel.Thread, arrivals int) *kernel.Barrier {
	b := kernel.Shared[kernel.Barrier](t)
	if t.ThreadIdx().X == 0 {
		b.Init(t, arrivals)
	}
	t.Sync()
	return b
}

// relay passes the input from the first warp to the second, 32 elements a phase.
//
//cuda:kernel block=64
func relay(t kernel.Thread, out, in []float32) {
	full, empty := newBarrier(t, 32), newBarrier(t, 32)
	stage := kernel.Shared[[32]float32](t)
	lane := t.Lane()
	for phase := range len(out) / 32 {
		i := phase*32 + lane
		if t.Warp() == 0 {
			kernel.CopyAsync(t, stage[lane:lane+1], in[i:i+1])
			full.ArriveAfterCopies(t)
			empty.Wait(t, phase)
		} else {
			full.Wait(t, phase)
			out[i] = stage[31-lane]
			empty.Arrive(t)
		}
	}
}

// loadBox writes out a box as it lies in shared memory.
//
//cuda:kernel block=64
func loadBox(t kernel.Thread, out []float32, in kernel.TensorMap[float32], at [5]int, rank int) {
	box, ready := kernel.Shared[[512]float32](t)[:len(out)], newBarrier(t, 1)
	if t.ThreadIdx().X == 0 {
		switch rank {
		case 1:
			in.Load(t, box, ready, at[0])
		case 2:
			in.Load(t, box, ready, at[0], at[1])
		case 3:
			in.Load(t, box, ready, at[0], at[1], at[2])
		case 4:
			in.Load(t, box, ready, at[0], at[1], at[2], at[3])
		default:
			in.Load(t, box, ready, at[0], at[1], at[2], at[3], at[4])
		}
		ready.Arrive(t)
	}
	ready.Wait(t, 0)
	for i := range t.Range(len(out)) {
		out[i] = box[i]
	}
}

func stage[T kernel.Number](t kernel.Thread, in []T) []T {
	box := kernel.Shared[[256]T](t)[:len(in)]
	for i := t.ThreadIdx().X; i < len(in); i += t.BlockDim().X {
		box[i] = in[i]
	}
	t.FenceBulk()
	t.Sync()
	return box
}

//cuda:kernel
func storeBox(t kernel.Thread, out kernel.TensorMap[uint32], in []uint32, row, col int) {
	if box := stage(t, in); t.ThreadIdx().X == 0 {
		out.Store(t, box, row, col)
		t.CommitBulk()
		t.WaitBulkRead(0)
	}
}

// reduceRows applies each reduction to a row of its own.
//
//cuda:kernel
func reduceRows(t kernel.Thread, out kernel.TensorMap[uint32], in []uint32) {
	if box := stage(t, in); t.ThreadIdx().X == 0 {
		for row := range len(in) * 2 { // which the compiler cannot unroll
			out.Reduce(t, kernel.ReduceAdd+kernel.ReduceOp(row), box, row, 0)
		}
		t.CommitBulk()
		t.WaitBulk(0)
	}
}

// reduceHalves is reduceRows for Float16, which has no Xor.
//
//cuda:kernel
func reduceHalves(t kernel.Thread, out kernel.TensorMap[kernel.Float16], in []kernel.Float16, xor bool) {
	if box := stage(t, in); t.ThreadIdx().X == 0 {
		if xor {
			out.Reduce(t, kernel.ReduceXor, box, 0, 0)
		}
		out.Reduce(t, kernel.ReduceAdd, box, 0, 0)
		out.Reduce(t, kernel.ReduceMin, box, 1, 0)
		out.Reduce(t, kernel.ReduceMax, box, 2, 0)
		t.CommitBulk()
		t.WaitBulk(0)
	}
}

// abandon has its odd blocks panic with loads under way. The even ones, which get
// the shared memory after them, count the changes to it that they did not make.
//
//cuda:kernel block=32
func abandon(t kernel.Thread, spoiled *int32, in kernel.TensorMap[float32], rounds int) {
	boxes, ready := kernel.Shared[[8][1024]float32](t), newBarrier(t, 1)
	if block := t.BlockIdx().X; block%2 == 1 {
		if t.Lane() == 0 {
			for i := range boxes {
				in.Load(t, boxes[i][:], ready, (block*4+i)*4, 0)
			}
		}
		panic("abandoned")
	}
	for round := range rounds {
		for i := range boxes {
			if v := &boxes[i][t.Lane()*32]; round == 0 {
				*v = -1
			} else if *v != -1 {
				kernel.AtomicAdd(spoiled, 1)
			}
		}
		t.Sync()
	}
}

// doubleBoxes doubles an image in place, with a block for each box of 16×64.
//
//cuda:kernel block=256
func doubleBoxes(t kernel.Thread, image kernel.TensorMap[float32]) {
	box, loaded := kernel.Shared[[16 * 64]float32](t), newBarrier(t, 1)
	id, row, column := t.ThreadIdx().X, 16*t.BlockIdx().Y, 64*t.BlockIdx().X
	if id == 0 {
		image.Load(t, box[:], loaded, row, column)
		loaded.Arrive(t)
	}
	loaded.Wait(t, 0)
	for i := id; i < len(box); i += 256 {
		box[i] *= 2
	}
	t.FenceBulk()
	t.Sync()
	if id == 0 {
		image.Store(t, box[:], row, column)
		t.CommitBulk()
		t.WaitBulkRead(0)
	}
}
