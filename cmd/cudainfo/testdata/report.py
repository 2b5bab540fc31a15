"""Prints the devices of cudainfo's report, as cuda-python sees them."""
import json
import uuid

from cuda.bindings import driver as cu

FEATURES = dict(
    ipc="IPC_EVENT_SUPPORTED", vmm="VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED", pools="MEMORY_POOLS_SUPPORTED",
    managed_memory="MANAGED_MEMORY", bulk_tensor_copies="TENSOR_MAP_ACCESS_SUPPORTED", clusters="CLUSTER_LAUNCH",
    cooperative_launch="COOPERATIVE_LAUNCH", concurrent_kernels="CONCURRENT_KERNELS",
    compute_preemption="COMPUTE_PREEMPTION_SUPPORTED", unified_addressing="UNIFIED_ADDRESSING",
    mapped_host_memory="CAN_MAP_HOST_MEMORY", host_register="HOST_REGISTER_SUPPORTED",
    concurrent_managed_access="CONCURRENT_MANAGED_ACCESS", pageable_memory_access="PAGEABLE_MEMORY_ACCESS",
    gpudirect_rdma="GPU_DIRECT_RDMA_SUPPORTED",
)
ATTRIBUTES = dict(
    multiprocessors="MULTIPROCESSOR_COUNT", clock_khz="CLOCK_RATE", memory_clock_khz="MEMORY_CLOCK_RATE",
    memory_bus_bits="GLOBAL_MEMORY_BUS_WIDTH", l2_cache_bytes="L2_CACHE_SIZE",
    constant_memory_bytes="TOTAL_CONSTANT_MEMORY", copy_engines="ASYNC_ENGINE_COUNT", max_pitch_bytes="MAX_PITCH",
    compute_mode="COMPUTE_MODE", ecc="ECC_ENABLED", integrated="INTEGRATED", watchdog="KERNEL_EXEC_TIMEOUT",
    tcc="TCC_DRIVER", warp_size="WARP_SIZE", max_threads_per_block="MAX_THREADS_PER_BLOCK",
    max_threads_per_multiprocessor="MAX_THREADS_PER_MULTIPROCESSOR",
    max_blocks_per_multiprocessor="MAX_BLOCKS_PER_MULTIPROCESSOR", registers_per_block="MAX_REGISTERS_PER_BLOCK",
    registers_per_multiprocessor="MAX_REGISTERS_PER_MULTIPROCESSOR",
    shared_bytes_per_block="MAX_SHARED_MEMORY_PER_BLOCK",
    shared_bytes_per_block_opt_in="MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    shared_bytes_per_multiprocessor="MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    texture_alignment_bytes="TEXTURE_ALIGNMENT", surface_alignment_bytes="SURFACE_ALIGNMENT",
)
for n, (axis, side) in enumerate(zip("xyz", ["WIDTH", "HEIGHT", "DEPTH"]), 1):
    ATTRIBUTES[f"max_block_{axis}"] = f"MAX_BLOCK_DIM_{axis.upper()}"
    ATTRIBUTES[f"max_grid_{axis}"] = f"MAX_GRID_DIM_{axis.upper()}"
    for rank in range(n, 4):
        ATTRIBUTES[f"max_texture_{rank}d_{axis}"] = f"MAXIMUM_TEXTURE{rank}D_{side}"
    for rank in range(n, 3):
        ATTRIBUTES[f"max_layered_{rank}d_{axis}"] = f"MAXIMUM_TEXTURE{rank}D_LAYERED_{side}"
        ATTRIBUTES[f"max_layered_{rank}d_layers"] = f"MAXIMUM_TEXTURE{rank}D_LAYERED_LAYERS"


def call(function, *args):
    status, *values = function(*args)
    assert status == cu.CUresult.CUDA_SUCCESS, (function, status)
    return values[0] if values else None


def text(raw):
    return raw.split(b"\0")[0].decode()


def describe(ordinal, gpus):
    gpu = gpus[ordinal]

    def attribute(name):
        return call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, "CU_DEVICE_ATTRIBUTE_" + name), gpu)

    major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    return dict(
        ordinal=ordinal,
        name=text(call(cu.cuDeviceGetName, 256, gpu)),
        uuid=f"GPU-{uuid.UUID(bytes=bytes(call(cu.cuDeviceGetUuid, gpu).bytes))}",
        pci_address=text(call(cu.cuDeviceGetPCIBusId, 32, gpu)).lower(),
        compute_capability=f"{major}.{minor}",
        memory_bytes=call(cu.cuDeviceTotalMem, gpu),
        features={key: bool(attribute(name)) for key, name in FEATURES.items()} | {"cp_async": major >= 8},
        attributes={key: attribute(name) for key, name in ATTRIBUTES.items()},
        peers=[i for i, peer in enumerate(gpus) if i != ordinal and call(cu.cuDeviceCanAccessPeer, gpu, peer)],
    )


call(cu.cuInit, 0)
version = call(cu.cuDriverGetVersion)
gpus = [call(cu.cuDeviceGet, i) for i in range(call(cu.cuDeviceGetCount))]
print(json.dumps(dict(
    libraries=[dict(version=f"{version // 1000}.{version % 1000 // 10}")],
    devices=[describe(i, gpus) for i in range(len(gpus))],
)))
