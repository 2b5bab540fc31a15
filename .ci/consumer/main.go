// A user's first program. The step 65-consumer adds the README's kernel, and a module.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

func main() {
	x := []float32{1, 2, 3}
	dev, err := driver.Open(0)
	if errors.Is(err, driver.ErrUnavailable) {
		err = runScale(driver.Cover(len(x), 256), x, 2)
	} else if err == nil {
		err = errors.Join(double(context.Background(), dev, x), dev.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(x)
}

func double(ctx context.Context, dev *driver.Device, x []float32) error {
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	defer s.Close()
	buf, err := alloc.Make[float32](s, len(x))
	if err != nil {
		return err
	}
	defer buf.Close()
	return errors.Join(
		async.Upload(ctx, s, buf, x),
		launchScale(s, driver.Cover(len(x), 256), buf, 2),
		async.Download(ctx, s, x, buf))
}
