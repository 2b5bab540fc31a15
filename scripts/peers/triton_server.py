"""A stand-in for Triton, written from its protocol, for the tests in alloc/triton.

It opens registered handles with CuPy, and has one model, which doubles its FP32
input into its output. It prints its URL, and serves until it is killed.
"""

import base64
import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer

import cupy

regions = {}  # name to (address, status)


def register(name, request):
    if name in regions:
        return 400, {"error": f"shared memory region '{name}' already in manager"}
    with cupy.cuda.Device(request["device_id"]):
        address = cupy.cuda.runtime.ipcOpenMemHandle(base64.b64decode(request["raw_handle"]["b64"], validate=True))
    regions[name] = address, {"name": name, "device_id": request["device_id"], "byte_size": request["byte_size"]}
    return 200, None


def unregister(name, _):
    if name in regions:
        cupy.cuda.runtime.ipcCloseMemHandle(regions.pop(name)[0])
    return 200, None


def status(name, _):
    if name not in regions:
        return 404, {"error": f"Unable to find cuda shared memory region: '{name}'"}
    return 200, [regions[name][1]]


def array(tensor, shape):
    where = tensor["parameters"]
    address, region = regions[where["shared_memory_region"]]
    offset, size = where.get("shared_memory_offset", 0), where["shared_memory_byte_size"]
    memory = cupy.cuda.UnownedMemory(address, region["byte_size"], None)
    result = cupy.ndarray(shape, cupy.float32, cupy.cuda.MemoryPointer(memory, offset))
    if offset + size > region["byte_size"] or result.nbytes > size:
        raise ValueError("Invalid offset + byte size")
    return result


def infer(request):
    (x,), (y,) = request["inputs"], request["outputs"]
    if x["datatype"] != "FP32":
        return 400, {"error": "the model takes FP32"}
    cupy.multiply(array(x, x["shape"]), cupy.float32(2), out=array(y, x["shape"]))
    cupy.cuda.runtime.deviceSynchronize()
    return 200, {"outputs": [{"name": y["name"], "datatype": "FP32", "shape": x["shape"]}]}


class Handler(BaseHTTPRequestHandler):
    routes = {("POST", "register"): register, ("POST", "unregister"): unregister, ("GET", "status"): status}

    def answer(self):
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if (self.command, self.path) == ("POST", "/v2/models/double/infer"):
            return infer(request)
        match = re.fullmatch(r"/v2/cudasharedmemory/region/([^/]+)/(\w+)", self.path)
        route = match and self.routes.get((self.command, match[2]))
        # Like Triton, this does not percent-decode the name.
        return route(match[1], request) if route else (404, {"error": "Not Found"})

    def do_POST(self):
        code, reply = self.answer()
        body = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
