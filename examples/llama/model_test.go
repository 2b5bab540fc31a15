package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/kernel"
)

// configWith returns the tiny configuration with some fields added or replaced.
func configWith(t testing.TB, fields string) string {
	var merged map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(tinyConfig), &merged))
	require.NoError(t, json.Unmarshal([]byte("{"+fields+"}"), &merged))
	text, err := json.Marshal(merged)
	require.NoError(t, err)
	return string(text)
}

func modelWith(t testing.TB, fields string) fstest.MapFS {
	folder, err := randomModel(configWith(t, fields))
	require.NoError(t, err)
	return folder
}

func open(t testing.TB, folder fs.FS) *checkpoint {
	c, err := openCheckpoint(folder)
	require.NoError(t, err)
	t.Cleanup(c.close)
	return c
}

type result struct {
	tokens []int32
	logits []float32 // of every step
}

func tryGenerate(ctx context.Context, dev *driver.Device, comm *collective.Comm, c *checkpoint, r request) (got result, err error) {
	s, err := dev.NewStream()
	if err != nil {
		return got, err
	}
	defer s.Close()
	if comm == nil {
		if comm, err = (collective.Job{Size: 1}).Join(ctx, dev); err != nil {
			return got, err
		}
		defer comm.Close()
	}
	m, err := newModel(ctx, s, comm, c, len(r.prompt)+r.count, func(_, _ int64) {})
	if err != nil {
		return got, err
	}
	defer m.Close()
	var logits bytes.Buffer
	r.logits = &logits
	if err := m.generate(ctx, r, func(token int32) { got.tokens = append(got.tokens, token) }); err != nil {
		return got, err
	}
	got.logits = make([]float32, logits.Len()/4)
	return got, binary.Read(&logits, binary.LittleEndian, got.logits)
}

func generate(t *testing.T, c *checkpoint, r request) result {
	got, err := tryGenerate(t.Context(), cudatest.Device(t), nil, c, r)
	require.NoError(t, err)
	return got
}

// relativeError returns the length of got-want over that of want.
func relativeError(got []float32, want []float64) float64 {
	var squares float64
	for i, w := range want {
		squares += math.Pow(float64(got[i])-w, 2)
	}
	return math.Sqrt(squares / dot(want, want))
}

// checkAgainstReference checks every step's logits, and that each new token is the greatest of them.
func checkAgainstReference(t *testing.T, c *checkpoint, r request, got result) {
	require.Len(t, got.tokens, r.count)
	sequence := slices.Concat(r.prompt, got.tokens)
	require.Len(t, got.logits, (len(sequence)-1)*c.Vocabulary)
	reference := newReference(t, c)
	for i, token := range sequence[:len(sequence)-1] {
		logits := got.logits[i*c.Vocabulary:][:c.Vocabulary]
		assert.Less(t, relativeError(logits, reference.next(token)), 0.015, "position %d", i) // bf16 has 8 bits
		if i+1 >= len(r.prompt) {
			assert.Equal(t, slices.Index(logits, slices.Max(logits)), int(sequence[i+1]), "position %d", i)
		}
	}
}

func TestLogitsAgreeWithTheReference(t *testing.T) {
	for name, fields := range map[string]string{
		"grouped heads": ``,
		"tied, with llama3 scaling": `"tie_word_embeddings": true, "rope_theta": 50, "rope_scaling": {"rope_type": "llama3",
			"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 40}`,
		"odd sizes, with linear scaling": `"vocab_size": 1031, "hidden_size": 50, "intermediate_size": 33, "num_attention_heads": 3,
			"num_key_value_heads": null, "head_dim": 10, "rms_norm_eps": 0.01, "rope_scaling": {"type": "linear", "factor": 3}`,
		"wider than a block": `"hidden_size": 1100, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1,
			"head_dim": 256, "intermediate_size": 8`,
	} {
		t.Run(name, func(t *testing.T) {
			c, r := open(t, modelWith(t, fields)), request{prompt: []int32{1, 255, 0}, count: 3}
			checkAgainstReference(t, c, r, generate(t, c, r))
		})
	}
}

// generateSplit generates on several simulated GPUs, and returns what each got.
func generateSplit(t *testing.T, size int, c *checkpoint, r request) ([]result, []error) {
	devs := []*driver.Device{cudatest.Simulated(t, cudatest.Devices(size))}
	for rank := 1; rank < size; rank++ {
		dev, err := cudatest.SimulatorOf(devs[0]).Open(rank)
		require.NoError(t, err)
		defer dev.Close()
		devs = append(devs, dev)
	}
	comms, err := collective.JoinAll(t.Context(), devs)
	require.NoError(t, err)
	results, errs := make([]result, size), make([]error, size)
	var ranks sync.WaitGroup
	for rank, dev := range devs {
		ranks.Go(func() { results[rank], errs[rank] = tryGenerate(t.Context(), dev, comms[rank], c, r) })
	}
	ranks.Wait()
	return results, errs
}

