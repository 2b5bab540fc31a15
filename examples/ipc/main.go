// Ipc shares GPU memory between two processes. The producer starts a copy of
// itself as the consumer, and gives it a buffer and an event. Then it fills the
// buffer, and the consumer's stream waits for that on the GPU.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

const n = 1 << 20

func main() {
	log.SetFlags(0)
	var event driver.EventHandle
	socket := flag.String("consume", "", "be the consumer, of the producer at this `socket`")
	flag.TextVar(&event, "event", event, "the `handle` of the producer's event")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if *socket == "" {
		err = runProducer(ctx)
	} else {
		err = runConsumer(ctx, *socket, event)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func runProducer(ctx context.Context) error {
	dev, err := driver.Open(0)
	if err != nil {
		return err
	}
	defer dev.Close()
	filled, err := dev.NewEvent(driver.Interprocess())
	if err != nil {
		return err
	}
	handle, err := filled.Export()
	if err != nil {
		return err
	}
	text, err := handle.MarshalText()
	if err != nil {
		return err
	}
	return withConsumer(ctx, string(text), func(conn *net.UnixConn) error { return produce(ctx, dev, conn, filled) })
}

func produce(ctx context.Context, dev *driver.Device, conn *net.UnixConn, filled *driver.Event) error {
	buf, err := alloc.New[int64](dev, alloc.DeviceMemory, n, alloc.ShareByFile())
	if err != nil {
		return err
	}
	defer buf.Close() // the memory lasts until the consumer has closed it too
	if err := alloc.Send(ctx, conn, buf); err != nil {
		return err
	}

	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	numbers := make([]int64, n)
	for i := range numbers {
		numbers[i] = int64(i + 1)
	}
	if err := async.Upload(ctx, s, buf, numbers); err != nil {
		return err
	}
	if err := s.Record(filled); err != nil {
		return err
	}
	_, err = conn.Write([]byte{1}) // the event has been recorded, though perhaps not reached
	return err
}

func runConsumer(ctx context.Context, socket string, event driver.EventHandle) error {
	dev, err := driver.OpenID(event.GPU().String()) // whatever its ordinal here
	if err != nil {
		return err
	}
	defer dev.Close()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer conn.Close()
	sum, err := consume(ctx, dev, conn, event)
	if err != nil {
		return err
	}
	fmt.Printf("process %d wrote 1 to %d, and process %d added them up to %d\n", os.Getppid(), n, os.Getpid(), sum)
	return nil
}

func consume(ctx context.Context, dev *driver.Device, conn *net.UnixConn, event driver.EventHandle) (sum int64, err error) {
	filled, err := dev.OpenEvent(event)
	if err != nil {
		return 0, err
	}
	buf, err := alloc.Receive[int64](ctx, conn, dev)
	if err != nil {
		return 0, err
	}
	defer buf.Close()

	s, err := dev.NewStream()
	if err != nil {
		return 0, err
	}
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
		return 0, err
	}
	if err := s.WaitEvent(filled); err != nil {
		return 0, err
	}
	numbers := make([]int64, buf.Len())
	if err := async.Download(ctx, s, numbers, buf); err != nil {
		return 0, err
	}
	for _, x := range numbers {
		sum += x
	}
	return sum, nil
}

// withConsumer starts the consumer, runs fn once it has connected, and waits for it to end.
func withConsumer(ctx context.Context, event string, fn func(*net.UnixConn) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "ipc") // which only this user can enter
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it holds only the socket
	socket := filepath.Join(dir, "socket")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}

	consumer := exec.CommandContext(ctx, self, "-consume", socket, "-event", event)
	consumer.Stdout, consumer.Stderr = os.Stdout, os.Stderr
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(consumer.Run(), listener.Close()) }()
	conn, err := listener.AcceptUnix()
	if err == nil {
		err = errors.Join(fn(conn), conn.Close())
	}
	return errors.Join(err, <-ended)
}
