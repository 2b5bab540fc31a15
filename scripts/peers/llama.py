"""PyTorch's side of examples/llama: random weights, logits to compare with, and a speed to match.

    llama.py make FOLDER             writes a model with the shape of Llama 3.2 1B
    llama.py check FOLDER PROGRAM    compares the example's logits with PyTorch's
    llama.py split FOLDER PROGRAM    compares two processes, which share GPU 0, with one
    llama.py time FOLDER PROGRAM     compares tokens a second with PyTorch under CUDA graphs

It needs PyTorch and safetensors. With --small, the first two also work without a GPU.
"""

import argparse
import json
import math
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
INDEX = "model.safetensors.index.json"
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "eos_token_id": None,  # so that every run has its full length
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}
SMALL = {"vocab_size": 301, "hidden_size": 96, "intermediate_size": 128, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
SMALL |= {"rope_scaling": CONFIG["rope_scaling"] | {"original_max_position_embeddings": 64}}


def make(args):
    c = CONFIG | SMALL if args.small else CONFIG
    hidden, mlp = c["hidden_size"], c["intermediate_size"]
    q, kv = c["num_attention_heads"] * c["head_dim"], c["num_key_value_heads"] * c["head_dim"]
    shapes = {"model.embed_tokens": (c["vocab_size"], hidden), "model.norm": (hidden,)}
    for i in range(c["num_hidden_layers"]):
        layer = {
            "input_layernorm": (hidden,),
            "self_attn.q_proj": (q, hidden),
            "self_attn.k_proj": (kv, hidden),
            "self_attn.v_proj": (kv, hidden),
            "self_attn.o_proj": (hidden, q),
            "post_attention_layernorm": (hidden,),
            "mlp.gate_proj": (mlp, hidden),
            "mlp.up_proj": (mlp, hidden),
            "mlp.down_proj": (hidden, mlp),
        }
        shapes |= {f"model.layers.{i}.{part}": shape for part, shape in layer.items()}

    torch.manual_seed(1)
    shards = {f"model-{i:05}-of-00003.safetensors": {} for i in (1, 2, 3)}
    files = {}
    for i, (name, shape) in enumerate(shapes.items()):
        x = torch.randn(shape, device=DEVICE)
        x = x / math.sqrt(shape[1]) if len(shape) == 2 else 1 + x / 5
        files[name + ".weight"] = file = list(shards)[i * len(shards) // len(shapes)]
        shards[file][name + ".weight"] = x.bfloat16().cpu()
    args.folder.mkdir(parents=True, exist_ok=True)
    for file, tensors in shards.items():
        save_file(tensors, args.folder / file, metadata={"format": "pt"})
    (args.folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": files}))
    (args.folder / "config.json").write_text(json.dumps(c))
    print(f"{sum(map(math.prod, shapes.values())):,} parameters in {args.folder}")


class Llama:
    """The model as a fast decoder has it: stacked matrices, fused norms and attention, and a static cache."""

    def __init__(self, folder, dtype, length):
        self.c = c = json.loads((folder / "config.json").read_text())
        w = {}
        for file in set(json.loads((folder / INDEX).read_text())["weight_map"].values()):
            w |= {name: x.to(dtype) for name, x in load_file(folder / file, device=DEVICE).items()}
        self.embedding, self.norm = w["model.embed_tokens.weight"], w["model.norm.weight"]

        def stack(i, *parts):
            return torch.cat([w.pop(f"model.layers.{i}.{part}.weight") for part in parts])

        cache = (1, c["num_key_value_heads"], length, c["head_dim"])
        self.layers = [
            (
                stack(i, "input_layernorm"),
                stack(i, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                stack(i, "self_attn.o_proj"),
                stack(i, "post_attention_layernorm"),
                stack(i, "mlp.gate_proj", "mlp.up_proj"),
                stack(i, "mlp.down_proj"),
                torch.zeros(cache, dtype=dtype, device=DEVICE),
                torch.zeros(cache, dtype=dtype, device=DEVICE),
            )
            for i in range(c["num_hidden_layers"])
        ]

        scaling = c["rope_scaling"]
        f = c["rope_theta"] ** (-torch.arange(0, c["head_dim"], 2, dtype=torch.float64) / c["head_dim"])
        turns = f * scaling["original_max_position_embeddings"] / (2 * math.pi)
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        f = torch.lerp(f / scaling["factor"], f, ((turns - low) / (high - low)).clamp(0, 1))
        angles = torch.outer(torch.arange(length).float(), f.float()).to(DEVICE)
        self.cos = torch.cat([angles.cos(), angles.cos()], -1).to(dtype)
        self.sin = torch.cat([-angles.sin(), angles.sin()], -1).to(dtype)
        self.mask = torch.full((length, length), -math.inf, dtype=dtype, device=DEVICE).triu(1)

    def __call__(self, tokens, positions):
        """Returns the logits that follow each token."""
        c, n = self.c, len(tokens)
        heads, kv, dim = c["num_attention_heads"], c["num_key_value_heads"], c["head_dim"]
        cos, sin = self.cos[positions], self.sin[positions]
        mask = self.mask[positions].repeat(heads // kv, 1)

        def normalize(x, weights):
            return F.rms_norm(x, weights.shape, weights, c["rms_norm_eps"])

        x = self.embedding[tokens]
        for norm1, qkv, out, norm2, gate_up, down, keys, values in self.layers:
            y = F.linear(normalize(x, norm1), qkv).view(n, -1, dim).transpose(0, 1)
            qk, v = y.split([heads + kv, kv])
            q, k = torch.addcmul(qk * cos, qk.roll(dim // 2, -1), sin).split([heads, kv])
            keys.index_copy_(2, positions, k[None])
            values.index_copy_(2, positions, v[None])
            # The heads of a group are rows of one query, so the cache is not repeated for them.
            y = F.scaled_dot_product_attention(q.reshape(1, kv, -1, dim), keys, values, attn_mask=mask)
            x.addmm_(y.reshape(heads, n, dim).transpose(0, 1).reshape(n, -1), out.T)
            gate, up = F.linear(normalize(x, norm2), gate_up).chunk(2, -1)
            x.addmm_(F.silu(gate) * up, down.T)
        return F.linear(normalize(x, self.norm), self.embedding)


def random_prompt(args, n):
    vocabulary = json.loads((args.folder / "config.json").read_text())["vocab_size"]
    return torch.randint(vocabulary, (n,), generator=torch.Generator().manual_seed(2)).tolist()


def start(args, prompt, count, *flags, env=None, stderr=subprocess.PIPE):
    command = [args.program, "-model", args.folder, "-n", str(count), *flags, *map(str, prompt)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True)


def finish(process):
    """Returns the tokens that a run of the example printed, and its other messages."""
    out, status = process.communicate()
    if process.returncode:
        raise SystemExit(f"the example failed: {status}")
    return [int(word) for word in out.split()], status


def run_for_logits(args, prompt, count, env=None):
    with tempfile.NamedTemporaryFile() as file:
        tokens, status = finish(start(args, prompt, count, "-logits", file.name, env=env))
        logits = torch.frombuffer(bytearray(file.read()), dtype=torch.float32)
    print(status, end="")
    if len(tokens) != count:
        raise SystemExit(f"the example gave {len(tokens)} tokens, not {count}")
    return tokens, logits.view(len(prompt) + count - 1, -1)


def distance(got, want):
    """Returns the error of the worst step's logits, relative to their length."""
    return ((got - want).norm(dim=1) / want.norm(dim=1)).max().item()


def check(args):
    prompt = random_prompt(args, 24 if args.small else 600)  # more positions than attention has threads
    tokens, got = run_for_logits(args, prompt, 16)
    if tokens != got[len(prompt) - 1 :].argmax(1).tolist():
        raise SystemExit("the example's tokens are not the greatest of its logits")
    sequence = torch.tensor(prompt + tokens[:-1], device=DEVICE)
    positions = torch.arange(len(sequence), device=DEVICE)
    exact, rounded = (
        Llama(args.folder, dtype, len(sequence))(sequence, positions).float().cpu()
        for dtype in (torch.float32, torch.bfloat16)
    )
    ours, theirs = distance(got, exact), distance(rounded, exact)
    print(f"Worst of {len(got)} steps, from PyTorch in float32: the example {ours:.2%}, PyTorch in bf16 {theirs:.2%}")
    if not ours <= theirs:
        raise SystemExit("the example is less accurate than PyTorch in bf16")


def split(args):
    prompt, count = random_prompt(args, 6), 6
    tokens, want = run_for_logits(args, prompt, count)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def environment(rank):
        job = {"RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_RANK": "0", "PURECUDA_RENDEZVOUS": address}
        # NCCL lets two ranks share a GPU only if it takes them for two hosts.
        nccl = {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
        return os.environ | job | nccl | {"NCCL_RAS_ENABLE": "0"}

    other = start(args, prompt, count, env=environment(1), stderr=None)
    try:
        both, got = run_for_logits(args, prompt, count, env=environment(0))
        finish(other)
    finally:
        other.kill()
    # Rounding may decide a near tie otherwise, and the steps after that have other inputs.
    same = next((i for i in range(count) if both[i] != tokens[i]), count)
    error = distance(got[: len(prompt) + same], want[: len(prompt) + same])
    print(f"Two processes: the first {same} of {count} tokens are one process's, and the logits are within {error:.2%}")
    if not error < 0.02:
        raise SystemExit("two processes do not agree with one")


def torch_rate(model, step, prompt, count):
    """Returns tokens a second for a graph that feeds itself, so that the host only replays it."""
    token, position = (torch.zeros(1, dtype=torch.long, device=DEVICE) for _ in range(2))
    tokens = torch.zeros(len(prompt) + count, dtype=torch.long, device=DEVICE)

    def advance():
        token.copy_(step(token, position).argmax(1))
        tokens.index_copy_(0, position.add_(1), token)

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        for _ in range(3):
            advance()
        torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        advance()

    rates = []
    for _ in range(3):
        position.zero_()
        for i, given in enumerate(prompt):
            tokens[i] = given
            token.fill_(given)
            graph.replay()
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(count - 1):
            graph.replay()
        torch.cuda.synchronize()
        rates.append((count - 1) / (time.perf_counter() - began))

    logits = model(tokens[:-1], torch.arange(len(tokens) - 1, device=DEVICE))[len(prompt) - 1 :].float()
    chosen = logits.gather(1, tokens[len(prompt) :, None])[:, 0]
    if not (logits.amax(1) - chosen).max() < 0.5:  # the logits' deviation is 1, and the greatest is over 4
        raise SystemExit("PyTorch's graph chose wrong tokens")
    return statistics.median(rates)


def measure(args):
    prompt, count = random_prompt(args, 16), args.tokens
    rates = []
    for _ in range(args.runs):
        _, status = finish(start(args, prompt, count))
        rates.append(float(re.search(rf"{count} tokens at (\S+) tokens a second", status)[1]))
    ours = statistics.median(rates)
    print(f"{status}The example: {ours:.1f} tokens a second", flush=True)
    model = Llama(args.folder, torch.bfloat16, len(prompt) + count)
    theirs = torch_rate(model, torch.compile(model) if args.compile else model, prompt, count)
    name = "PyTorch, compiled," if args.compile else "PyTorch"
    print(f"{name} under CUDA graphs: {theirs:.1f} tokens a second; the example is {ours / theirs:.2f} times as fast")


def main():
    commands = {"make": make, "check": check, "split": split, "time": measure}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("folder", type=Path)
    parser.add_argument("program", nargs="?", default="./llama")
    parser.add_argument("--small", action="store_true", help="a model small enough for the simulator")
    parser.add_argument("--tokens", type=int, default=240, help="how many tokens to time")
    parser.add_argument("--runs", type=int, default=3, help="how many times to time the example")
    parser.add_argument("--compile", action="store_true", help="give PyTorch torch.compile as well")
    args = parser.parse_args()
    with torch.no_grad():
        commands[args.command](args)


if __name__ == "__main__":
    main()
