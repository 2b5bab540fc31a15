package main

import (
	"os"
	"path/filepath"
	"testing"

	pprof "github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheProfilesShowTheLeakAndTheKernels(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, run(t.Context(), dir))
	sums := func(file, sampleType string) map[string]int64 {
		data, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		p, err := pprof.ParseData(data)
		require.NoError(t, err)
		column, err := p.SampleIndexByName(sampleType)
		require.NoError(t, err)
		byName := map[string]int64{}
		for _, s := range p.Sample {
			byName[filepath.Base(s.Location[0].Line[0].Function.Name)] += s.Value[column]
		}
		return byName
	}
	assert.Subset(t, sums("gpu-memory.pb.gz", "inuse_objects"), map[string]int64{"profiling.normalize": 51, "profiling.step": 0})
	assert.Subset(t, sums("gpu-time.pb.gz", "operations"), map[string]int64{"sumRows": 50, "divideRows": 50})
}
