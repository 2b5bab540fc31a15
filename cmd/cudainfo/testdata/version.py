"""Prints the version of a library, by other functions than cudainfo calls where there are any.

    version.py NAME PATH
"""

import ctypes
import sys

name, library = sys.argv[1], ctypes.CDLL(sys.argv[2])
number = ctypes.c_int()
if name == "NVML":
    text = ctypes.create_string_buffer(80)
    library.nvmlSystemGetNVMLVersion(text, len(text))
    print(text.value.decode())
    sys.exit()
if name == "cuBLAS":
    library.cublasGetVersion_v2(None, ctypes.byref(number))
elif name == "cuBLASLt":
    number.value = library.cublasLtGetVersion()
else:
    library.ncclGetVersion(ctypes.byref(number))
print(f"{number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}")
