"""The PyTorch baselines for package blas, timed as its BenchmarkMul is."""

import torch
from tile import seconds

SIDE = 4096


def main():
    torch.backends.cuda.matmul.allow_tf32 = False
    for dtype in torch.bfloat16, torch.float32:
        x, w = (torch.rand(SIDE, SIDE, device="cuda").mul(2).sub(1).to(dtype) for _ in range(2))
        for m, calls in (SIDE, 4), (1, 100):
            for suffix, b in ("", w), ("T", w.t()):
                a, c = x[:m], torch.empty(m, SIDE, dtype=dtype, device="cuda")
                took = seconds(lambda a=a, b=b, c=c: torch.mm(a, b, out=c), rounds=15, calls=calls)
                if not torch.allclose(c[-1].double(), a[-1].double() @ b.double(), rtol=0.02, atol=0.5):
                    raise SystemExit("the product is wrong")
                rate = 2 * m * SIDE * SIDE / took / 1e12
                print(f"PyTorch {dtype} {m}x{SIDE}x{SIDE}{suffix}: {took * 1e9:.0f} ns, {rate:.3f} TFLOP/s")


if __name__ == "__main__":
    main()
