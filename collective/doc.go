// Package collective moves and reduces data among GPUs, in one process or on many
// hosts, with NVIDIA's NCCL.
//
// Each GPU is a rank of a communicator, and has a [Comm]. Every rank runs the same
// operations in the same order:
//
//	err := comm.Run(ctx, s, collective.AllReduce(gradients, gradients, collective.Average))
//	...
//	err = s.Wait(ctx)
//
// There are three ways to get a Comm:
//
//   - [JoinAll], for the GPUs of one process. Give each Comm a goroutine of its own.
//   - [JobFromEnv] and [Job.Join], for processes that torchrun or Slurm has started.
//   - [NewID] in one rank and [Join] in all, if you pass the [ID] on yourself.
//
// # Failure
//
// If NCCL notices that a rank has gone, the Comm fails: its queued operations end with
// undefined results, and the next wait or download on their streams returns the error.
// Between GPUs of one host NCCL may not notice, so give every wait a deadline, and close the
// Comm if it passes. Closing the Comm or its device always returns.
//
// # Trust
//
// NCCL neither authenticates nor encrypts. Whoever can reach a rank's ports can read and change
// its data, and whoever has the ID can take the place of a rank. Use a private network.
//
// # Without a GPU
//
// Simulated devices from package cudatest need no library, and can be the ranks of a communicator
// within one process. Calls that do not match, which would hang real GPUs, fail every rank
// with an error that names them.
package collective
