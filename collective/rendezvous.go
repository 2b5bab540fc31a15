package collective

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// The ranks of a Job get the ID from rank 0 over TCP. A rank sends one line, requestFormat. The
// answer is one line too: the ID's text, or refusal and a reason.
const (
	requestFormat = "purecuda-rendezvous-v1 rank %d of %d\n"
	refusal       = "refused: "
	maxLine       = 1024

	exchangeTime  = 10 * time.Second // for one request and its answer
	retryInterval = 100 * time.Millisecond
)

// Join gets a new communicator's ID from rank 0, and then does as the function [Join] does. Every
// rank calls it, in any order. Rank 0 listens until all the others have asked, and gives the ID to
// whoever does: on every interface, unless Addr's host is a loopback address or localhost.
//
// A job of one rank needs no NCCL: its operations are plain copies.
func (j Job) Join(ctx context.Context, dev *driver.Device, options ...JoinOption) (*Comm, error) {
	if j.Size == 1 {
		return join(ctx, dev, j.Rank, j.Size, options, joinAlone(dev))
	}
	id, err := j.meet(ctx, dev)
	if err != nil {
		return nil, cudaerr.Wrap(joinOp, err)
	}
	return Join(ctx, dev, id, j.Rank, j.Size, options...)
}

func (j Job) meet(ctx context.Context, dev *driver.Device) (ID, error) {
	if err := cmp.Or(checkRank(j.Rank, j.Size), core.ContextErr(ctx), bridge.CoreDevice(dev).Check(joinOp)); err != nil {
		return ID{}, err
	}
	host, port, err := net.SplitHostPort(j.Addr)
	if err != nil || host == "" || port == "" {
		return ID{}, cudaerr.Invalid("the job's Addr is %q, and not host:port", j.Addr)
	}
	ctx, stop := whileOpen(ctx, bridge.CoreDevice(dev))
	defer stop()
	if j.Rank != 0 {
		return j.fetchID(ctx)
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(listenHost(host), port))
	if err != nil {
		return ID{}, fmt.Errorf("rank 0 cannot hand out the ID; PURECUDA_RENDEZVOUS can choose another port: %w", err)
	}
	defer listener.Close()
	id, err := NewID(dev)
	if err != nil {
		return ID{}, err
	}
	return id, j.serveID(ctx, listener, id)
}

// whileOpen returns a context that also ends, with the reason as its cause, when dev is closed or faults.
func whileOpen(parent context.Context, dev *core.Device) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	go func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-parent.Done():
				cancel(parent.Err()) // and not its cause, as in every other call
			case <-time.After(watchInterval):
				if err := dev.Check(joinOp); err != nil {
					cancel(err)
				}
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// listenHost returns where rank 0 listens if the others know it as host: there if that is loopback,
// and otherwise on every interface. The host's own name may resolve to loopback here, or to an
// address that is translated on the way.
func listenHost(host string) string {
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return host
	}
	return ""
}

// serveID answers requests until every rank has had the ID.
func (j Job) serveID(ctx context.Context, listener net.Listener, id ID) error {
	text, err := id.MarshalText()
	if err != nil {
		return err
	}
	serving, stop := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop(nil)
	context.AfterFunc(serving, func() { _ = listener.Close() }) // to end Accept

	served := make(chan int)
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				stop(err)
				return
			}
			wg.Go(func() {
				defer limit(serving, conn)()
				if rank := j.answer(conn, text); rank != 0 {
					select {
					case served <- rank:
					case <-serving.Done():
					}
				}
			})
		}
	})

	have := map[int]bool{0: true}
	for len(have) < j.Size {
		select {
		case rank := <-served:
			have[rank] = true
		case <-serving.Done():
			first := 1
			for have[first] {
				first++
			}
			return fmt.Errorf("%d of %d ranks, the first being rank %d, did not come to %s: %w",
				j.Size-len(have), j.Size, first, j.Addr, context.Cause(serving))
		}
	}
	return nil
}

// answer serves one connection, and returns the rank that got the ID, or 0.
func (j Job) answer(conn net.Conn, id []byte) (rank int) {
	line, err := readLine(conn)
	if err != nil {
		return 0
	}
	var size int
	if _, err := fmt.Sscanf(line, requestFormat, &rank, &size); err != nil || size != j.Size || rank < 1 || rank >= size {
		fmt.Fprintf(conn, "%sit takes requests of version 1 from ranks 1 to %d of %d\n", refusal, j.Size-1, j.Size)
		return 0
	}
	if _, err := fmt.Fprintf(conn, "%s\n", id); err != nil {
		return 0
	}
	return rank
}

// fetchID asks rank 0 until it answers, since it may start later than this rank.
func (j Job) fetchID(ctx context.Context) (id ID, err error) {
	var lastErr error
	for {
		line, err := j.ask(ctx)
		if reason, refused := strings.CutPrefix(line, refusal); refused {
			return id, cudaerr.Invalid("rank 0 at %s refuses rank %d of %d: %q", j.Addr, j.Rank, j.Size, strings.TrimSpace(reason))
		}
		if err == nil {
			if err := id.UnmarshalText([]byte(line)); err != nil {
				return id, fmt.Errorf("what listens at %s is not rank 0 of this job: %w", j.Addr, err)
			}
			return id, nil
		}
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return id, fmt.Errorf("rank 0 did not answer at %s (%s): %w", j.Addr, lastErr.Error(), context.Cause(ctx))
		}
	}
}

func (j Job) ask(ctx context.Context) (string, error) {
	conn, err := (&net.Dialer{Timeout: exchangeTime}).DialContext(ctx, "tcp", j.Addr)
	if err != nil {
		return "", err
	}
	defer limit(ctx, conn)()
	if _, err := fmt.Fprintf(conn, requestFormat, j.Rank, j.Size); err != nil {
		return "", err
	}
	return readLine(conn)
}

// limit closes conn when ctx ends, when an exchange has taken too long, or when done is called.
func limit(ctx context.Context, conn net.Conn) (done func()) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTime)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return cancel
}

func readLine(conn net.Conn) (string, error) {
	return bufio.NewReader(io.LimitReader(conn, maxLine)).ReadString('\n')
}
