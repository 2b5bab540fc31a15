package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/testutil"
)

// This file runs one test body in every rank of a communicator. With a GPU and NCCL the ranks are
// processes that share GPU 0. Otherwise they are goroutines with a simulated GPU each.

func TestMain(m *testing.M) {
	// NCCL keeps to the loopback interface, and opens no port for its monitoring service.
	for name, value := range map[string]string{"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var onGPU = sync.OnceValue(func() bool {
	if os.Getenv("PURECUDA_REQUIRE_GPU") == "1" {
		return true
	}
	if _, err := driver.Devices(); err != nil {
		return false
	}
	_, err := loader.NCCL.Load()
	return !errors.Is(err, driver.ErrUnavailable)
})

// device returns a GPU if there is one with NCCL, and otherwise a simulated device.
func device(t testing.TB) *driver.Device {
	if onGPU() {
		return cudatest.GPU(t)
	}
	dev, _ := gputest.Simulated(t)
	return dev
}

// simulatedGPUs returns the devices of a new simulator.
func simulatedGPUs(t testing.TB, n int) ([]*driver.Device, *cudatest.Simulator) {
	first, sim := gputest.Simulated(t, cudatest.Devices(n))
	devs := []*driver.Device{first}
	for ordinal := 1; ordinal < n; ordinal++ {
		dev := testutil.Must(sim.Open(ordinal))(t)
		t.Cleanup(func() { assert.NoError(t, dev.Close()) })
		devs = append(devs, dev)
	}
	return devs, sim
}

// limited returns a context that turns a hang into a failure.
func limited(t testing.TB) context.Context { return within(t, time.Minute) }

func within(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// freeAddr returns a loopback address at which nothing listens.
func freeAddr(t testing.TB) *net.TCPAddr {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr)
}

// A rank is what a test body is given.
type rank struct {
	*collective.Comm
	dev *driver.Device
	s   *driver.Stream
	dir string // which all ranks share
}

func (r *rank) run(t testing.TB, ops ...collective.Op) {
	t.Helper()
	require.NoError(t, r.Run(limited(t), r.s, ops...))
}

func (r *rank) next() int     { return (r.Rank() + 1) % r.Size() }
func (r *rank) previous() int { return (r.Rank() + r.Size() - 1) % r.Size() }

// signal and await order the ranks without the communicator.
func (r *rank) signal(t testing.TB, name string) {
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, name), nil, 0o600))
}

func (r *rank) await(t testing.TB, name string) {
	t.Helper()
	require.Eventually(t, func() bool { return testutil.ErrOf(os.Stat(filepath.Join(r.dir, name))) == nil }, time.Minute, 2*time.Millisecond, name)
}

// barrier returns when every rank has called it with that name.
func (r *rank) barrier(t testing.TB, name string) {
	t.Helper()
	r.signal(t, name+strconv.Itoa(r.Rank()))
	for i := range r.Size() {
		r.await(t, name+strconv.Itoa(i))
	}
}

const dying = "this rank now dies"

// die kills the rank's process. A simulated rank loses its GPU instead, and the caller returns.
func (r *rank) die(t testing.TB) {
	if sim := cudatest.SimulatorOf(r.dev); sim != nil {
		require.NoError(t, sim.Fault(r.Rank(), cu.ErrorIllegalAddress))
		return
	}
	fmt.Println(dying)
	require.NoError(t, testutil.Must(os.FindProcess(os.Getpid()))(t).Kill())
	time.Sleep(time.Minute)
}

// inRanks runs body in each rank of a new communicator.
func inRanks(t *testing.T, size int, body func(*testing.T, *rank), options ...collective.JoinOption) {
	const dirVariable = "PURECUDA_TEST_RANKS_DIR"
	switch {
	case testutil.IsChild(t):
		dev := device(t)
		comm := testutil.Must(testutil.Must(collective.JobFromEnv())(t).Join(limited(t), dev, options...))(t)
		runRank(t, &rank{Comm: comm, dev: dev, dir: os.Getenv(dirVariable)}, body)
	case onGPU() || size == 1: // a simulated rank can be a process if it is alone
		inProcesses(t, size, dirVariable+"="+t.TempDir())
	default:
		devs, _ := simulatedGPUs(t, size)
		inGoroutines(t, devs, body, options...)
	}
}

func runRank(t *testing.T, r *rank, body func(*testing.T, *rank)) {
	defer func() { assert.NoError(t, r.Close()) }()
	r.s = gputest.Stream(t, r.dev)
	body(t, r)
}

func inGoroutines(t *testing.T, devs []*driver.Device, body func(*testing.T, *rank), options ...collective.JoinOption) {
	var ranks sync.WaitGroup
	dir := t.TempDir()
	for i, comm := range testutil.Must(collective.JoinAll(limited(t), devs, options...))(t) {
		ranks.Go(func() {
			t.Run(fmt.Sprint("rank ", i), func(t *testing.T) { runRank(t, &rank{Comm: comm, dev: devs[i], dir: dir}, body) })
		})
	}
	ranks.Wait()
}

// ownHost is the variable that lets a rank share its GPU: NCCL allows that to ranks of different hosts.
func ownHost(rank int) string { return fmt.Sprint("NCCL_HOSTID=host", rank) }

// inProcesses starts t again for each rank, with the variables that torchrun would set.
func inProcesses(t *testing.T, size int, env string) {
	var ranks sync.WaitGroup
	defer ranks.Wait()
	port := freeAddr(t).Port
	for i := range size {
		cmd := testutil.Command(t, t.Name(), env, ownHost(i),
			fmt.Sprint("RANK=", i), fmt.Sprint("WORLD_SIZE=", size), "MASTER_ADDR=127.0.0.1", fmt.Sprint("MASTER_PORT=", port-1))
		if deadline, ok := t.Deadline(); ok { // so that a rank that hangs shows its stacks
			cmd.Args = append(cmd.Args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
		}
		ranks.Go(func() {
			out, err := cmd.CombinedOutput()
			t.Logf("rank %d said:\n%s", i, out)
			if !bytes.Contains(out, []byte(dying)) {
				assert.NoError(t, err, "rank %d", i)
				assert.True(t, bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")), "rank %d has passed", i)
			}
		})
	}
}
