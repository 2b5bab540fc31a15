package kernel_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/kernel"
)

// run calls a kernel on the CPU. For a function that is marked //cuda:kernel,
// cudagen writes one like it, and one that launches the kernel on a GPU.
func run(config driver.LaunchConfig, body func(kernel.Thread)) error {
	return kernel.Run("example", config, func(b *kernel.Batch) {
		for t := range b.Threads() {
			body(t)
		}
	})
}

func Example() {
	x := []float32{1, 2, 3}
	err := run(driver.Cover(len(x), 256), func(t kernel.Thread) {
		if i := t.Index(); i < len(x) {
			x[i] *= 2
		}
	})
	fmt.Println(x, err)
	// Output: [2 4 6] <nil>
}

func ExampleShared() {
	x := []int32{1, 2, 3, 4, 5, 6, 7, 8}
	err := run(driver.Cover(len(x), 4), func(t kernel.Thread) {
		// Each block of four threads reverses its part.
		part, i := kernel.Shared[[4]int32](t), t.ThreadIdx().X
		part[i] = x[t.Index()]
		t.Sync()
		x[t.Index()] = part[3-i]
	})
	fmt.Println(x, err)
	// Output: [4 3 2 1 8 7 6 5] <nil>
}

func ExampleBlockSum() {
	x := []float32{1, 2, 3, 4}
	var total float32
	err := run(driver.Cover(len(x), 2), func(t kernel.Thread) {
		if sum := kernel.BlockSum(t, x[t.Index()]); t.ThreadIdx().X == 0 {
			kernel.AtomicAdd(&total, sum)
		}
	})
	fmt.Println(total, err)
	// Output: 10 <nil>
}

func ExamplePanicError() {
	x := make([]int, 3)
	err := run(driver.Cover(len(x), 4), func(t kernel.Thread) { x[t.Index()] = 7 })

	var p *kernel.PanicError
	if errors.As(err, &p) {
		fmt.Println("thread", p.Thread, "had an", p.Message)
	}
	fmt.Println(x)
	// Output:
	// thread (3, 0, 0) had an index out of range [3] with length 3
	// [7 7 7]
}

func ExampleTensorMap() {
	// One thread copies the second row of a 2×4 tensor over the first.
	x := []int32{1, 2, 3, 4, 5, 6, 7, 8}
	rows, err := kernel.NewTensorMap(x, []int{2, 4}, []int{1, 4})
	if err == nil {
		err = run(driver.Cover(1, 1), func(t kernel.Thread) {
			box, loaded := kernel.Shared[[4]int32](t), kernel.Shared[kernel.Barrier](t)
			loaded.Init(t, 1)
			rows.Load(t, box[:], loaded, 1, 0)
			loaded.Arrive(t)
			loaded.Wait(t, 0)

			rows.Store(t, box[:], 0, 0)
			t.CommitBulk()
			t.WaitBulk(0)
		})
	}
	fmt.Println(x, err)
	// Output: [5 6 7 8 5 6 7 8] <nil>
}

func ExampleMatrixMulAdd() {
	const n = kernel.MatrixTileSize
	halves, product := slices.Repeat([]kernel.BFloat16{kernel.ToBFloat16(0.5)}, n*n), make([]float32, n*n)
	err := run(driver.Cover(32, 32), func(t kernel.Thread) { // one warp
		var sum kernel.MatrixAccumulator
		kernel.MatrixMulAdd(t, &sum, halves, n, halves, n)
		sum.Store(t, product, n)
	})
	fmt.Println(product[:4], err)
	// Output: [4 4 4 4] <nil>
}
