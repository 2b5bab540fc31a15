package async

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// withCause adds the cause of ctx, if it has one, to an error that is due to ctx being
// done.
func withCause(ctx context.Context, err error) error {
	if err == nil || !errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), context.Cause(ctx))
}

// panicError turns a recovered panic value into an error with a stack trace.
func panicError(p any) error { return fmt.Errorf("panic: %v\n%s", p, debug.Stack()) }
