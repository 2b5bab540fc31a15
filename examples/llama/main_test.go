package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cudatest"
)

func TestRunPrintsTokensAndWritesItsFiles(t *testing.T) {
	folder, dir := shard(t, modelWith(t, ``)), t.TempDir()
	require.NoError(t, os.CopyFS(dir, folder))
	want := generate(t, open(t, folder), request{prompt: []int32{1}, count: 2})

	for _, o := range []options{
		{count: 2},
		{count: 2, folder: dir, prompt: []string{"[1,", "]"}, logits: filepath.Join(dir, "logits"), profile: filepath.Join(dir, "time")},
	} {
		var out, status strings.Builder
		require.NoError(t, run(t.Context(), o, &out, &status))
		assert.Equal(t, fmt.Sprintln(want.tokens[0], want.tokens[1]), out.String())
		assert.Regexp(t, `Loading 10% .* 100% in .*\n2 tokens at \d+\.\d tokens a second on `, status.String())
		assert.Equal(t, cudatest.Device(t).Simulated(), strings.Contains(status.String(), "this run is simulated"))
	}
	logits, err := os.ReadFile(filepath.Join(dir, "logits"))
	require.NoError(t, err)
	assert.Len(t, logits, 4*len(want.logits))
	data, err := os.ReadFile(filepath.Join(dir, "time"))
	require.NoError(t, err)
	profile, err := pprof.ParseData(data)
	require.NoError(t, err)
	assert.Contains(t, profile.String(), "swiGLU")
	assert.Contains(t, profile.String(), "(*model).mlp")
}

func TestBadRequests(t *testing.T) {
	for want, o := range map[string]options{
		"no token 256 in a vocabulary of 256": {count: 1, prompt: []string{"256"}},
		"no token -1":                         {count: 1, prompt: []string{"-1"}},
		`"Hello" is not a token number`:       {count: 1, prompt: []string{"Hello world"}},
		"at least one token":                  {count: 1, prompt: []string{""}},
		"cannot generate 0 tokens":            {},
		"the model's 2048 positions":          {count: 2048},
		"model in missing: open config.json":  {count: 1, folder: "missing"},
	} {
		assert.ErrorContains(t, run(t.Context(), o, io.Discard, io.Discard), want)
	}
}
