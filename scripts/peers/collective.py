"""A rank that uses NCCL through CuPy 14, for the tests and benchmarks of package collective.

    collective.py RANK SIZE ID LIBRARY

ID is the text form of a collective.ID. LIBRARY is the path of the NCCL that the other ranks use,
since NCCL refuses ranks of different releases. It obeys commands, one a line, as serve does in
collective/peer_test.go, and answers each with a line that starts with "answer":

    check            run every operation once, and check its result
    time N CALLS     time all-reduces of N floats; answer the nanoseconds of each, in all and on the host
"""

import ctypes
import sys
import time
import zlib

ctypes.CDLL(sys.argv[4], ctypes.RTLD_GLOBAL)  # before CuPy can load another

import cupy  # noqa: E402
import numpy as np  # noqa: E402
from cupy.cuda import nccl  # noqa: E402

PART = 1000


def read_id(text):
    version, digits, checksum = text.split(":")
    raw = bytes.fromhex(digits)
    if version != "nccl-id-v1" or zlib.crc32(raw) != int(checksum, 16):
        raise SystemExit("the ID is damaged")
    return raw


def data_of(rank, n):
    return (np.arange(n, dtype=np.int32) % 251 + rank).astype(np.float32)


class Rank:
    def __init__(self, rank, size, raw_id):
        self.rank, self.size = rank, size
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.stream.use()
        self.comm = nccl.NcclCommunicator(size, raw_id, rank)
        self.buffers = {}

    def total(self, n):
        return sum(data_of(rank, n) for rank in range(self.size))

    def expect(self, what, got, want):
        if not np.array_equal(got.get(), want):
            raise SystemExit(f"{what} is wrong")

    def check(self):
        comm, s, f32, n = self.comm, self.stream.ptr, nccl.NCCL_FLOAT32, PART * self.size
        src, dst = cupy.asarray(data_of(self.rank, n)), cupy.empty(n, np.float32)
        x, y, last = src.data.ptr, dst.data.ptr, self.size - 1

        comm.allReduce(x, y, n, f32, nccl.NCCL_SUM, s)
        self.expect("all-reduce", dst, self.total(n))
        comm.reduce(x, y, n, f32, nccl.NCCL_MIN, last, s)
        self.expect("reduce", dst, data_of(0, n) if self.rank == last else self.total(n))
        comm.reduceScatter(x, y, PART, f32, nccl.NCCL_SUM, s)
        self.expect("reduce-scatter", dst[:PART], self.total(n).reshape(-1, PART)[self.rank])
        comm.allGather(x, y, PART, f32, s)
        self.expect("all-gather", dst, np.concatenate([data_of(rank, PART) for rank in range(self.size)]))

        previous = (self.rank - 1) % self.size
        nccl.groupStart()
        comm.send(x, n, f32, (self.rank + 1) % self.size, s)
        comm.recv(y, n, f32, previous, s)
        nccl.groupEnd()
        self.expect("receive", dst, data_of(previous, n))
        comm.broadcast(x, x, n, f32, 0, s)
        self.expect("broadcast", src, data_of(0, n))
        return ()

    def time(self, n, calls):
        first = n not in self.buffers
        if first:
            self.buffers[n] = cupy.asarray(data_of(self.rank, n)), cupy.empty(n, np.float32)
        src, dst = self.buffers[n]
        args = src.data.ptr, dst.data.ptr, n, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, self.stream.ptr

        self.comm.allReduce(*args)  # brings the ranks into step
        self.stream.synchronize()
        start = time.perf_counter_ns()
        for _ in range(calls):
            self.comm.allReduce(*args)
        queued = time.perf_counter_ns()
        self.stream.synchronize()
        end = time.perf_counter_ns()
        if first:
            self.expect("all-reduce", dst, self.total(n))
        return (end - start) // calls, (queued - start) // calls


def main():
    rank = Rank(int(sys.argv[1]), int(sys.argv[2]), read_id(sys.argv[3]))
    commands = {"check": rank.check, "time": rank.time}
    for line in sys.stdin:
        name, *numbers = line.split()
        print("answer", *commands[name](*map(int, numbers)), flush=True)
    rank.comm.destroy()


if __name__ == "__main__":
    main()
