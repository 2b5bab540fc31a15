"""The PyTorch baselines for async/tile, timed as its BenchmarkOperations is."""

import statistics

import torch

SIDE = 16384


def seconds(queue, rounds=7, calls=4):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(rounds):
        queue()  # keeps the GPU busy while the others are queued
        start.record()
        for _ in range(calls):
            queue()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / calls / 1e3)
    return statistics.median(times)


def main():
    src = torch.rand(SIDE, SIDE, device="cuda")
    dst = torch.rand_like(src)
    columns = src[:, SIDE // 4 : SIDE // 2]
    quarter = torch.empty(columns.shape, device="cuda")
    limit = 2 * src.nbytes / seconds(lambda: dst.copy_(src))
    print(f"PyTorch cuMemcpy: {limit / 1e9:.0f} GB/s")

    for name, size, queue, check in (
        ("transpose", 2 * src.nbytes, lambda: dst.copy_(src.t()), lambda: torch.equal(dst.t(), src)),
        ("quarter", 2 * quarter.nbytes, lambda: quarter.copy_(columns), lambda: torch.equal(quarter, columns)),
        ("add", 3 * src.nbytes, lambda: dst.add_(src), lambda: torch.equal(dst.zero_().add_(src), src)),
    ):
        took = seconds(queue)
        if not check():
            raise SystemExit(f"{name} is wrong")
        print(f"PyTorch {name}: {took * 1e9:.0f} ns, {size / took / 1e9:.0f} GB/s, {size / took / limit:.3f} x cuMemcpy")


if __name__ == "__main__":
    main()
