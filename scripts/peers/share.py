"""The Python side of the sharing tests in internal/share.

    share.py cupy|cuda-python

It obeys commands, one a line, on the Unix socket that is descriptor 3. It uses
only the named package and NumPy, and reads handles as docs/sharing.md lays them out.
"""

import ctypes
import os
import socket
import struct
import sys
import zlib

import numpy as np

FILE = 2  # the type of a handle that comes with a descriptor


class CuPy:
    def __init__(self):
        import cupy

        self.rt = cupy.cuda.runtime
        self.rt.free(0)

    def open(self, raw):
        return self.rt.ipcOpenMemHandle(raw)

    def close(self, ptr):
        self.rt.ipcCloseMemHandle(ptr)

    def create(self, size):
        ptr = self.rt.malloc(size)
        return ptr, self.rt.ipcGetMemHandle(ptr)

    def copy(self, dst, src, size):
        self.rt.memcpy(dst, src, size, self.rt.memcpyDefault)
        self.rt.deviceSynchronize()


class CudaPython:
    def __init__(self):
        from cuda.bindings import driver

        self.cu = driver
        self.fd_type = driver.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
        self.gpu = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.call("cuDevicePrimaryCtxRetain", 0))

    def call(self, name, *args):
        status, *results = getattr(self.cu, name)(*args)
        if status != self.cu.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"{name}: {status!r}")
        return results[0] if results else None

    def open(self, raw):
        return int(self.call("cuIpcOpenMemHandle", fill(self.cu.CUipcMemHandle(), raw), 1))

    def close(self, ptr):
        self.call("cuIpcCloseMemHandle", ptr)

    def create(self, size):
        ptr = self.call("cuMemAlloc", size)
        return int(ptr), contents(self.call("cuIpcGetMemHandle", ptr))

    def open_file(self, fd, size):
        return self.map(self.call("cuMemImportFromShareableHandle", fd, self.fd_type), size)

    def create_file(self, size):
        props = self.cu.CUmemAllocationProp()
        props.type = self.cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        props.location.type = self.gpu
        props.requestedHandleTypes = self.fd_type
        physical = self.call("cuMemCreate", size, props, 0)
        return self.map(physical, size), int(self.call("cuMemExportToShareableHandle", physical, self.fd_type, 0))

    def map(self, physical, size):
        ptr = self.call("cuMemAddressReserve", size, 0, 0, 0)
        self.call("cuMemMap", ptr, size, 0, physical, 0)
        access = self.cu.CUmemAccessDesc()
        access.location.type = self.gpu
        access.flags = self.cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        self.call("cuMemSetAccess", ptr, size, [access], 1)
        return int(ptr)

    def wait_event(self, raw):
        event = self.call("cuIpcOpenEventHandle", fill(self.cu.CUipcEventHandle(), raw))
        self.call("cuStreamWaitEvent", 0, event, 0)

    def record_event(self):
        flags = self.cu.CUevent_flags
        event = self.call("cuEventCreate", int(flags.CU_EVENT_INTERPROCESS) | int(flags.CU_EVENT_DISABLE_TIMING))
        self.call("cuEventRecord", event, 0)
        return contents(self.call("cuIpcGetEventHandle", event))

    def copy(self, dst, src, size):
        self.call("cuMemcpy", dst, src, size)
        self.call("cuCtxSynchronize")


def fill(handle, raw):
    ctypes.memmove(handle.getPtr(), raw, 64)
    return handle


def contents(handle):
    return ctypes.string_at(handle.getPtr(), 64)


def pattern(seed, n):
    return np.arange(n, dtype=np.uint32) * np.uint32(2654435761) + np.uint32(seed)


class Peer:
    """Each public method is a command, and returns its reply if that is not "ok"."""

    def __init__(self, cuda, conn):
        self.cuda, self.conn = cuda, conn

    def receive(self):
        message, fds, _, _ = socket.recv_fds(self.conn, 116, 1)
        magic, version, kind, _, _gpu, offset, self.size, total, raw, crc = struct.unpack("<4sBBH16sQQQ64sI", message)
        if (magic, version, crc) != (b"PCUH", 1, zlib.crc32(message[:-4])):
            raise ValueError("not a handle")
        if kind == FILE:
            self.base = self.cuda.open_file(fds[0], total)
            os.close(fds[0])
        else:
            self.base = self.cuda.open(raw)
        self.ptr = self.base + offset

    def close(self):
        self.cuda.close(self.base)

    def export(self, size):
        self.size = int(size)
        self.ptr, raw = self.cuda.create(self.size)
        return raw.hex()

    def export_file(self, size):
        self.size = int(size)
        self.ptr, fd = self.cuda.create_file(self.size)
        socket.send_fds(self.conn, [b"f"], [fd])
        os.close(fd)

    def fill(self, seed):
        data = pattern(int(seed), self.size // 4)
        self.cuda.copy(self.ptr, data.ctypes.data, self.size)

    def check(self, seed):
        data = np.empty(self.size // 4, np.uint32)
        self.cuda.copy(data.ctypes.data, self.ptr, self.size)
        return None if np.array_equal(data, pattern(int(seed), len(data))) else "differs"

    def wait_raw_event(self, raw):
        self.cuda.wait_event(bytes.fromhex(raw))

    def record_raw_event(self):
        return self.cuda.record_event().hex()


def main():
    conn = socket.socket(fileno=3)
    peer = Peer({"cupy": CuPy, "cuda-python": CudaPython}[sys.argv[1]](), conn)
    for line in conn.makefile("rb", buffering=0):  # reading ahead would lose descriptors
        command, *args = line.decode().split()
        conn.sendall(f"{getattr(peer, command)(*args) or 'ok'}\n".encode())


if __name__ == "__main__":
    main()
