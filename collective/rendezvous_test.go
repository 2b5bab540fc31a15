package collective_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/testutil"
)

// dial connects to rank 0 once it listens.
func dial(t *testing.T, addr string) (conn net.Conn) {
	require.Eventually(t, func() bool {
		var err error
		conn, err = net.Dial("tcp", addr)
		return err == nil
	}, time.Minute, time.Millisecond)
	t.Cleanup(func() { _ = conn.Close() }) // rank 0 may have
	return conn
}

func TestAJobMeetsWhateverElseConnects(t *testing.T) {
	devs, _ := simulatedGPUs(t, 4)
	ctx, addr := limited(t), freeAddr(t).String()
	var ranks sync.WaitGroup
	defer ranks.Wait()
	join := func(rank int) {
		ranks.Go(func() {
			comm, err := collective.Job{Rank: rank, Size: 4, Addr: addr}.Join(ctx, devs[rank])
			if assert.NoError(t, err) {
				assert.Equal(t, [2]int{rank, 4}, [2]int{comm.Rank(), comm.Size()})
			}
		})
	}
	join(3) // before rank 0 listens
	time.Sleep(10 * time.Millisecond)
	join(0)

	dial(t, addr) // and say nothing
	fmt.Fprint(dial(t, addr), strings.Repeat("x", 4096))
	for request, answer := range map[string]string{
		"GET / HTTP/1.0\r\n":                   "^refused: ",
		"purecuda-rendezvous-v2 rank 1 of 4\n": "^refused: it takes requests of version 1",
		"purecuda-rendezvous-v1 rank 0 of 4\n": "^refused: ",
	} {
		conn := dial(t, addr)
		fmt.Fprint(conn, request)
		assert.Regexp(t, answer, string(testutil.Must(io.ReadAll(conn))(t)))
	}
	_, err := collective.Job{Rank: 1, Size: 5, Addr: addr}.Join(ctx, devs[1])
	refused(t, err, driver.ErrInvalid, "refuses rank 1 of 5")

	join(1)
	join(2)
}

func TestAJobNamesTheRankThatDidNotCome(t *testing.T) {
	devs, _ := simulatedGPUs(t, 1)
	addr := freeAddr(t).String()
	_, err := collective.Job{Rank: 1, Size: 3, Addr: addr}.Join(within(t, 50*time.Millisecond), devs[0])
	refused(t, err, context.DeadlineExceeded, "rank 0 did not answer at "+addr)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() { result <- testutil.ErrOf(collective.Job{Size: 4, Addr: addr}.Join(ctx, devs[0])) }()
	conn := dial(t, addr)
	fmt.Fprintln(conn, "purecuda-rendezvous-v1 rank 1 of 4") // what other releases send, and expect
	assert.Regexp(t, "^nccl-id-v1:[0-9a-f]{256}:[0-9a-f]{8}\n$", string(testutil.Must(io.ReadAll(conn))(t)))
	cancel()
	refused(t, <-result, context.Canceled, "2 of 4 ranks, the first being rank 2, did not come")
}

func TestAJobsPortIsTaken(t *testing.T) {
	devs, _ := simulatedGPUs(t, 1)
	other := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer other.Close()
	go func() {
		if conn, err := other.Accept(); err == nil {
			defer conn.Close()
			_, _ = bufio.NewReader(conn).ReadString('\n') // whatever it is
			fmt.Fprintln(conn, "HTTP/1.1 400 Bad Request")
		}
	}()
	job := collective.Job{Size: 2, Addr: other.Addr().String()}
	assert.ErrorContains(t, testutil.ErrOf(job.Join(limited(t), devs[0])), "PURECUDA_RENDEZVOUS can choose another port")
	job.Rank = 1
	refused(t, testutil.ErrOf(job.Join(limited(t), devs[0])), driver.ErrInvalid, "is not rank 0 of this job")
}

func TestClosingTheDeviceEndsAJobsWait(t *testing.T) {
	for rank := range 2 {
		devs, _ := simulatedGPUs(t, 1)
		time.AfterFunc(10*time.Millisecond, func() { assert.NoError(t, devs[0].Close()) })
		_, err := collective.Job{Rank: rank, Size: 2, Addr: freeAddr(t).String()}.Join(limited(t), devs[0])
		refused(t, err, driver.ErrClosed, "the device is closed")
	}
}
