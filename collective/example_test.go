package collective_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// fourGPUs stands for four calls of driver.Open. These GPUs are simulated, so that the examples run anywhere.
func fourGPUs() (devs []*driver.Device) {
	sim, err := cudatest.New(cudatest.Devices(4))
	check(err)
	for ordinal := range 4 {
		dev, err := sim.Open(ordinal)
		check(err)
		devs = append(devs, dev)
	}
	return devs
}

// average replaces x by its average over all the ranks.
func average(ctx context.Context, dev *driver.Device, comm *collective.Comm, x []float32) error {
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
		comm.Run(ctx, s, collective.AllReduce(buf, buf, collective.Average)),
		async.Download(ctx, s, x, buf))
}

// Four GPUs of one process average their gradients, each in a goroutine.
func ExampleJoinAll() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	devs := fourGPUs()
	comms, err := collective.JoinAll(ctx, devs)
	check(err)

	gradients := [][]float32{{1, 0}, {2, 0}, {3, 0}, {4, 8}}
	var ranks sync.WaitGroup
	for rank, dev := range devs {
		ranks.Go(func() {
			defer dev.Close() // and so its Comm
			check(average(ctx, dev, comms[rank], gradients[rank]))
		})
	}
	ranks.Wait()
	fmt.Println(gradients)
	// Output: [[2.5 2] [2.5 2] [2.5 2] [2.5 2]]
}

// Each rank passes a word to the next. Sending and receiving are one group, or every rank would wait
// in its Send.
func ExampleSend() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	devs := fourGPUs()
	comms, err := collective.JoinAll(ctx, devs)
	check(err)

	words := [][]byte{[]byte("zero"), []byte("one "), []byte("two "), []byte("last")}
	var ranks sync.WaitGroup
	for rank, dev := range devs {
		ranks.Go(func() {
			defer dev.Close()
			s, err := dev.NewStream()
			check(err)
			buf, err := alloc.Make[byte](s, 8)
			check(err)
			out, in := buf.Slice(0, 4), buf.Slice(4, 8)
			check(async.Upload(ctx, s, out, words[rank]))
			check(comms[rank].Run(ctx, s, collective.Send(out, (rank+1)%4), collective.Receive(in, (rank+3)%4)))
			check(async.Download(ctx, s, words[rank], in))
		})
	}
	ranks.Wait()
	fmt.Printf("%q\n", words)
	// Output: ["last" "zero" "one " "two "]
}

// This is each process of a job that is started with
//
//	torchrun --no-python --nproc-per-node 8 ./program
//
// or with srun.
func ExampleJobFromEnv() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	job, err := collective.JobFromEnv()
	check(err)
	dev, err := driver.Open(job.LocalRank)
	check(err)
	defer dev.Close()
	comm, err := job.Join(ctx, dev)
	check(err)
	defer comm.Close()

	x := []float32{float32(job.Rank)}
	check(average(ctx, dev, comm, x))
	fmt.Println("the mean rank is", x[0])
}

// One rank makes the ID, and the others get its text by any means: a flag, a file or a database.
func ExampleID() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	devs := fourGPUs()
	made, err := collective.NewID(devs[0])
	check(err)
	text, err := made.MarshalText()
	check(err)

	var ranks sync.WaitGroup
	for rank, dev := range devs {
		ranks.Go(func() {
			defer dev.Close()
			var id collective.ID
			check(id.UnmarshalText(text))
			comm, err := collective.Join(ctx, dev, id, rank, len(devs))
			check(err)
			fmt.Println("rank", comm.Rank(), "of", comm.Size())
		})
	}
	ranks.Wait()
	// Unordered output:
	// rank 0 of 4
	// rank 1 of 4
	// rank 2 of 4
	// rank 3 of 4
}
