package async

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// withCause adds the cause of ctx, if it has one, to an error that is due to ctx being
// done.
func withCause(ctx context.Context, err error) error {
	if err == nil || !errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), context.Cause(ctx))
}

// closeAfter closes what an operation had made before it failed with err. The
// result is an error of op, which includes a failure to close.
func closeAfter(op string, err error, made io.Closer) error {
	if closeErr := made.Close(); closeErr != nil {
		err = errors.Join(err, closeErr)
	}
	return cudaerr.Wrap(op, err)
}
