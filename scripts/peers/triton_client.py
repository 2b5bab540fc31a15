"""Makes, with NVIDIA's tritonclient, the requests that a test in alloc/triton makes in Go.

    triton_client.py HOST:PORT NAME RAW_HANDLE_IN_HEX DEVICE_ID BYTE_SIZE
"""

import base64
import sys

import tritonclient.http as triton

address, name, raw, device_id, byte_size = sys.argv[1:]
client = triton.InferenceServerClient(address)

client.get_server_metadata()
client.register_cuda_shared_memory(name, base64.b64encode(bytes.fromhex(raw)).decode(), int(device_id), int(byte_size))
client.get_cuda_shared_memory_status(name)
client.get_cuda_shared_memory_status()

x = triton.InferInput("x", [2, 5], "FP32")
x.set_shared_memory(name, 40)
mask = triton.InferInput("mask", [3], "BF16")
mask.set_shared_memory(name, 6, 256)
y = triton.InferRequestedOutput("y")
y.set_shared_memory(name, 40, 512)
client.infer("double", [x, mask], outputs=[y])

client.unregister_cuda_shared_memory(name)
