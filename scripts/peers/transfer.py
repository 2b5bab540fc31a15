"""The PyTorch and CuPy baselines: ordinary host memory to the GPU and back."""

import statistics
import time

import cupy
import numpy
import torch


def gigabytes_per_second(size, copy, wait):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        copy()
        wait()
        times.append(time.perf_counter() - start)
    return size / statistics.median(times[1:]) / 1e9


def main():
    for size in (4 << 20, 64 << 20, 1 << 30):
        src = numpy.random.default_rng(1).integers(0, 1 << 63, size // 8)
        back = numpy.zeros_like(src)
        tensor = torch.empty(len(src), dtype=torch.int64, device="cuda")
        array = cupy.empty_like(src)
        peers = {
            "PyTorch": (
                lambda: tensor.copy_(torch.from_numpy(src)),
                lambda: torch.from_numpy(back).copy_(tensor),
                torch.cuda.synchronize,
            ),
            "CuPy": (lambda: array.set(src), lambda: array.get(out=back), cupy.cuda.Device().synchronize),
        }
        for name, (up, down, wait) in peers.items():
            back.fill(0)
            rates = [gigabytes_per_second(size, copy, wait) for copy in (up, down)]
            if not numpy.array_equal(src, back):
                raise SystemExit(f"{name} changed the data")
            print(f"{name}: {size >> 20} MiB at {rates[0]:.1f} GB/s up, {rates[1]:.1f} GB/s down")


if __name__ == "__main__":
    main()
