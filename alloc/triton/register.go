package triton

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// state is what the server may have been told of a region.
type state uint8

const (
	unregistered  state = iota
	registered          // or asked to, with no answer
	unregistering       // asked to unregister, but the server may still list it
)

// Register has the server open the region. It may be called again at any time,
// such as after the server has restarted, and does nothing if the server still
// has the region.
//
// If it fails with no clear answer, the server may have the region all the same,
// and Close needs an Unregister first.
func (r *Region) Register(ctx context.Context) error {
	return r.withServer(ctx, "register region", func(was state) error {
		switch was {
		case unregistering:
			if err := r.unregister(ctx); err != nil {
				return err
			}
			was = unregistered
		case unregistered:
			// Check the name first. If the server is down, the region then stays
			// unregistered, and another client's region is never mistaken for this one.
			if err := r.checkNameFree(ctx); err != nil {
				return err
			}
		}
		return r.register(ctx, was)
	})
}

func (r *Region) checkNameFree(ctx context.Context) error {
	if err := r.setStateIfOpen(unregistered); err != nil {
		return err
	}
	switch _, err := r.server.Status(ctx, r.name); {
	case err == nil:
		return r.nameTaken()
	case !errors.Is(err, ErrNotFound):
		return err
	}
	return nil
}

func (r *Region) nameTaken() error { return fmt.Errorf("%w: %q. %s", ErrNameTaken, r.name, nameAdvice) }

func (r *Region) register(ctx context.Context, was state) error {
	if err := r.setStateIfOpen(registered); err != nil {
		return err
	}
	err := r.server.Register(ctx, r.Registration())
	taken := errors.Is(err, ErrNameTaken)
	var reply *HTTPError
	switch {
	case was == registered && taken:
		return r.checkSameRegion(ctx)
	case was == unregistered && (taken || errors.As(err, &reply) && reply.refused()):
		r.setState(unregistered)
	}
	return err
}

// checkSameRegion returns an error unless the server's region of that name is r.
func (r *Region) checkSameRegion(ctx context.Context) error {
	listed, err := r.isListed(ctx)
	if err == nil && !listed {
		r.setState(unregistered)
		return r.nameTaken()
	}
	return err
}

// isListed reports whether the server has a region of r's name, size and device.
func (r *Region) isListed(ctx context.Context) (bool, error) {
	status, err := r.server.Status(ctx, r.name)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return status == Status{r.name, uint64(r.deviceID), uint64(r.Size())}, err
}

// Unregister has the server close the region, and waits until it has: until the
// requests that use the region have ended, abandoned ones too. Then the memory
// is safe to reuse, register again or close.
//
// That holds for Triton 24.12 and later. Before 24.09 the server does not know
// which requests use a region, and may crash if one does. 24.09 to 24.11 refuse
// while it is in use, so the request is repeated, but they can refuse for ever.
//
// After an error, the region still counts as registered, and Unregister can be repeated.
func (r *Region) Unregister(ctx context.Context) error {
	return r.withServer(ctx, "unregister region", func(was state) error {
		if was == unregistered {
			return nil
		}
		return r.unregister(ctx)
	})
}

const longestPause = 100 * time.Millisecond

// unregister repeats its request until the region is gone. A server may refuse
// while the region is in use, and one that defers the request can lose it.
func (r *Region) unregister(ctx context.Context) error {
	r.setState(unregistering)
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, longestPause) {
		if err := r.server.Unregister(ctx, r.name); err != nil && !inUse(err) {
			return err
		}
		// Pausing before the check, not after it, leaves the least time for another
		// client to take the name before the next request.
		select {
		case <-ctx.Done():
			return cudaerr.Explain(ctx.Err(), "the server is still using the region")
		case <-time.After(pause):
		}
		switch listed, err := r.isListed(ctx); {
		case err != nil:
			return err
		case !listed:
			r.setState(unregistered)
			return nil
		}
	}
}

// inUse reports whether err is the refusal of Triton 24.09 to 24.11 to unregister
// a region that a request is using. Only its text tells, over gRPC too.
func inUse(err error) bool { return strings.Contains(err.Error(), "currently in use") }

// Forget counts the region as unregistered without asking the server, so that it
// can be closed. It is for when the server is known to have exited. It waits for
// a Register or Unregister that is under way.
func (r *Region) Forget() {
	if r.valid() {
		r.serverLock <- struct{}{}
		r.setState(unregistered)
		<-r.serverLock
	}
}

var errNoServer = cudaerr.Invalid("the region was made with no server")

// withServer runs fn while no other goroutine talks to the server about r.
func (r *Region) withServer(ctx context.Context, op string, fn func(was state) error) error {
	switch err := core.ContextErr(ctx); {
	case !r.valid():
		return cudaerr.Wrap(op, errNoRegion)
	case r.server == nil:
		return cudaerr.Wrap(op, errNoServer)
	case err != nil:
		return cudaerr.Wrap(op, err)
	}
	select {
	case r.serverLock <- struct{}{}:
		defer func() { <-r.serverLock }()
	case <-ctx.Done():
		return cudaerr.Wrap(op, ctx.Err())
	}
	return cudaerr.Wrap(op, fn(r.state)) // only the holder of serverLock writes the state
}

// setStateIfOpen is setState, but fails if the region has been closed.
func (r *Region) setStateIfOpen(s state) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.checkOpen()
	if err == nil {
		r.state = s
	}
	return err
}

func (r *Region) setState(s state) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = s
}
