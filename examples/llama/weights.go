package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver"
)

// A part says how much of the model one process has. It has some of the heads of attention, some of
// the MLP's width and some of the vocabulary.
type part struct{ rank, size int }

// A span is the numbers from start up to end.
type span struct{ start, end int }

func (r span) len() int { return r.end - r.start }

// most returns the largest share of n things.
func (p part) most(n int) int { return (n + p.size - 1) / p.size }

// of returns this process's share of n things. The last shares are shorter if n does not divide.
func (p part) of(n int) span {
	each := p.most(n)
	return span{min(p.rank*each, n), min((p.rank+1)*each, n)}
}

// weights is one process's part of a model, on its GPU. A matrix has a row for each output.
type weights struct {
	embedding, norm alloc.Buffer[bf16]
	output          blas.Matrix[bf16]
	layers          []layerWeights
}

type layerWeights struct {
	attentionNorm, mlpNorm       alloc.Buffer[bf16]
	qkv, attention, gateUp, down blas.Matrix[bf16]
}

// A block is some rows and columns of a tensor, and the place on the GPU that it is loaded to.
type block struct {
	name       string
	rows, cols span
	dst        alloc.Buffer[bf16]
}

// loadWeights copies a part of the checkpoint to the GPU, and reports how many bytes of it are read.
func loadWeights(ctx context.Context, b *buffers, c *checkpoint, p part, progress func(done, total int64)) (*weights, error) {
	var blocks []block
	// stack makes a buffer for blocks of equal width, one under another, so that one product does for all.
	stack := func(parts ...block) (alloc.Buffer[bf16], blas.Matrix[bf16]) {
		rows, cols := 0, parts[0].cols.len()
		for _, part := range parts {
			rows += part.rows.len()
		}
		buf, at := makeBuffer[bf16](b, rows*cols, alloc.Uninitialized()), 0
		for _, part := range parts {
			part.dst = buf.Slice(at, at+part.rows.len()*cols)
			at += part.dst.Len()
			blocks = append(blocks, part)
		}
		return buf, blas.MatrixOf(buf, rows, cols)
	}
	hidden := span{0, c.Hidden}
	rows := func(name string, r span) block { return block{name: name, rows: r, cols: hidden} }
	cols := func(name string, r span) block { return block{name: name, rows: hidden, cols: r} }
	vector := func(name string) block { return rows(name, span{0, 1}) }

	w := &weights{layers: make([]layerWeights, c.Layers)}
	q, kv, mlp, vocabulary := p.of(c.Heads*c.HeadDim), p.of(c.KVHeads*c.HeadDim), p.of(c.Intermediate), p.of(c.Vocabulary)
	for i := range w.layers {
		l, name := &w.layers[i], func(part string) string { return layerName(i, part) }
		l.attentionNorm, _ = stack(vector(name("input_layernorm")))
		_, l.qkv = stack(rows(name("self_attn.q_proj"), q), rows(name("self_attn.k_proj"), kv), rows(name("self_attn.v_proj"), kv))
		_, l.attention = stack(cols(name("self_attn.o_proj"), q))
		l.mlpNorm, _ = stack(vector(name("post_attention_layernorm")))
		_, l.gateUp = stack(rows(name("mlp.gate_proj"), mlp), rows(name("mlp.up_proj"), mlp))
		_, l.down = stack(cols(name("mlp.down_proj"), mlp))
	}
	w.norm, _ = stack(vector(normName))
	if w.embedding, w.output = stack(rows(embeddingName, span{0, c.Vocabulary})); c.tensors[outputName] == c.tensors[embeddingName] {
		w.output = w.output.Slice(vocabulary.start, vocabulary.end, 0, c.Hidden)
	} else {
		_, w.output = stack(rows(outputName, vocabulary))
	}
	if b.err != nil {
		return nil, b.err
	}

	var done, total int64
	for _, block := range blocks {
		total += c.tensors[block.name].rows(block.rows).Size()
	}
	report := async.OnProgress(func(n, _ int64) { progress(done+n, total) })
	for _, block := range blocks {
		t := c.tensors[block.name]
		if err := block.load(ctx, b.stream, t, report); err != nil {
			return nil, fmt.Errorf("load tensor %q: %w", block.name, err)
		}
		done += t.rows(block.rows).Size()
	}
	return w, nil
}

// width returns the length of the tensor's rows. A vector is one row.
func (t *tensor) width() int { return t.Shape[len(t.Shape)-1] }

// rows returns the bytes of some of the tensor's rows.
func (t *tensor) rows(r span) *io.SectionReader {
	size := int64(t.width()) * elementSizes[t.Type]
	return io.NewSectionReader(t.data, int64(r.start)*size, int64(r.len())*size)
}

func (b block) load(ctx context.Context, s *driver.Stream, t *tensor, report async.IOOption) error {
	if b.cols.len() < t.width() { // load whole rows, and keep some columns
		whole, err := alloc.Make[bf16](s, b.rows.len()*t.width(), alloc.Uninitialized())
		if err != nil {
			return err
		}
		defer whole.Close()
		if err := (block{b.name, b.rows, span{0, t.width()}, whole}).load(ctx, s, t, report); err != nil {
			return err
		}
		return async.Copy2D(ctx, s, b.dst, whole.Slice(b.cols.start, whole.Len()),
			async.Rect{Rows: b.rows.len(), Cols: b.cols.len(), SrcStride: t.width()})
	}
	switch t.Type {
	case "F16":
		return readConverted(ctx, s, b.dst, t.rows(b.rows), report, launchFromFloat16)
	case "F32":
		return readConverted(ctx, s, b.dst, t.rows(b.rows), report, launchFromFloat32)
	}
	return read(ctx, s, b.dst, t.rows(b.rows), report)
}

// read fills dst with the bytes of src.
func read[T any](ctx context.Context, s *driver.Stream, dst alloc.Buffer[T], src io.Reader, report async.IOOption) error {
	cursor, err := async.NewCursor(ctx, s, dst, report)
	if err != nil {
		return err
	}
	if _, err = io.CopyN(cursor, src, int64(dst.Size())); errors.Is(err, io.EOF) {
		return errors.New("the file has been truncated since it was opened")
	}
	return err
}

// readConverted fills dst with the numbers of type T in src.
func readConverted[T any](ctx context.Context, s *driver.Stream, dst alloc.Buffer[bf16], src io.Reader, report async.IOOption,
	convert func(*driver.Stream, driver.LaunchConfig, alloc.Buffer[bf16], alloc.Buffer[T]) error,
) error {
	original, err := alloc.Make[T](s, dst.Len(), alloc.Uninitialized())
	if err != nil {
		return err
	}
	defer original.Close()
	if err := read(ctx, s, original, src, report); err != nil {
		return err
	}
	return convert(s, driver.Cover(dst.Len(), 256), dst, original)
}
