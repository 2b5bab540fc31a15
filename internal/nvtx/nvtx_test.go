package nvtx

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestRangesReachATool(t *testing.T) {
	path := cfixture.Build(t, "testdata/tool.c")
	t.Setenv("NVTX_INJECTION64_PATH", path)
	tool := attach()
	require.NotNil(t, tool)
	outer, inner := tool.Start("outer"), tool.Start("in\x00ner")
	tool.End(inner)
	tool.End(outer)

	var events func() string
	require.NoError(t, ffi.Bind(&events, ffi.Lookup(testutil.Must(ffi.Open(path))(t), "tool_events")))
	assert.Equal(t, "start outer;start in\uFFFDner;end 10000000002;end 10000000001;", events())
}

func TestWithoutATool(t *testing.T) {
	for _, path := range []string{"", "/no/such/tool.so", "nvtx_test.go"} {
		t.Setenv("NVTX_INJECTION64_PATH", path)
		assert.Nil(t, attach(), path)
	}
}
