package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/purecuda/purecuda/alloc"
)

type array struct {
	shape  []int
	values []float32
}

// unpack returns the bf16 tensors of a model, with both names of a tied one.
func unpack(t testing.TB, folder fstest.MapFS) map[string]array {
	arrays := map[string]array{}
	for name, tensor := range open(t, folder).tensors {
		values := make([]bf16, tensor.data.Size()/2)
		require.NoError(t, binary.Read(io.NewSectionReader(tensor.data, 0, tensor.data.Size()), binary.LittleEndian, values))
		arrays[name] = array{tensor.Shape, widen(values)}
	}
	return arrays
}

// pack returns a safetensors file with metadata and a padded header, as the Python library writes.
func pack(t testing.TB, arrays map[string]array, dtype string) *fstest.MapFile {
	header := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	var data bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		start := data.Len()
		var short []uint16
		for _, v := range arrays[name].values {
			if dtype == "F16" {
				short = append(short, uint16(alloc.ToFloat16(v)))
			} else {
				short = append(short, uint16(alloc.ToBFloat16(v)))
			}
		}
		if dtype == "F32" {
			require.NoError(t, binary.Write(&data, binary.LittleEndian, arrays[name].values))
		} else {
			require.NoError(t, binary.Write(&data, binary.LittleEndian, short))
		}
		header[name] = map[string]any{"dtype": dtype, "shape": arrays[name].shape, "data_offsets": []int{start, data.Len()}}
	}
	text, err := json.Marshal(header)
	require.NoError(t, err)
	return &fstest.MapFile{Data: append(safetensors(string(text)+"   ", 0), data.Bytes()...)}
}

// safetensors returns a file with this header and n bytes of data.
func safetensors(header string, n int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, n))
}

