package plain_test

import (
	"math"
	"strings"
	"testing"

	"github.com/purecuda/purecuda/internal/plain"
)

func TestByteCount(t *testing.T) {
	type pixel struct{ R, G, B uint8 }
	type sample struct {
		Time  float64
		Value float32
		_     float32
	}
	tests := []struct {
		name      string
		byteCount func(n int) (int, error)
		size      int
	}{
		{"byte", plain.ByteCount[byte], 1},
		{"float32", plain.ByteCount[float32], 4},
		{"struct of bytes", plain.ByteCount[pixel], 3},
		{"float64", plain.ByteCount[float64], 8},
		{"struct with a float64", plain.ByteCount[sample], 16},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			longest := math.MaxInt / tt.size
			for _, n := range []int{0, 7, longest} {
				if got, err := tt.byteCount(n); err != nil || got != n*tt.size {
					t.Errorf("ByteCount(%d) = %d, %v; want %d", n, got, err, n*tt.size)
				}
			}
			wantRefusal(t, tt.byteCount, -1, "negative")
			if longest < math.MaxInt {
				wantRefusal(t, tt.byteCount, longest+1, "overflow")
			}
		})
	}
}

func TestByteCountRefusesTypesThatAGPUCannotHold(t *testing.T) {
	type labelled struct {
		Kind  uint8
		Label string
	}
	wantRefusal(t, plain.ByteCount[*byte], 1, "refers to Go memory")
	wantRefusal(t, plain.ByteCount[[2]labelled], 1, "holds a string")
	wantRefusal(t, plain.ByteCount[struct{}], 1, "has no size")
	wantRefusal(t, plain.ByteCount[[0]byte], 1, "has no size")
}

func wantRefusal(t *testing.T, byteCount func(n int) (int, error), n int, reason string) {
	t.Helper()
	if got, err := byteCount(n); err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("ByteCount(%d) = %d, %v; want an error that says %q", n, got, err, reason)
	}
}
