package collective

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
)

// environment returns the getenv of words such as RANK=1. Nothing here opens the addresses that result.
func environment(words string) func(string) string {
	variables := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		variables[name] = value
	}
	return func(name string) string { return variables[name] }
}

const (
	torchrun = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 MASTER_ADDR=head MASTER_PORT=29500 "
	slurm    = "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=0 SLURM_JOB_ID=1230042 SLURM_JOB_NODELIST=gpu[07-09,12],other "
)

func TestReadJob(t *testing.T) {
	for words, want := range map[string]Job{
		torchrun:                                 {5, 8, 1, "head:29501"},
		torchrun + slurm:                         {5, 8, 1, "head:29501"}, // torchrun under srun
		torchrun + "LOCAL_RANK= MASTER_ADDR=::1": {5, 8, 0, "[::1]:29501"},
		torchrun + "MASTER_ADDR=[::1]":           {5, 8, 1, "[::1]:29501"},
		torchrun + "PURECUDA_RENDEZVOUS=a:1":     {5, 8, 1, "a:1"},
		"":                                       {0, 1, 0, ""},
		"RANK=0 WORLD_SIZE=1":                    {0, 1, 0, ""},
		slurm:                                    {2, 4, 0, "gpu07:20672"},
		slurm + "MASTER_ADDR=head MASTER_PORT=7": {2, 4, 0, "head:8"},
		slurm + "SLURM_STEP_ID=4294967290":       {2, 4, 0, "gpu07:27962"},
		slurm + "PMI_SIZE=4":                     {2, 4, 0, "gpu07:20672"}, // srun --mpi=pmi2
		"SLURM_PROCID=0 SLURM_NTASKS=8":          {0, 1, 0, ""},            // a batch script

		slurm + "SLURM_STEP_ID=3 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NODELIST=r[2,4]-n[10-11]": {2, 3, 0, "r2-n10:20675"},
		slurm + "SLURM_JOB_NODELIST=a1,b[1-2]":                                               {2, 4, 0, "a1:20672"},
	} {
		job, err := readJob(environment(words))
		require.NoError(t, err, words)
		assert.Equal(t, want, job, words)
	}

	for words, want := range map[string]string{
		"WORLD_SIZE=2":                               "neither torchrun nor srun",
		"OMPI_COMM_WORLD_SIZE=2":                     "OMPI_COMM_WORLD_SIZE is set",
		"PMI_SIZE=2":                                 "set RANK, LOCAL_RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT",
		torchrun + "MASTER_ADDR=[::1]:7":             "must be only a host",
		slurm + "MASTER_ADDR=127.0.0.1:7":            `MASTER_ADDR is "127.0.0.1:7", but it must be only a host`,
		torchrun + "MASTER_ADDR=head:7 MASTER_PORT=": "give the port in MASTER_PORT",
		"RANK=0":                       "WORLD_SIZE is not set",
		torchrun + "RANK=8":            "no rank 8 among 8",
		torchrun + "RANK=-1":           `RANK is "-1"`,
		torchrun + "MASTER_ADDR=":      "MASTER_ADDR is not set",
		torchrun + "MASTER_PORT=":      "MASTER_PORT is not set",
		torchrun + "MASTER_PORT=65535": "under 65535",
		slurm + "SLURM_PROCID=":        "SLURM_PROCID is not set",
		slurm + "PMI_SIZE=32":          "PMI_SIZE is set", // mpirun, whose daemons srun has started
		slurm + "SLURM_JOB_NODELIST=":  "MASTER_ADDR is not set",
	} {
		_, err := readJob(environment(words))
		assert.ErrorIs(t, err, driver.ErrInvalid, words)
		assert.ErrorContains(t, err, want, words)
	}
}

func FuzzReadJob(f *testing.F) {
	for _, seed := range []string{torchrun, slurm, slurm + "SLURM_STEP_NODELIST=[[,-]["} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, words string) {
		if job, err := readJob(environment(words)); err != nil {
			require.ErrorIs(t, err, driver.ErrInvalid)
		} else {
			require.NoError(t, checkRank(job.Rank, job.Size))
			require.True(t, job.Size == 1 || job.Addr != "", "%v", job)
		}
	})
}

func TestRankZeroKeepsToLoopbackIfTheJobDoes(t *testing.T) {
	for host, want := range map[string]string{"localhost": "localhost", "127.0.0.1": "127.0.0.1", net.IPv6loopback.String(): "::1", "head": "", "192.0.2.1": ""} {
		assert.Equal(t, want, listenHost(host))
	}
}
