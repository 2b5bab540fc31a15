package main

import (
	"slices"
	"testing"

	"github.com/purecuda/purecuda/driver/cudatest"
)

func TestDouble(t *testing.T) {
	x := []float32{1, 2, 3}
	if err := double(t.Context(), cudatest.Device(t), x); err != nil || !slices.Equal(x, []float32{2, 4, 6}) {
		t.Errorf("got %v, %v", x, err)
	}
}
