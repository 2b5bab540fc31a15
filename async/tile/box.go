package tile

import (
	"math"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// minPeelSize is the size in bytes from which it pays to copy the unaligned start and
// end of each row in two extra launches, so that the middle can use vectors.
const minPeelSize = 1 << 20

// box queues a copy or a reduction.
func (o *operation) box(j job) error {
	j.merge()
	row := j.axes[0]
	to, from := o.addresses(&j)
	width := alignment(to | from | j.outerSteps() | row.n | row.first | row.length)

	// If rows have the same alignment in both tensors but start or end unaligned, their
	// middle part can still move in vectors.
	sameAlignment := alignment((to-from)|j.outerSteps()) == tk.Vector
	if width < tk.Vector && sameAlignment && !row.padded() && row.n >= 32*tk.Vector && j.count() >= min(minPeelSize, o.maxCount) {
		start := -to & (tk.Vector - 1)
		end := start + (row.n-start)&^(tk.Vector-1)
		for _, p := range [...][2]int{{0, start}, {start, end}, {end, row.n}} {
			if p[0] < p[1] {
				if err := o.box(j.part(0, p[0], p[1])); err != nil {
					return err
				}
			}
		}
		return nil
	}

	if o.task == tk.Reduce && width < o.dst.width {
		return cudaerr.Invalid("the elements are not aligned to their size of %d bytes", o.dst.width)
	}
	j.inUnits(width)
	return j.split(o.maxCount, func(j job) error { return o.launchBox(&j, width) })
}

// addresses returns the low bits of the addresses of j's corners.
func (o *operation) addresses(j *job) (dst, src int) {
	return int(o.dst.memory.Addr()) + j.dst, int(o.src.memory.Addr()) + j.src
}

func (o *operation) launchBox(j *job, width int) error {
	task := o.task
	if task == tk.Transpose {
		task = tk.Copy
	}
	row := j.axes[0]
	bulk := row.dst == tk.Vector && row.src == tk.Vector && !j.allPadding() && fitsTensorMap(j)
	k, kernel, err := o.choose(task, width, true, bulk)
	if err != nil {
		return err
	}
	if k.Path == tk.Bulk {
		return o.launchBulkBox(j, k, kernel)
	}

	box := tk.Box{SrcStart: int64(j.src), Units: tk.NewOrder(row.n, j.axes[1].n, j.axes[2].n), Arithmetic: o.arithmetic()}
	for i, a := range j.axes[:3] {
		box.DstStep[i], box.SrcStep[i] = int64(a.dst), int64(a.src)
		box.First[i], box.Length[i] = uint32(a.first), uint32(a.length)
	}
	if o.src.nan {
		box.Padding = math.MaxUint32 // a NaN in every format
	}
	config := driver.Cover(ceilDiv(j.count(), k.Steps), k.Threads)
	return o.stream.Launch(kernel, config, core.Ref(o.dst.memory.Sub(j.dst, 0)), core.Ref(o.src.memory), box)
}
