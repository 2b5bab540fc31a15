package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// config is what matters in a model's config.json.
type config struct {
	ModelType    string   `json:"model_type"`
	Vocabulary   int      `json:"vocab_size"`
	Hidden       int      `json:"hidden_size"`
	Intermediate int      `json:"intermediate_size"`
	Layers       int      `json:"num_hidden_layers"`
	Heads        int      `json:"num_attention_heads"`
	KVHeads      int      `json:"num_key_value_heads"` // each is shared by a group of heads
	HeadDim      int      `json:"head_dim"`
	MaxPositions int      `json:"max_position_embeddings"`
	Epsilon      float32  `json:"rms_norm_eps"`
	Tied         bool     `json:"tie_word_embeddings"`
	Begin        tokenIDs `json:"bos_token_id"`
	End          tokenIDs `json:"eos_token_id"`

	// Transformers 5 writes Rope, and earlier versions the other two. readConfig merges them into Rope.
	Rope        rope    `json:"rope_parameters"`
	RopeScaling *rope   `json:"rope_scaling"`
	RopeTheta   float64 `json:"rope_theta"`

	// These are read only to refuse what the model does not compute.
	Activation    string    `json:"hidden_act"`
	AttentionBias bool      `json:"attention_bias"`
	MLPBias       bool      `json:"mlp_bias"`
	Quantization  *struct{} `json:"quantization_config"`
}

// rope describes the rotary position embedding.
type rope struct {
	Type              string  `json:"rope_type"`
	OldType           string  `json:"type"`
	Theta             float64 `json:"rope_theta"`
	Factor            float64 `json:"factor"`
	LowFactor         float64 `json:"low_freq_factor"`
	HighFactor        float64 `json:"high_freq_factor"`
	OriginalPositions float64 `json:"original_max_position_embeddings"`
}

// tokenIDs is a list of tokens, which JSON may also give as one number.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(ids))
}

// readConfig reads and checks config.json, with the defaults of Transformers.
func readConfig(folder fs.FS) (*config, error) {
	c := &config{ModelType: "llama", Activation: "silu", MaxPositions: 2048, Epsilon: 1e-6, RopeTheta: 10000}
	if err := readJSON(folder, "config.json", c); err != nil {
		return nil, err
	}
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadDim = cmp.Or(c.HeadDim, c.Hidden/max(c.Heads, 1))
	theta := cmp.Or(c.Rope.Theta, c.RopeTheta)
	c.Rope = *cmp.Or(c.RopeScaling, &c.Rope)
	c.Rope.Type, c.Rope.Theta = cmp.Or(c.Rope.Type, c.Rope.OldType, "default"), cmp.Or(c.Rope.Theta, theta)
	if err := cmp.Or(c.check(), c.Rope.check()); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}

	// A model for chat often lists the token that ends a turn only here.
	var generation struct {
		End tokenIDs `json:"eos_token_id"`
	}
	if err := readJSON(folder, "generation_config.json", &generation); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if generation.End != nil {
		c.End = generation.End
	}
	return c, nil
}

func (c *config) check() error {
	switch {
	case c.ModelType != "llama":
		return fmt.Errorf("model_type is %.40q, and only \"llama\" is supported", c.ModelType)
	case c.Activation != "silu":
		return fmt.Errorf("hidden_act is %.40q, and only \"silu\" is supported", c.Activation)
	case c.AttentionBias || c.MLPBias:
		return errors.New("attention_bias and mlp_bias are not supported")
	case c.Quantization != nil:
		return errors.New("the model is quantized, which is not supported")
	}
	for _, size := range []struct {
		name       string
		value, max int
	}{
		{"vocab_size", c.Vocabulary, 1 << 24},
		{"hidden_size", c.Hidden, 1 << 20},
		{"intermediate_size", c.Intermediate, 1 << 20},
		{"num_hidden_layers", c.Layers, 1 << 10},
		{"num_attention_heads", c.Heads, 1 << 10},
		{"num_key_value_heads", c.KVHeads, c.Heads},
		{"head_dim", c.HeadDim, maxHeadDim},
		{"max_position_embeddings", c.MaxPositions, 1 << 24},
	} {
		if size.value < 1 || size.value > size.max {
			return fmt.Errorf("%s is missing or out of range: %d is not from 1 to %d", size.name, size.value, size.max)
		}
	}
	switch {
	case c.Heads%c.KVHeads != 0:
		return fmt.Errorf("num_attention_heads, %d, is not a multiple of num_key_value_heads, %d", c.Heads, c.KVHeads)
	case c.HeadDim%2 != 0:
		return fmt.Errorf("head_dim is %d, and must be even", c.HeadDim)
	case c.Epsilon < 0:
		return fmt.Errorf("rms_norm_eps is %g, and must not be negative", c.Epsilon)
	}
	return nil
}

func (r rope) check() error {
	switch {
	case r.Type != "default" && r.Type != "linear" && r.Type != "llama3":
		return fmt.Errorf("rope_type is %.40q, and only \"default\", \"linear\" and \"llama3\" are supported", r.Type)
	case r.Theta < 1:
		return fmt.Errorf("rope_theta is %g, and must be at least 1", r.Theta)
	case r.Type != "default" && r.Factor < 1:
		return fmt.Errorf("rope_type %q needs a factor of at least 1", r.Type)
	case r.Type == "llama3" && (r.LowFactor <= 0 || r.HighFactor < r.LowFactor || r.OriginalPositions < 1):
		return errors.New("rope_type \"llama3\" needs original_max_position_embeddings, and 0 < low_freq_factor ≤ high_freq_factor")
	}
	return nil
}

// frequencies returns, for each pair of a head's elements, the angle by which one position turns it.
func (r rope) frequencies(headDim int) []float32 {
	frequencies := make([]float32, headDim/2)
	for i := range frequencies {
		f := math.Pow(r.Theta, -float64(2*i)/float64(headDim))
		// Llama 3 slows only the pairs that turn few times in the context that it was first trained on.
		switch turns := f * r.OriginalPositions / (2 * math.Pi); {
		case r.Type == "linear", r.Type == "llama3" && turns <= r.LowFactor:
			f /= r.Factor
		case r.Type == "llama3" && turns < r.HighFactor:
			kept := (turns - r.LowFactor) / (r.HighFactor - r.LowFactor)
			f *= kept + (1-kept)/r.Factor
		}
		frequencies[i] = float32(f)
	}
	return frequencies
}

// maxJSON limits a JSON file, and the header of a safetensors file. The largest Llama needs 100 KB.
const maxJSON = 16 << 20

// readJSON decodes a file, which an editor may have saved with a byte-order mark.
func readJSON(folder fs.FS, name string, value any) error {
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxJSON+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxJSON {
		return fmt.Errorf("%s is larger than %d MiB", name, maxJSON>>20)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
