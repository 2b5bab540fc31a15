package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cfixture"
)

func TestWhatNVMLAdds(t *testing.T) {
	root := machine(t, nil)
	t.Setenv("PURECUDA_LIBCUDA", cfixture.Build(t, "testdata/driver.c"))
	t.Setenv("PURECUDA_LIBNVML", cfixture.Build(t, "testdata/nvml.c"))
	const ours = " pcie_narrow throttled ecc_errors memory_full nvml_fails optional_library_breaks "

	for fixture, c := range map[string]struct{ warning, text string }{
		"": {"", "PCIe link generation 1 of 3, 16 of 16 lanes, the GPU could do generation 4 in another slot " +
			"now 1410 MHz, 61 °C, 69 of 70 W throttled by power cap ECC errors 7 corrected, 0 uncorrected MIG off " +
			"memory in use 300 MiB by all processes, 724 MiB free processes 5000001 train (200 MiB), 5000000 (100 MiB), 6000000"},
		"plain":         {"", "NVML version 12.550.54.15, via PURECUDA_LIBNVML"},
		"divided":       {"", "MIG on"},
		"crowded":       {"", "processes 5000099 (10000 MiB), 5000098"},
		"narrow":        {"pcie_narrow", "GPU 0 uses 4 of 16 PCIe lanes"},
		"hot":           {"throttled", "to protect itself (hardware temperature)"},
		"damaged":       {"ecc_errors", "could not be corrected (1)"},
		"full":          {"memory_full", "evidence process 5000001 train (200 MiB)"},
		"mismatch":      {"nvml_fails", "NVML_ERROR_LIB_RM_VERSION_MISMATCH"},
		"crash in NVML": {"optional_library_breaks", "crashes while asking NVML"},
	} {
		t.Run(fixture, func(t *testing.T) {
			t.Setenv("FIXTURE", fixture)
			r := decode[report](t, runAt(root, "-json"))
			require.True(t, r.Usable, render(r, false))
			assert.Contains(t, strings.Join(strings.Fields(render(r, false)), " "), c.text)

			var warned []string
			for _, w := range r.Warnings { // this machine's own libraries may cause others
				if strings.Contains(ours, " "+w.ID+" ") {
					warned = append(warned, w.ID)
				}
			}
			assert.Equal(t, c.warning, strings.Join(warned, " "))

			if fixture == "plain" {
				state, err := json.Marshal(r.Devices[0].State)
				require.NoError(t, err)
				assert.Equal(t, "{}", string(state), "what is not known is left out")
			}
		})
	}
}