func textFile(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

// shard moves a model's first layer to a.safetensors, and the rest to b.safetensors.
func shard(t testing.TB, folder fstest.MapFS) fstest.MapFS {
	files, index := map[string]map[string]array{"a.safetensors": {}, "b.safetensors": {}}, map[string]string{}
	for name, array := range unpack(t, folder) {
		if index[name] = "b.safetensors"; strings.Contains(name, ".0.") {
			index[name] = "a.safetensors"
		}
		files[index[name]][name] = array
	}
	text, err := json.Marshal(map[string]any{"metadata": map[string]int{"total_size": 1}, "weight_map": index})
	require.NoError(t, err)
	sharded := fstest.MapFS{"config.json": folder["config.json"], indexFile: {Data: text}}
	for name, arrays := range files {
		sharded[name] = pack(t, arrays, "BF16")
	}
	return sharded
}

func TestWaysToSaveTheSameWeights(t *testing.T) {
	tied := modelWith(t, `"tie_word_embeddings": true`)
	want := unpack(t, tied)
	assert.Equal(t, want[embeddingName], want[outputName])
	assert.Equal(t, want, unpack(t, shard(t, tied)))

	const frequencies = "model.layers.0.self_attn.rotary_emb.inv_freq"
	for _, left := range []string{embeddingName, outputName, "nothing"} {
		saved := maps.Clone(want)
		delete(saved, left)
		saved[frequencies] = array{[]int{8}, make([]float32, 8)}
		got := unpack(t, fstest.MapFS{"config.json": tied["config.json"], weightsFile: pack(t, saved, "BF16")})
		delete(got, frequencies)
		assert.Equal(t, want, got, "without %s", left)
	}
}

func TestWaysToSaveTheSameConfiguration(t *testing.T) {
	const scaling = `"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192`
	old := configWith(t, `"eos_token_id": 9, "rope_theta": 500000.0, "rope_scaling": {`+scaling+`}`)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(old)
	require.NoError(t, err)
	for _, text := range []string{
		old, "\ufeff" + strings.ReplaceAll(old, ",", ",\r\n"), utf16,
		configWith(t, `"eos_token_id": [9], "head_dim": null, "rope_scaling": null, "rope_parameters": {"rope_theta": 5e5, `+scaling+`}`),
	} {
		c, err := readConfig(fstest.MapFS{"config.json": textFile(text)})
		require.NoError(t, err)
		assert.Equal(t, rope{Type: "llama3", Theta: 5e5, Factor: 32, LowFactor: 1, HighFactor: 4, OriginalPositions: 8192}, c.Rope)
		assert.Equal(t, tokenIDs{9}, c.End)
		assert.Equal(t, 16, c.HeadDim)
	}

	c, err := readConfig(fstest.MapFS{"config.json": textFile(old), "generation_config.json": textFile(`{"eos_token_id": [9, 11]}`)})
	require.NoError(t, err)
	assert.Equal(t, tokenIDs{9, 11}, c.End)
}

func TestBadConfigurations(t *testing.T) {
	folder := modelWith(t, ``)
	for fields, want := range map[string]string{
		`"model_type": "gemma"`:                        `model_type is "gemma"`,
		`"hidden_act": "gelu"`:                         `hidden_act is "gelu"`,
		`"attention_bias": true`:                       "attention_bias",
		`"quantization_config": {"bits": 4}`:           "quantized",
		`"hidden_size": null`:                          "hidden_size is missing",
		`"hidden_size": "64"`:                          "hidden_size",
		`"num_attention_heads": 0`:                     "num_attention_heads is missing",
		`"num_hidden_layers": 1000000000`:              "not from 1 to 1024",
		`"num_key_value_heads": 3`:                     "not a multiple of num_key_value_heads",
		`"head_dim": 15`:                               "must be even",
		`"head_dim": 512`:                              "not from 1 to 256",
		`"rms_norm_eps": -1`:                           "must not be negative",
		`"eos_token_id": "</s>"`:                       "eos_token_id",
		`"rope_theta": 0`:                              "rope_theta is 0",
		`"rope_scaling": {"type": "yarn"}`:             `rope_type is "yarn"`,
		`"rope_scaling": {"type": "linear"}`:           "needs a factor",
		`"rope_scaling": {"type":"llama3","factor":8}`: "needs original_max_position_embeddings",
		`"num_hidden_layers": 3`:                       `calls for tensor "model.layers.2.input_layernorm.weight"`,
		`"num_hidden_layers": 1`:                       `tensor "model.layers.1.input_layernorm.weight", for which config.json has no place`,
		`"num_key_value_heads": 4`:                     `k_proj.weight" has the shape [32 64], but config.json calls for [64 64]`,
	} {
		folder["config.json"] = textFile(configWith(t, fields))
		_, err := openCheckpoint(folder)
		assert.ErrorContains(t, err, want, fields)
	}
}

func TestBadFolders(t *testing.T) {
	good := shard(t, modelWith(t, ``))
	a, index := good["a.safetensors"].Data, string(good[indexFile].Data)
	for _, test := range []struct {
		name string
		file *fstest.MapFile // nil removes it
		want string
	}{
		{"config.json", nil, "open config.json"},
		{"config.json", textFile(tinyConfig[:50]), "config.json: unexpected end"},
		{"config.json", textFile(strings.Repeat(" ", maxJSON+1)), "larger than 16 MiB"},
		{"generation_config.json", textFile(""), "generation_config.json: unexpected end"},
		{indexFile, nil, "there is neither"},
		{indexFile, textFile(`{}`), "which the weights lack"},
		{indexFile, textFile(strings.Replace(index, "a.safetensors", "../a.safetensors", 1)), "not a file within"},
		{indexFile, textFile(strings.Replace(index, "a.safetensors", "b.safetensors", 1)), "does not place there"},
		{indexFile, textFile(strings.Replace(index, `map":{`, `map":{"x":"a.safetensors",`, 1)), `a.safetensors lacks tensor "x"`},
		{"b.safetensors", nil, "open b.safetensors"},
		{"a.safetensors", &fstest.MapFile{Data: a[:len(a)-1]}, "a.safetensors: the file is truncated"},
		{weightsFile + "/file", textFile(""), "not a regular file"},
	} {
		folder := maps.Clone(good)
		if folder[test.name] = test.file; test.file == nil {
			delete(folder, test.name)
		}
		_, err := openCheckpoint(folder)
		assert.ErrorContains(t, err, test.want)
	}
}

const twoTensors = `{"a": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [4, 16]}, "b": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}}`

func changed(old, replacement string) []byte {
	return safetensors(strings.Replace(twoTensors, old, replacement, 1), 16)
}

var badFiles = map[string][]byte{
	"Git LFS pointer":              []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"),
	"not a safetensors file":       []byte("<!DOCTYPE html><title>Sign in</title>"),
	"header is damaged":            safetensors(`{"a"`, 0),
	"1 bytes after its last":       safetensors(twoTensors, 17),
	`dtype is "I8"`:                changed("BF16", "I8"),
	"[2 4] of BF16 needs 16":       changed("[2, 3]", "[2, 4]"),
	"negative or too large":        changed("[2, 3]", "[1073741824, 1073741824, 16]"),
	"[-2 -3], is negative":         changed("[2, 3]", "[-2, -3]"),
	"more than 8 dimensions":       changed("[2, 3]", "[1, 1, 1, 1, 1, 1, 1, 2, 3]"),
	"not a start and an end":       changed("[4, 16]", "[4]"),
	"starts at byte 2 of the data": changed("[4, 16]", "[2, 14]"),
	"starts at byte 6 of the data": changed("[4, 16]", "[6, 18]"),
}

func TestBadSafetensors(t *testing.T) {
	for want, file := range badFiles {
		_, err := readSafetensors(bytes.NewReader(file), int64(len(file)))
		require.ErrorContains(t, err, want)
	}
	good := safetensors(twoTensors, 16)
	for size := range good {
		_, err := readSafetensors(bytes.NewReader(good[:size]), int64(size))
		require.ErrorContains(t, err, "truncated", "%d bytes", size)
	}
}

// Whatever is accepted has tensors that can be read in full, and that account for every byte of the file.
func FuzzReadSafetensors(f *testing.F) {
	f.Add(twoTensors, uint8(16), int8(0))
	f.Add(`{"__metadata__": {}, "": {"dtype": "F16", "shape": [0, 7], "data_offsets": [0, 0]}}`, uint8(0), int8(1))
	f.Fuzz(func(t *testing.T, header string, n uint8, wrongLength int8) {
		file := safetensors(header, int(n))
		length := len(header) + int(wrongLength)
		binary.LittleEndian.PutUint64(file, uint64(length))
		tensors, err := readSafetensors(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		total := 8 + length
		for _, tensor := range tensors {
			size := int(elementSizes[tensor.Type])
			for _, side := range tensor.Shape {
				size *= side
			}
			data, err := io.ReadAll(tensor.data)
			require.NoError(t, err)
			require.Len(t, data, size)
			total += size
		}
		require.Len(t, file, total)
	})
}
