package main

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing/fstest"

	"github.com/purecuda/purecuda/alloc"
)

const tinyConfig = `{
	"model_type": "llama", "vocab_size": 256, "hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 2,
	"num_attention_heads": 4, "num_key_value_heads": 2, "bos_token_id": 1
}`

// randomModel returns the files of a model with random weights, the same every time, in memory.
func randomModel(configJSON string) (fstest.MapFS, error) {
	folder := fstest.MapFS{"config.json": {Data: []byte(configJSON)}}
	c, err := readConfig(folder)
	if err != nil {
		return nil, err
	}
	shapes := c.shapes()
	if c.Tied {
		delete(shapes, outputName)
	}
	random := rand.New(rand.NewPCG(1, 2))
	tensors := map[string]*tensor{}
	var data []byte
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		shape, start := shapes[name], len(data)
		n, mean, deviation := shape[0], 1.0, 0.2 // for a norm's weights
		if len(shape) == 2 {
			n, mean, deviation = shape[0]*shape[1], 0, 1/math.Sqrt(float64(shape[1]))
		}
		for range n {
			data = binary.LittleEndian.AppendUint16(data, uint16(alloc.ToBFloat16(float32(mean+deviation*random.NormFloat64()))))
		}
		tensors[name] = &tensor{Type: "BF16", Shape: shape, Offsets: []int64{int64(start), int64(len(data))}}
	}
	header, err := json.Marshal(tensors)
	folder[weightsFile] = &fstest.MapFile{Data: slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data)}
	return folder, err
}
