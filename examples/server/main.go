// Server is an HTTP service that runs a kernel for each request, within a
// deadline and a memory limit. It runs the same function on the CPU when there is
// no GPU, or a request could never fit.
//
//	$ curl -d '[1, -3]' localhost:8080/softsign
//	{"on":"gpu","values":[0.5,-0.75]}
//
// Its tests run the GPU's side on a simulated device where there is no real one.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/profile"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var (
		svc     service
		streams async.StreamConfig
	)
	addr := flag.String("addr", "localhost:8080", "where to listen")
	id := flag.String("gpu", "0", "the GPU's ordinal, UUID or PCI address")
	mib := flag.Int64("mib", 256, "MiB of GPU memory that requests may hold together")
	flag.DurationVar(&svc.timeout, "timeout", time.Second, "how long a request may wait for the GPU")
	flag.IntVar(&streams.Slots, "slots", 8, "requests on the GPU at once")
	flag.TextVar(&streams.Strategy, "streams", async.PerSlot, "how requests share streams")
	profiled := flag.Bool("profile", false, "serve GPU profiles at /debug/gpu/, to anyone who can reach the server")
	flag.Parse()

	dev, err := driver.OpenID(*id)
	switch {
	case errors.Is(err, driver.ErrUnavailable):
		log.Printf("computing on the CPU: %v", err)
	case err != nil:
		return err
	default:
		defer dev.Close()
		if svc.gpu, err = newGPU(dev, streams, *mib<<20); err != nil {
			return err
		}
		if *profiled {
			if svc.profiler, err = profile.New(dev); err != nil {
				return err
			}
		}
	}

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	log.Printf("listening on %v", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return serve(ctx, listener, svc.handler())
}

// serve runs until ctx ends, and then lets the requests in flight finish.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}
