package main

import (
	"math"

	"github.com/purecuda/purecuda/kernel"
)

//go:generate go tool cudagen

type bf16 = kernel.BFloat16

const (
	attendBlock = 512
	maxHeadDim  = 256
)

// fromFloat16 converts weights as they are loaded.
//
//cuda:kernel
func fromFloat16(t kernel.Thread, dst []bf16, src []kernel.Float16) {
	if i := t.Index(); i < len(dst) {
		dst[i] = kernel.ToBFloat16(src[i].Float32())
	}
}

// fromFloat32 converts weights as they are loaded.
//
//cuda:kernel
func fromFloat32(t kernel.Thread, dst []bf16, src []float32) {
	if i := t.Index(); i < len(dst) {
		dst[i] = kernel.ToBFloat16(src[i])
	}
}

// embed sets x to the token's row of the table.
//
//cuda:kernel
func embed(t kernel.Thread, x []float32, table []bf16, token *int32) {
	if i := t.Index(); i < len(x) {
		x[i] = table[int(*token)*len(x)+i].Float32()
	}
}

// rmsNorm divides x by its root mean square, and multiplies it by the weights. It is one block.
//
//cuda:kernel block=1024
func rmsNorm(t kernel.Thread, out []bf16, x []float32, weights []bf16, epsilon float32) {
	var squares float32
	for i := range t.Range(len(x)) {
		squares += x[i] * x[i]
	}
	scale := kernel.Rsqrt(kernel.BlockSum(t, squares)/float32(len(x)) + epsilon)
	for i := range t.Range(len(x)) {
		out[i] = kernel.ToBFloat16(x[i] * scale * weights[i].Float32())
	}
}

// heads is the shape of attention, and of a layer's cache of keys or of values. A cache has a
// row for each key-value head and position, padded with zeros so that it can be read 8 at a time.
type heads struct {
	Queries, KV int // how many heads of each kind
	Dim, Padded int // the length of a head, and of a row
	Positions   int
}

// row returns where a row starts in a cache.
func (h heads) row(head, position int) int { return (head*h.Positions + position) * h.Padded }

// rotate takes one position's queries, keys and values, one after another in qkv. It turns the
// queries in place and the keys on their way to the cache, and copies the values there. Each head
// is a block, with a thread for each pair of elements.
//
//cuda:kernel
func rotate(t kernel.Thread, qkv []float32, keys, values []bf16, frequencies []float32, h heads, position int) {
	head, i := t.BlockIdx().X, t.ThreadIdx().X
	j := i + h.Dim/2
	v := qkv[head*h.Dim:]
	a, b := v[i], v[j]
	cache := values
	if head < h.Queries+h.KV {
		angle := float32(position) * frequencies[i]
		sin, cos := kernel.Sin(angle), kernel.Cos(angle)
		a, b, cache = a*cos-b*sin, b*cos+a*sin, keys
	}
	if head < h.Queries {
		v[i], v[j] = a, b
		return
	}
	row := h.row((head-h.Queries)%h.KV, position)
	cache[row+i], cache[row+j] = kernel.ToBFloat16(a), kernel.ToBFloat16(b)
}

// attend averages the first n values of the cache, weighted by the softmax of how well their keys
// match the query. Each query is a block, and has h.Positions of scratch.
//
//cuda:kernel block=512
func attend(t kernel.Thread, out []bf16, queries []float32, keys, values []bf16, scratch []float32, h heads, n int) {
	head, id := t.BlockIdx().X, t.ThreadIdx().X
	first := h.row(head/(h.Queries/h.KV), 0)
	scores := scratch[head*h.Positions:][:n]

	query := kernel.Shared[[maxHeadDim]float32](t)
	if id < h.Dim {
		query[id] = queries[head*h.Dim+id] * kernel.Rsqrt(float32(h.Dim))
	} else if id < h.Padded {
		query[id] = 0
	}
	t.Sync()

	// The softmax, with a thread for each position.
	top := kernel.Inf(-1)
	for p := id; p < n; p += attendBlock {
		var score float32
		for i := 0; i < h.Padded; i += 8 {
			for j, k := range kernel.Load8(keys, first+p*h.Padded+i) {
				score += query[i+j] * k.Float32()
			}
		}
		scores[p], top = score, max(top, score)
	}
	top = kernel.BlockMax(t, top)
	var total float32
	for p := id; p < n; p += attendBlock {
		scores[p] = kernel.Exp(scores[p] - top)
		total += scores[p]
	}
	total = kernel.BlockSum(t, total)

	// The average. A group of threads takes a row, 8 elements each, and then the groups' sums are added.
	width := h.Padded / 8
	groups := min(attendBlock/width, n)
	sums := kernel.Shared[[attendBlock * 8]float32](t)
	if group := id / width; group < groups {
		var sum [8]float32
		for p := group; p < n; p += groups {
			for j, v := range kernel.Load8(values, first+p*h.Padded+id%width*8) {
				sum[j] += scores[p] * v.Float32()
			}
		}
		copy(sums[id*8:], sum[:])
	}
	t.Sync()
	if id < h.Dim {
		var sum float32
		for group := range groups {
			sum += sums[group*h.Padded+id]
		}
		out[head*h.Dim+id] = kernel.ToBFloat16(sum / total)
	}
}

// swiGLU multiplies the SiLU of the first half of gateUp by its second half.
//
//cuda:kernel
func swiGLU(t kernel.Thread, out []bf16, gateUp []float32) {
	if i := t.Index(); i < len(out) {
		gate, up := gateUp[i], gateUp[len(out)+i]
		out[i] = kernel.ToBFloat16(gate / (1 + kernel.Exp(-gate)) * up)
	}
}

// pick sets token to the index of the first greatest logit. It is one block.
//
//cuda:kernel block=1024
func pick(t kernel.Thread, token *int32, logits []float32) {
	best, index := kernel.Inf(-1), 0
	for i := range t.Range(len(logits)) {
		if logits[i] > best {
			index = i
		}
		best = max(best, logits[i]) // which keeps a NaN
	}
	top := kernel.BlockMax(t, best)
	if kernel.IsNaN(top) {
		panic("a logit is NaN, so the weights are damaged")
	}
	if best < top {
		index = math.MaxInt32
	}
	if index = kernel.BlockMin(t, index); t.Index() == 0 {
		*token = int32(index)
	}
}
