package main

import (
	"encoding/binary"
	"io"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// reference is Llama in plain Go and float64. It shares only the reading of files with the model.
type reference struct {
	*config
	weights      map[string][]float64
	keys, values [][][]float64 // by layer and position
}

func newReference(t *testing.T, c *checkpoint) *reference {
	r := &reference{config: c.config, weights: map[string][]float64{}}
	r.keys, r.values = make([][][]float64, c.Layers), make([][][]float64, c.Layers)
	for name, tensor := range c.tensors {
		require.Equal(t, "BF16", tensor.Type)
		bits := make([]uint16, tensor.data.Size()/2)
		require.NoError(t, binary.Read(io.NewSectionReader(tensor.data, 0, tensor.data.Size()), binary.LittleEndian, bits))
		for _, b := range bits {
			r.weights[name] = append(r.weights[name], float64(math.Float32frombits(uint32(b)<<16)))
		}
	}
	return r
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func (r *reference) linear(name string, x []float64) (y []float64) {
	for w := r.weights[name]; len(w) > 0; w = w[len(x):] {
		y = append(y, dot(x, w))
	}
	return y
}

func (r *reference) norm(name string, x []float64) (y []float64) {
	rms := math.Sqrt(dot(x, x)/float64(len(x)) + float64(r.Epsilon))
	for i, w := range r.weights[name] {
		y = append(y, w*x[i]/rms)
	}
	return y
}

// wavelength returns the number of positions in which pair i of a head turns once.
func (r *reference) wavelength(i int) float64 {
	plain := 2 * math.Pi * math.Pow(r.Rope.Theta, float64(i)/float64(r.HeadDim/2))
	switch r.Rope.Type {
	case "linear":
		return plain * r.Rope.Factor
	case "llama3":
		smooth := min(1, max(0, (r.Rope.OriginalPositions/plain-r.Rope.LowFactor)/(r.Rope.HighFactor-r.Rope.LowFactor)))
		return 1 / (smooth/plain + (1-smooth)/(plain*r.Rope.Factor))
	}
	return plain
}

func (r *reference) rotate(x []float64, position int) []float64 {
	half := r.HeadDim / 2
	for head := x; len(head) > 0; head = head[r.HeadDim:] {
		for i := range half {
			sin, cos := math.Sincos(2 * math.Pi * float64(position) / r.wavelength(i))
			z := complex(head[i], head[half+i]) * complex(cos, sin)
			head[i], head[half+i] = real(z), imag(z)
		}
	}
	return x
}

func (r *reference) attend(layer int, q []float64) []float64 {
	out, d := make([]float64, len(q)), r.HeadDim
	for head := range r.Heads {
		shared, total := head*r.KVHeads/r.Heads*d, 0.0
		for p, key := range r.keys[layer] {
			weight := math.Exp(dot(q[head*d:][:d], key[shared:]) / math.Sqrt(float64(d)))
			total += weight
			for i := range d {
				out[head*d+i] += weight * r.values[layer][p][shared+i]
			}
		}
		for i := range d {
			out[head*d+i] /= total
		}
	}
	return out
}

// next takes the next token of the sequence, and returns the logits of the one after.
func (r *reference) next(token int32) []float64 {
	x := append([]float64(nil), r.weights[embeddingName][int(token)*r.Hidden:][:r.Hidden]...)
	add := func(y []float64) {
		for i := range x {
			x[i] += y[i]
		}
	}
	for l := range r.Layers {
		position := len(r.keys[l])
		y := r.norm(layerName(l, "input_layernorm"), x)
		q := r.rotate(r.linear(layerName(l, "self_attn.q_proj"), y), position)
		r.keys[l] = append(r.keys[l], r.rotate(r.linear(layerName(l, "self_attn.k_proj"), y), position))
		r.values[l] = append(r.values[l], r.linear(layerName(l, "self_attn.v_proj"), y))
		add(r.linear(layerName(l, "self_attn.o_proj"), r.attend(l, q)))

		y = r.norm(layerName(l, "post_attention_layernorm"), x)
		up := r.linear(layerName(l, "mlp.up_proj"), y)
		for i, gate := range r.linear(layerName(l, "mlp.gate_proj"), y) {
			up[i] *= gate / (1 + math.Exp(-gate))
		}
		add(r.linear(layerName(l, "mlp.down_proj"), up))
	}
	return r.linear(outputName, r.norm(normName, x))
}
