package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
)

// buffers makes buffers that are closed together, and keeps the first error.
type buffers struct {
	stream *driver.Stream
	made   []io.Closer
	err    error
}

func makeBuffer[T any](b *buffers, n int, options ...alloc.MakeOption) (buf alloc.Buffer[T]) {
	if b.err == nil {
		buf, b.err = alloc.Make[T](b.stream, n, options...)
		b.made = append(b.made, buf)
	}
	return buf
}

func (b *buffers) Close() (err error) {
	for _, buf := range b.made {
		err = cmp.Or(err, buf.Close())
	}
	return err
}

// A model is one process's part of a Llama, and the state of one sequence of tokens.
type model struct {
	*config
	*weights
	*buffers
	comm  *collective.Comm
	part  part
	heads heads

	position int                 // of the token that the next step reads
	given    int                 // the length of the prompt
	tokens   alloc.Buffer[int32] // pinned, so that the host can read one while the GPU goes on

	frequencies  alloc.Buffer[float32]
	keys, values []alloc.Buffer[bf16] // for each layer

	// A product reads bf16 and writes float32. x is the hidden state, to which each layer adds.
	normed, attended, activated    alloc.Buffer[bf16]
	x, qkv, scores, gateUp, logits alloc.Buffer[float32]
}

// newModel loads a model with room for a sequence of the given length. The caller closes it.
func newModel(ctx context.Context, s *driver.Stream, comm *collective.Comm, c *checkpoint, length int, progress func(done, total int64)) (*model, error) {
	p := part{comm.Rank(), comm.Size()}
	if c.KVHeads%p.size != 0 || c.Intermediate%p.size != 0 {
		return nil, fmt.Errorf("%d processes cannot share %d key-value heads and an intermediate size of %d equally", p.size, c.KVHeads, c.Intermediate)
	}
	tokens, err := alloc.New[int32](s.Device(), alloc.PinnedMemory, length)
	if err != nil {
		return nil, err
	}
	h := heads{Queries: c.Heads / p.size, KV: c.KVHeads / p.size, Dim: c.HeadDim, Padded: (c.HeadDim + 7) &^ 7, Positions: length}
	b := &buffers{stream: s, made: []io.Closer{tokens}}
	m := &model{
		config: c.config, buffers: b, comm: comm, part: p, heads: h, tokens: tokens,
		frequencies: makeBuffer[float32](b, h.Dim/2),
		normed:      makeBuffer[bf16](b, c.Hidden),
		attended:    makeBuffer[bf16](b, h.Queries*h.Dim),
		activated:   makeBuffer[bf16](b, c.Intermediate/p.size),
		x:           makeBuffer[float32](b, c.Hidden),
		qkv:         makeBuffer[float32](b, (h.Queries+2*h.KV)*h.Dim),
		scores:      makeBuffer[float32](b, h.Queries*length),
		gateUp:      makeBuffer[float32](b, 2*c.Intermediate/p.size),
		logits:      makeBuffer[float32](b, p.size*p.most(c.Vocabulary)),
	}
	for range c.Layers {
		m.keys = append(m.keys, makeBuffer[bf16](b, h.row(h.KV, 0)))
		m.values = append(m.values, makeBuffer[bf16](b, h.row(h.KV, 0)))
	}
	if m.weights, err = loadWeights(ctx, b, c, p, progress); err == nil {
		err = async.Upload(ctx, s, m.frequencies, c.Rope.frequencies(h.Dim))
	}
	if err != nil {
		return nil, cmp.Or(err, b.Close())
	}
	return m, nil
}

// step queues the work that reads the token at m.position and predicts the next. What depends on
// the position is updatable, so that one graph does for every step.
func (m *model) step(ctx context.Context, s *driver.Stream) error {
	err := s.Updatable(func(s *driver.Stream) error {
		return launchEmbed(s, driver.Cover(m.Hidden, 256), m.x, m.embedding, m.tokens.Slice(m.position, m.position+1))
	})
	for i := 0; i < m.Layers && err == nil; i++ {
		err = cmp.Or(m.attention(ctx, s, i), m.mlp(ctx, s, i))
	}
	return cmp.Or(err, m.predict(ctx, s))
}

func (m *model) attention(ctx context.Context, s *driver.Stream, layer int) error {
	w, h, keys, values := m.layers[layer], m.heads, m.keys[layer], m.values[layer]
	return cmp.Or(
		m.normalize(s, w.attentionNorm),
		blas.MulVec(s, blas.VectorOf(m.qkv), w.qkv, blas.VectorOf(m.normed)),
		s.Updatable(func(s *driver.Stream) error {
			return cmp.Or(
				launchRotate(s, driver.LaunchConfig{Grid: driver.Dim{X: h.Queries + 2*h.KV}, Block: driver.Dim{X: h.Dim / 2}}, m.qkv, keys, values, m.frequencies, h, m.position),
				launchAttend(s, blocks(h.Queries), m.attended, m.qkv, keys, values, m.scores, h, m.position+1))
		}),
		m.addProduct(ctx, s, w.attention, m.attended))
}

func (m *model) mlp(ctx context.Context, s *driver.Stream, layer int) error {
	w := m.layers[layer]
	return cmp.Or(
		m.normalize(s, w.mlpNorm),
		blas.MulVec(s, blas.VectorOf(m.gateUp), w.gateUp, blas.VectorOf(m.normed)),
		launchSwiGLU(s, driver.Cover(m.activated.Len(), 256), m.activated, m.gateUp),
		m.addProduct(ctx, s, w.down, m.activated))
}

// predict computes the logits, and appends the likeliest token unless the prompt goes on.
func (m *model) predict(ctx context.Context, s *driver.Stream) error {
	own, each := m.part.of(m.Vocabulary), m.part.most(m.Vocabulary)
	return cmp.Or(
		m.normalize(s, m.norm),
		blas.MulVec(s, blas.VectorOf(m.logits.Slice(own.start, own.end)), m.output, blas.VectorOf(m.normed)),
		m.comm.Run(ctx, s, collective.AllGather(m.logits, m.logits.Slice(m.part.rank*each, (m.part.rank+1)*each))),
		s.Updatable(func(s *driver.Stream) error {
			next, config := m.position+1, blocks(1)
			if next < m.given {
				config = blocks(0)
			}
			return launchPick(s, config, m.tokens.Slice(next, next+1), m.logits.Slice(0, m.Vocabulary))
		}))
}

func (m *model) normalize(s *driver.Stream, weights alloc.Buffer[bf16]) error {
	return launchRmsNorm(s, blocks(1), m.normed, m.x, weights, m.Epsilon)
}

// addProduct adds w·v to the hidden state. Each process has some terms of that sum, and the first
// also has the old state.
func (m *model) addProduct(ctx context.Context, s *driver.Stream, w blas.Matrix[bf16], v alloc.Buffer[bf16]) error {
	var old blas.Option
	if m.part.rank == 0 {
		old = blas.Accumulate(1)
	}
	return cmp.Or(
		blas.MulVec(s, blas.VectorOf(m.x), w, blas.VectorOf(v), old),
		m.comm.Run(ctx, s, collective.AllReduce(m.x, m.x, collective.Sum)))
}

// blocks returns a launch of n blocks, of the size that the kernel declares.
func blocks(n int) driver.LaunchConfig { return driver.LaunchConfig{Grid: driver.Dim{X: n}} }
