package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

const (
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"

	embeddingName = "model.embed_tokens.weight"
	normName      = "model.norm.weight"
	outputName    = "lm_head.weight"
)

// layerName returns the name of one of a layer's tensors.
func layerName(layer int, part string) string {
	return fmt.Sprintf("model.layers.%d.%s.weight", layer, part)
}

// shapes returns the shape of every tensor of the model.
func (c *config) shapes() map[string][]int {
	shapes := map[string][]int{embeddingName: {c.Vocabulary, c.Hidden}, normName: {c.Hidden}, outputName: {c.Vocabulary, c.Hidden}}
	for i := range c.Layers {
		for part, shape := range map[string][]int{
			"input_layernorm":          {c.Hidden},
			"self_attn.q_proj":         {c.Heads * c.HeadDim, c.Hidden},
			"self_attn.k_proj":         {c.KVHeads * c.HeadDim, c.Hidden},
			"self_attn.v_proj":         {c.KVHeads * c.HeadDim, c.Hidden},
			"self_attn.o_proj":         {c.Hidden, c.Heads * c.HeadDim},
			"post_attention_layernorm": {c.Hidden},
			"mlp.gate_proj":            {c.Intermediate, c.Hidden},
			"mlp.up_proj":              {c.Intermediate, c.Hidden},
			"mlp.down_proj":            {c.Hidden, c.Intermediate},
		} {
			shapes[layerName(i, part)] = shape
		}
	}
	return shapes
}

// A checkpoint is a model's open files, which agree with each other.
type checkpoint struct {
	*config
	tensors map[string]*tensor // a tied embedding is here under both its names
	files   []fs.File
}

// openCheckpoint opens a folder as Transformers saves it. It reads no weights yet.
func openCheckpoint(folder fs.FS) (*checkpoint, error) {
	config, err := readConfig(folder)
	if err != nil {
		return nil, err
	}
	c := &checkpoint{config: config}
	if c.tensors, err = c.openFile(folder, weightsFile); errors.Is(err, fs.ErrNotExist) {
		err = c.openShards(folder)
	}
	if err == nil {
		err = c.checkTensors()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *checkpoint) close() {
	for _, file := range c.files {
		_ = file.Close() // it was only read
	}
}

func (c *checkpoint) openFile(folder fs.FS, name string) (map[string]*tensor, error) {
	file, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	c.files = append(c.files, file)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	reader, ok := file.(io.ReaderAt)
	if !ok || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	tensors, err := readSafetensors(reader, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return tensors, nil
}

// openShards opens the files that the index names.
func (c *checkpoint) openShards(folder fs.FS) error {
	var index struct {
		Files map[string]string `json:"weight_map"` // by the name of a tensor
	}
	if err := readJSON(folder, indexFile, &index); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is neither %s nor %s; weights in .bin, .pth or .gguf files must be converted", weightsFile, indexFile)
	} else if err != nil {
		return err
	}
	c.tensors = map[string]*tensor{}
	for _, file := range slices.Compact(slices.Sorted(maps.Values(index.Files))) {
		if !fs.ValidPath(file) {
			return fmt.Errorf("%s names %.100q, which is not a file within the model's folder", indexFile, file)
		}
		tensors, err := c.openFile(folder, file)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(tensors)) {
			if index.Files[name] != file {
				return fmt.Errorf("%s has tensor %.100q, which %s does not place there", file, name, indexFile)
			}
		}
		maps.Copy(c.tensors, tensors)
	}
	for _, name := range slices.Sorted(maps.Keys(index.Files)) {
		if c.tensors[name] == nil {
			return fmt.Errorf("%s lacks tensor %.100q, which %s places there", index.Files[name], name, indexFile)
		}
	}
	return nil
}

// checkTensors compares the tensors with the configuration.
func (c *checkpoint) checkTensors() error {
	// Tools differ in which of two tied tensors they save.
	switch embedding, output := c.tensors[embeddingName], c.tensors[outputName]; {
	case c.Tied && output == nil:
		c.tensors[outputName] = embedding
	case c.Tied && embedding == nil:
		c.tensors[embeddingName] = output
	}
	shapes := c.shapes()
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		if t := c.tensors[name]; t == nil {
			return fmt.Errorf("config.json calls for tensor %q, which the weights lack", name)
		} else if !slices.Equal(t.Shape, shapes[name]) {
			return fmt.Errorf("tensor %q has the shape %v, but config.json calls for %v", name, t.Shape, shapes[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.tensors)) {
		// Older files hold the rotary frequencies, which follow from the configuration.
		if shapes[name] == nil && !strings.HasSuffix(name, ".rotary_emb.inv_freq") {
			return fmt.Errorf("the weights have tensor %.100q, for which config.json has no place", name)
		}
	}
	return nil
}
