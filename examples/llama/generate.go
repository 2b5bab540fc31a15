package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

// A request says what to generate.
type request struct {
	prompt []int32
	count  int     // of new tokens, at most
	end    []int32 // tokens after which to stop

	logits  io.Writer // if not nil, gets each step's logits as little-endian float32s
	noGraph bool      // queue each step's operations one by one
}

func (r request) check(c *config) error {
	switch {
	case len(r.prompt) == 0:
		return errors.New("config.json has no bos_token_id to start from, so give at least one token")
	case r.count < 1:
		return fmt.Errorf("cannot generate %d tokens", r.count)
	case r.count > c.MaxPositions-len(r.prompt):
		return fmt.Errorf("%d tokens and %d new ones are more than the model's %d positions", len(r.prompt), r.count, c.MaxPositions)
	}
	for _, token := range r.prompt {
		if token < 0 || int(token) >= c.Vocabulary {
			return fmt.Errorf("there is no token %d in a vocabulary of %d", token, c.Vocabulary)
		}
	}
	return nil
}

// generate continues the prompt, and calls emit with each new token.
func (m *model) generate(ctx context.Context, r request, emit func(token int32)) error {
	tokens, err := m.tokens.Host()
	if err != nil {
		return err
	}
	m.position, m.given = 0, copy(tokens, r.prompt)

	queueStep := func() error { return m.step(ctx, m.stream) }
	if !r.noGraph {
		graph, err := m.stream.Device().Capture(func(s *driver.Stream) error { return m.step(ctx, s) })
		if err != nil {
			return err
		}
		defer graph.Close()
		queueStep = func() error {
			if err := graph.Update(); err != nil {
				return err
			}
			return m.stream.LaunchGraph(graph)
		}
	}

	// The GPU passes each token to the next step by itself. So that it never waits for the host,
	// a step is queued before the host looks at the token that it reads.
	last := len(r.prompt) + r.count - 1
	for ; m.position <= last; m.position++ {
		known, err := async.Checkpoint(m.stream) // complete once this position has its token
		if err != nil {
			return err
		}
		if m.position < last {
			if err := queueStep(); err != nil {
				return err
			}
		}
		if err := known.Wait(ctx); err != nil {
			return err
		}
		if m.position >= m.given {
			emit(tokens[m.position])
			if m.position == last || slices.Contains(r.end, tokens[m.position]) {
				break
			}
		}
		if r.logits != nil {
			if err := m.writeLogits(ctx, r.logits); err != nil {
				return err
			}
		}
	}
	return m.stream.Wait(ctx)
}

func (m *model) writeLogits(ctx context.Context, w io.Writer) error {
	logits := make([]float32, m.Vocabulary)
	if err := async.Download(ctx, m.stream, logits, m.logits.Slice(0, len(logits))); err != nil {
		return err
	}
	return binary.Write(w, binary.LittleEndian, logits)
}