func TestSplitModelAgreesWithTheReference(t *testing.T) {
	for _, test := range []struct {
		size   int
		fields string
	}{
		{2, `"vocab_size": 255`},
		{4, `"vocab_size": 5, "tie_word_embeddings": true, "num_key_value_heads": 4, "num_hidden_layers": 1`}, // the last has no logits
	} {
		c, r := open(t, modelWith(t, test.fields)), request{prompt: []int32{1, 4}, count: 2}
		results, errs := generateSplit(t, test.size, c, r)
		for rank := range test.size {
			require.NoError(t, errs[rank])
			assert.Equal(t, results[0], results[rank])
		}
		checkAgainstReference(t, c, r, results[0])
	}
}

func TestASplitThatDoesNotDivideIsAnError(t *testing.T) {
	_, errs := generateSplit(t, 3, open(t, modelWith(t, ``)), request{prompt: []int32{1}, count: 1})
	for _, err := range errs {
		assert.ErrorContains(t, err, "3 processes cannot share 2 key-value heads")
	}
}

func TestAttentionOverMorePositionsThanThreads(t *testing.T) {
	const n = attendBlock + 70
	h := heads{Queries: 2, KV: 1, Dim: 24, Padded: 24, Positions: n + 3}
	random := rand.New(rand.NewPCG(3, 4))
	numbers := func(n int) (exact []float64, rounded []bf16) {
		for i := range n {
			rounded = append(rounded, kernel.ToBFloat16(float32(2*random.NormFloat64())))
			exact = append(exact, float64(rounded[i].Float32()))
		}
		return exact, rounded
	}
	q, q16 := numbers(h.Queries * h.Dim)
	k, k16 := numbers(h.Positions * h.Dim)
	v, v16 := numbers(h.Positions * h.Dim)
	reference := &reference{
		config: &config{Heads: h.Queries, KVHeads: h.KV, HeadDim: h.Dim},
		keys:   [][][]float64{slices.Collect(slices.Chunk(k, h.Dim))[:n]},
		values: [][][]float64{slices.Collect(slices.Chunk(v, h.Dim))[:n]},
	}

	s, err := cudatest.Device(t).NewStream()
	require.NoError(t, err)
	b := &buffers{stream: s}
	defer b.Close()
	out := makeBuffer[bf16](b, len(q))
	require.NoError(t, launchAttend(s, blocks(h.Queries), out, uploaded(t, b, widen(q16)), uploaded(t, b, k16), uploaded(t, b, v16),
		makeBuffer[float32](b, h.Queries*h.Positions), h, n))
	got := make([]bf16, len(q))
	require.NoError(t, async.Download(t.Context(), s, got, out))
	assert.Less(t, relativeError(widen(got), reference.attend(0, q)), 0.004)
}

func uploaded[T any](t *testing.T, b *buffers, x []T) alloc.Buffer[T] {
	buf := makeBuffer[T](b, len(x))
	require.NoError(t, async.Upload(t.Context(), b.stream, buf, x))
	return buf
}

func widen(x []bf16) (wide []float32) {
	for _, v := range x {
		wide = append(wide, v.Float32())
	}
	return wide
}

func TestGraphAgreesWithPlainWork(t *testing.T) {
	c, r := open(t, modelWith(t, ``)), request{prompt: []int32{7, 8}, count: 3}
	want := generate(t, c, r)
	r.noGraph = true
	assert.Equal(t, want, generate(t, c, r))
}

func TestGenerationStopsAtAnEndToken(t *testing.T) {
	c, r := open(t, modelWith(t, ``)), request{prompt: []int32{7, 8}, count: 3}
	all := generate(t, c, r)
	require.NotEqual(t, all.tokens[0], all.tokens[1])
	r.end = []int32{8, all.tokens[1]} // one in the prompt does not count
	assert.Equal(t, result{all.tokens[:2], all.logits[:3*c.Vocabulary]}, generate(t, c, r))
}

func TestNaNWeightsAreAnError(t *testing.T) {
	folder := modelWith(t, ``)
	data := folder[weightsFile].Data
	copy(data[len(data)-2:], []byte{0xff, 0xff})
	_, err := tryGenerate(t.Context(), cudatest.Device(t), nil, open(t, folder), request{prompt: []int32{1}, count: 2})
	require.ErrorContains(t, err, "a logit is NaN")
}

func TestAModelTooLargeForTheGPUIsAnError(t *testing.T) {
	c := open(t, modelWith(t, `"max_position_embeddings": 16000000`))
	_, err := tryGenerate(t.Context(), cudatest.Simulated(t, cudatest.Memory(32<<20)), nil, c, request{prompt: []int32{1}, count: 200_000})
	require.ErrorIs(t, err, driver.ErrOutOfMemory)
}

func TestOtherFloatTypesGiveTheSameResult(t *testing.T) {
	folder, r := modelWith(t, `"num_hidden_layers": 1`), request{prompt: []int32{5}, count: 2}
	tensors := unpack(t, folder)
	for _, tensor := range tensors { // keep only what both short types can hold
		for i, v := range tensor.values {
			tensor.values[i] = float32(math.Round(float64(v)*64) / 64)
		}
	}
	results := map[string]result{}
	for dtype := range elementSizes {
		folder[weightsFile] = pack(t, tensors, dtype)
		results[dtype] = generate(t, open(t, folder), r)
	}
	for dtype, got := range results {
		assert.Equal(t, results["BF16"], got, dtype)
	}
}
