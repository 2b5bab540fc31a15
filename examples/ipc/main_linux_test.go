package main

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// TestMain lets the producer start this binary as its consumer.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-consume" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestTwoProcesses(t *testing.T) {
	cudatest.GPU(t)
	require.NoError(t, runProducer(t.Context()))
}

func TestBothHalves(t *testing.T) {
	producer, consumer := cudatest.Device(t), cudatest.Device(t)
	filled, err := producer.NewEvent(driver.Interprocess())
	require.NoError(t, err)
	handle, err := filled.Export()
	require.NoError(t, err)

	address := &net.UnixAddr{Name: filepath.Join(t.TempDir(), "s")}
	listener, err := net.ListenUnix("unix", address)
	require.NoError(t, err)
	defer listener.Close()
	in, err := net.DialUnix("unix", nil, address)
	require.NoError(t, err)
	defer in.Close()
	out, err := listener.AcceptUnix()
	require.NoError(t, err)
	defer out.Close()

	require.NoError(t, produce(t.Context(), producer, out, filled))
	sum, err := consume(t.Context(), consumer, in, handle)
	require.NoError(t, err)
	assert.Equal(t, int64(n*(n+1)/2), sum)
}
