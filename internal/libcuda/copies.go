package libcuda

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

func (*table) MemcpyAsync(c cu.Context, dst, src cu.DevicePtr, size int, s cu.Stream) error {
	return cuMemcpyAsync(c, dst, src, uint64(size), s).Err()
}

func (*table) MemcpyHtoDAsync(c cu.Context, dst cu.DevicePtr, src []byte, s cu.Stream) error {
	return cuMemcpyHtoDAsync_v2(c, dst, address(src), uint64(len(src)), s).Err()
}

func (*table) MemcpyDtoHAsync(c cu.Context, dst []byte, src cu.DevicePtr, s cu.Stream) error {
	return cuMemcpyDtoHAsync_v2(c, address(dst), src, uint64(len(dst)), s).Err()
}

func (*table) Memcpy2DAsync(c cu.Context, dst cu.DevicePtr, dstPitch int, src cu.DevicePtr, srcPitch, width, height int, s cu.Stream) error {
	room := getScratch()
	defer room.release()
	room.copy2D = cu.Memcpy2DParams{
		SrcMemoryType: cu.MemoryTypeUnified, SrcDevice: src, SrcPitch: uint64(srcPitch),
		DstMemoryType: cu.MemoryTypeUnified, DstDevice: dst, DstPitch: uint64(dstPitch),
		WidthInBytes: uint64(width), Height: uint64(height),
	}
	return cuMemcpy2DAsync_v2(c, &room.copy2D, s).Err()
}

func (*table) MemcpyPeerAsync(c cu.Context, dst cu.DevicePtr, dstCtx cu.Context, src cu.DevicePtr, srcCtx cu.Context, size int, s cu.Stream) error {
	return cuMemcpyPeerAsync(c, dst, dstCtx, src, srcCtx, uint64(size), s).Err()
}

func (*table) Memcpy3DPeerAsync(c cu.Context, dst, src calls.PeerRows, width, height int, s cu.Stream) error {
	return cuMemcpy3DPeerAsync(c, &cu.Memcpy3DPeerParams{
		SrcMemoryType: cu.MemoryTypeDevice, SrcContext: src.Context, SrcDevice: src.Addr, SrcPitch: uint64(src.Pitch), SrcHeight: uint64(height),
		DstMemoryType: cu.MemoryTypeDevice, DstContext: dst.Context, DstDevice: dst.Addr, DstPitch: uint64(dst.Pitch), DstHeight: uint64(height),
		WidthInBytes: uint64(width), Height: uint64(height), Depth: 1,
	}, s).Err()
}

func (*table) MemsetAsync(c cu.Context, dst cu.DevicePtr, value uint32, width, count int, s cu.Stream) error {
	switch width {
	case 1:
		return cuMemsetD8Async(c, dst, uint8(value), uint64(count), s).Err()
	case 2:
		return cuMemsetD16Async(c, dst, uint16(value), uint64(count), s).Err()
	case 4:
		return cuMemsetD32Async(c, dst, value, uint64(count), s).Err()
	}
	return cu.ErrorInvalidValue
}

func (*table) MemsetD2D32Async(c cu.Context, dst cu.DevicePtr, pitch int, value uint32, count, height int, s cu.Stream) error {
	return cuMemsetD2D32Async(c, dst, uint64(pitch), value, uint64(count), uint64(height), s).Err()
}
