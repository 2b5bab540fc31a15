package async

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// withCause adds to an error that is due to the end of ctx the reason for that,
// if the canceller gave one.
func withCause(ctx context.Context, err error) error {
	if err == nil || !errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), context.Cause(ctx))
}

// panicError describes what a deferred function has recovered.
func panicError(p any) error { return fmt.Errorf("panic: %v\n%s", p, debug.Stack()) }
