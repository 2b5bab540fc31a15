"""Replays allocation traces in PyTorch's allocator, for BenchmarkTracePeak in alloc.

Standard input has one trace to a line: "id:size" allocates and "id:0" frees.
Standard output has each trace's peak reserved bytes, one to a line.
"""

import sys

import torch


def peak_reserved(trace):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    live = {}
    for step in trace.split():
        block, size = map(int, step.split(":"))
        if size:
            live[block] = torch.empty(size, dtype=torch.uint8, device="cuda")
        else:
            del live[block]
    return torch.cuda.max_memory_reserved()


if __name__ == "__main__":
    torch.cuda.init()
    for line in sys.stdin:
        print(peak_reserved(line))
