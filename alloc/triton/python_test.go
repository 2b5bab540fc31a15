package triton_test

import (
	"bufio"
	"encoding/hex"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/alloc/triton"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestInferenceInACuPyProcess(t *testing.T) {
	dev := cudatest.GPU(t)
	cmd := gputest.Python(t, "cupy", "../../scripts/peers/triton_server.py")
	stdout := testutil.Must(cmd.StdoutPipe())(t)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed by then
	url := strings.TrimSpace(testutil.Must(bufio.NewReader(stdout).ReadString('\n'))(t))
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	checkInference(t, dev, testutil.Must(triton.NewHTTPServer(client, url))(t), url)
}

func TestRequestsMatchTritonclient(t *testing.T) {
	dev, server := setUp(t)
	ctx, r := t.Context(), newRegion(t, dev, server, "aB9~k_l.m-n", 1000, triton.DeviceID(2))
	cmd := gputest.Python(t, "tritonclient", "../../scripts/peers/triton_client.py",
		strings.TrimPrefix(server.url, "http://"), r.Name(), hex.EncodeToString(r.Registration().RawHandle), "2", "1000")
	require.NoError(t, cmd.Run())
	theirs := server.takeRequests()
	require.Len(t, theirs, 6)

	// For an output in a region, tritonclient spells out this default.
	output := theirs[4].Body["outputs"].([]any)[0].(map[string]any)["parameters"].(map[string]any)
	assert.Equal(t, false, output["binary_data"])
	delete(output, "binary_data")

	require.NoError(t, server.Check(ctx))
	require.NoError(t, server.Register(ctx, r.Registration()))
	testutil.Must(server.Status(ctx, r.Name()))(t)
	testutil.Must(server.Regions(ctx))(t)
	x := testutil.Must(testutil.Must(triton.NewTensor[float32](r, "x", 2, 5))(t).Input(ctx))(t)
	mask := testutil.Must(testutil.Must(triton.NewTensor[alloc.BFloat16](r, "mask", 3))(t).Input(ctx))(t)
	y := testutil.Must(testutil.Must(triton.NewTensor[float32](r, "y", 2, 5))(t).Output(ctx))(t)
	post(t, server.url, inference{[]triton.Input{x, mask}, []triton.Output{y}})
	require.NoError(t, server.Unregister(ctx, r.Name()))
	assert.Equal(t, theirs, server.takeRequests())
}
