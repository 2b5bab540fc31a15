package gpuid

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMatches(t *testing.T) {
	const own, parent = "ab000000-0000-0000-0000-0000000000cd", "12000000-0000-0000-0000-000000000034"
	g := GPU{Ordinal: 1, UUID: [16]byte{0: 0xab, 15: 0xcd}, Parent: [16]byte{0: 0x12, 15: 0x34}, PCIAddress: "0000:3b:00.0"}
	for _, id := range []string{
		"1", "01", own, "MIG-" + own, "GPU-" + own, "GPU-" + parent, "MIG-a", "mig-AB000000-00", "GPU-1200",
		"00000000:3B:00.0", "0:3b:0", "3b:00.0",
	} {
		assert.True(t, g.Matches(id), id)
	}
	for _, id := range []string{
		"", "12", "ab", "+1", "GPU-", "MIG-", "MIG--", "GPU-ac", "MIG-" + parent, "GPU-" + own + "0", "MIG-GPU-" + parent + "/1/0",
		"3b:00", "0:3b:0.", "1,2",
	} {
		assert.False(t, g.Matches(id), id)
	}
	assert.False(t, GPU{UUID: g.UUID}.Matches("GPU-00"), "a whole GPU has no parent")
	assert.True(t, Abbreviated("GPU-ab"))
	assert.False(t, Abbreviated("GPU-"+own))
}

func TestIDsThatNeedNVML(t *testing.T) {
	uuids := aliases([]board{
		{index: 0, uuid: "GPU-aa", serial: "0323218004567"},
		{index: 2, uuid: "GPU-bb", instances: []instance{{0, "MIG-cc", 7, 0}, {1, "MIG-dd", 7, 1}}},
	})
	for id, want := range map[string]string{"0323218004567": "GPU-aa", "2:1": "MIG-dd", "mig-gpu-bb/7/0": "MIG-cc"} {
		assert.True(t, needsNVML(id), id)
		assert.Equal(t, want, uuids[id], id)
	}
	for _, id := range []string{"", "0", "15", "gpu-aa", "0000:03:00.0", "03:00.0", "0:3:0"} {
		assert.False(t, needsNVML(id), id)
	}
}
