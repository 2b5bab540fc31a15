package tile

import (
	"slices"

	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// job pairs each point of a box in the destination with one in the source. Its
// methods reshape it, and know nothing of kernels.
type job struct {
	axes     [1 + maxRank]axis // innermost first; the first starts as the bytes of an element
	rank     int
	dst, src int // the corners, in bytes from the start of each one's memory
}

type axis struct {
	n        int
	dst, src int // the steps, in bytes
	extent       // the part that the source has
}

func unpaddedAxis(n, dst, src int) axis { return axis{n, dst, src, extent{0, n}} }

func (a axis) padded() bool { return a.length != a.n }

func boxJob(dst, src *window) job {
	j := job{rank: 1 + dst.rank, dst: dst.corner, src: src.corner}
	j.axes[0] = unpaddedAxis(dst.width, 1, 1)
	for i, d := range src.dims[:src.rank] {
		j.axes[1+i] = axis{d.n, dst.dims[i].stride, d.stride, d.extent}
	}
	j.normalizeAllPadding()
	return j
}

// allPadding reports whether no point of the job has source data.
func (j *job) allPadding() bool {
	return slices.ContainsFunc(j.axes[:j.rank], func(a axis) bool { return a.length == 0 })
}

// normalizeAllPadding empties the extent of every axis if one is empty, so that the job
// stays all padding whichever axis is dropped.
func (j *job) normalizeAllPadding() {
	if j.allPadding() {
		for i := range j.rank {
			j.axes[i].extent = extent{}
		}
	}
}

func (j *job) count() int {
	count := 1
	for _, a := range j.axes[:j.rank] {
		count *= a.n
	}
	return count
}

func (j *job) drop(i int) {
	copy(j.axes[i:], j.axes[i+1:j.rank])
	j.rank--
}

// merge joins the axes that are contiguous in both tensors.
func (j *job) merge() {
	for i := 1; i < j.rank; {
		switch in, out := &j.axes[i-1], j.axes[i]; {
		case out.n == 1:
			j.drop(i)
		case !in.padded() && out.dst == in.n*in.dst && out.src == in.n*in.src:
			in.n, in.extent = in.n*out.n, extent{out.first * in.n, out.length * in.n}
			j.drop(i)
		default:
			i++
		}
	}
}

// part returns the points from low up to high along axis i.
func (j job) part(i, low, high int) job {
	a := &j.axes[i]
	j.dst += low * a.dst
	j.src += low * a.src
	a.n, a.extent = high-low, a.within(low, high-low)
	j.normalizeAllPadding()
	return j
}

// outerSteps returns the bitwise OR of the steps of the outer axes, for alignment.
func (j *job) outerSteps() (bits int) {
	for _, a := range j.axes[1:j.rank] {
		bits |= a.dst | a.src
	}
	return bits
}

// alignment returns the largest power of two, up to a vector, that divides bits.
func alignment(bits int) int {
	bits |= tk.Vector
	return bits & -bits
}

// inUnits makes the first axis count units of the given bytes.
func (j *job) inUnits(width int) {
	a := &j.axes[0]
	*a = axis{a.n / width, width, width, extent{a.first / width, a.length / width}}
	if a.n == 1 && j.rank > 1 {
		j.drop(0)
	}
}

// split calls launch with parts of j that have exactly three axes, at most
// maxCount points, and no side too long for a kernel. Where it can, it cuts at
// multiples of 16 points, which keeps their alignment.
func (j job) split(maxCount int, launch func(job) error) error {
	for ; j.rank < 3; j.rank++ {
		j.axes[j.rank] = unpaddedAxis(1, 0, 0)
	}
	shortest, longest := 0, 0
	for i, a := range j.axes[:j.rank] {
		if a.n <= j.axes[shortest].n {
			shortest = i
		}
		if a.n >= j.axes[longest].n {
			longest = i
		}
	}
	if j.rank > 3 {
		for at := range j.axes[shortest].n {
			p := j.part(shortest, at, at+1)
			p.drop(shortest)
			if err := p.split(maxCount, launch); err != nil {
				return err
			}
		}
		return nil
	}
	n := j.axes[longest].n
	if n <= tk.MaxSide && j.count() <= maxCount {
		return launch(j)
	}
	half := n / 2
	if half > tk.Vector {
		half -= half % tk.Vector
	}
	if err := j.part(longest, 0, half).split(maxCount, launch); err != nil {
		return err
	}
	return j.part(longest, half, n).split(maxCount, launch)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
