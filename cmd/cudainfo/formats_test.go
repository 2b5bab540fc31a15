package main

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the text in testdata/text")

// The files in testdata/v1 are stored documents. Add to them, and never change one.
func TestStoredDocumentsStillRead(t *testing.T) {
	files, err := filepath.Glob("testdata/v1/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		t.Run(name, func(t *testing.T) {
			stored, err := os.ReadFile(file)
			require.NoError(t, err)
			kind, _, _ := strings.Cut(name, "-")
			doc := map[string]document{"report": new(report), "check": new(checkResult), "bench": new(benchmark), "explain": new(explanation)}[kind]
			require.NoError(t, json.Unmarshal(stored, doc))
			again, err := json.Marshal(doc)
			require.NoError(t, err)
			assertKeeps(t, "", tree(t, stored), tree(t, again), true)

			text, golden := render(doc, false), "testdata/text/"+name+".txt"
			if *update {
				require.NoError(t, os.WriteFile(golden, []byte(text), 0o644))
			}
			want, err := os.ReadFile(golden)
			require.NoError(t, err)
			assert.Equal(t, strings.ReplaceAll(string(want), "\r", ""), text)
		})
	}
}

// The names of features and attributes are keys of maps, which reading alone would not pin.
func TestNewDocumentsHaveAllThatStoredOnesHave(t *testing.T) {
	for file, args := range map[string]string{"report-simulated": "-simulate -memory", "bench-simulated": "bench -simulate", "explain": "explain 803"} {
		stored, err := os.ReadFile("testdata/v1/" + file + ".json")
		require.NoError(t, err)
		want, got := tree(t, stored), tree(t, []byte(run(strings.Fields("-json "+args)...).out))
		assertKeeps(t, file, want, got, false)
		assert.Equal(t, want["format"], got["format"])
		assert.Equal(t, want["version"], got["version"])
	}
}

func tree(t *testing.T, data []byte) (v map[string]any) {
	t.Helper()
	require.NoError(t, json.Unmarshal(data, &v))
	return v
}

// assertKeeps asserts that got has every field of want, with the same type or even value.
func assertKeeps(t *testing.T, path string, want, got any, values bool) {
	t.Helper()
	require.IsType(t, want, got, path)
	switch want := want.(type) {
	case map[string]any:
		for key, value := range want {
			assertKeeps(t, path+"."+key, value, got.(map[string]any)[key], values)
		}
	case []any:
		require.GreaterOrEqual(t, len(got.([]any)), len(want), path)
		for i, value := range want {
			assertKeeps(t, path+"[]", value, got.([]any)[i], values)
		}
	default:
		if values {
			assert.Equal(t, want, got, path)
		}
	}
}
