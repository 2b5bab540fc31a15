package collective

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Job is this process's place among those that a launcher has started.
type Job struct {
	Rank, Size int

	// LocalRank is its number among the processes of this host, and so usually its GPU's ordinal.
	LocalRank int

	// Addr is the host and port at which rank 0 hands out the communicator's ID.
	Addr string
}

// JobFromEnv reads the variables that torchrun sets, or if there are none, those of Slurm's srun:
//
//	           torchrun       Slurm
//	Rank       RANK           SLURM_PROCID
//	Size       WORLD_SIZE     SLURM_STEP_NUM_TASKS
//	LocalRank  LOCAL_RANK     SLURM_LOCALID
//	the host   MASTER_ADDR    MASTER_ADDR, or else the first of the step's nodes
//	the port   MASTER_PORT+1  MASTER_PORT+1, or else one for the job and step
//
// That port is 20000 + (16·SLURM_JOB_ID + SLURM_STEP_ID) mod 10000. torchrun itself listens on
// MASTER_PORT. PURECUDA_RENDEZVOUS, as host:port, replaces Addr.
//
// A process that no launcher has started is the only rank of its job, in a Slurm batch script too.
// One from mpirun gets an error.
func JobFromEnv() (Job, error) {
	job, err := readJob(func(name string) string { return strings.TrimSpace(os.Getenv(name)) })
	if err != nil {
		return Job{}, cudaerr.Wrap("read job from environment", err)
	}
	return job, nil
}

func readJob(getenv func(string) string) (job Job, err error) {
	// number reads a variable, and records the first error.
	number := func(name string) int {
		text := getenv(name)
		n, parseErr := strconv.ParseUint(text, 10, 31)
		if text == "" {
			err = cmp.Or(err, cudaerr.Invalid("%s is not set", name))
		} else if parseErr != nil {
			err = cmp.Or(err, cudaerr.Invalid("%s is %.20q, which is not a whole number from 0 to 2³¹-1", name, text))
		}
		return int(n)
	}

	host, slurm := getenv("MASTER_ADDR"), false
	switch {
	case getenv("RANK") != "":
		job = Job{Rank: number("RANK"), Size: number("WORLD_SIZE")}
		if getenv("LOCAL_RANK") != "" { // launchers that give each process a host leave it out
			job.LocalRank = number("LOCAL_RANK")
		}
	case getenv("SLURM_STEP_NUM_TASKS") != "": // a batch script has the other variables, but not this one
		job = Job{Rank: number("SLURM_PROCID"), Size: number("SLURM_STEP_NUM_TASKS"), LocalRank: number("SLURM_LOCALID")}
		err = cmp.Or(err, checkNoOtherLauncher(getenv, job.Size, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"))
		host, slurm = cmp.Or(host, firstNode(cmp.Or(getenv("SLURM_STEP_NODELIST"), getenv("SLURM_JOB_NODELIST")))), true
	default:
		job = Job{Size: 1}
		err = checkNoOtherLauncher(getenv, job.Size, "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
	}
	if err = cmp.Or(err, checkRank(job.Rank, job.Size)); err != nil {
		return job, err
	}

	if job.Addr = getenv("PURECUDA_RENDEZVOUS"); job.Addr != "" || job.Size == 1 {
		return job, nil
	}
	var port int
	if slurm && getenv("MASTER_PORT") == "" {
		// Steps of one job can run side by side. Slurm's special steps have numbers near 2³².
		step, _ := strconv.ParseUint(getenv("SLURM_STEP_ID"), 10, 32)
		port = 20000 + (number("SLURM_JOB_ID")%10000*16+int(step%10000))%10000
	} else if port = number("MASTER_PORT") + 1; port < 1 || port > 65535 {
		err = cmp.Or(err, cudaerr.Invalid("MASTER_PORT must be under 65535, since the port after it is used"))
	}
	if host == "" {
		err = cmp.Or(err, cudaerr.Invalid("MASTER_ADDR is not set"))
	}
	if _, _, splitErr := net.SplitHostPort(host); splitErr == nil { // a bare IPv6 address does not split
		return job, cudaerr.Invalid("MASTER_ADDR is %.80q, but it must be only a host; give the port in MASTER_PORT", host)
	}
	job.Addr = net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
	return job, err
}

// checkNoOtherLauncher returns an error if one of the variables gives the job another size. The
// processes of a launcher that is not understood would otherwise all take the same rank.
func checkNoOtherLauncher(getenv func(string) string, size int, names ...string) error {
	for _, name := range names {
		if other := getenv(name); other != "" && other != strconv.Itoa(size) {
			return cudaerr.Invalid("%s is set, but neither torchrun nor srun started this process; set RANK, LOCAL_RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT as torchrun does", name)
		}
	}
	return nil
}

// firstNode returns gpu07-a1 for Slurm's list "gpu[07-09,12]-a[1,2],other".
func firstNode(list string) string {
	var name strings.Builder
	for {
		i := strings.IndexAny(list, ",[")
		if i < 0 {
			return name.String() + list
		}
		if name.WriteString(list[:i]); list[i] == ',' {
			return name.String()
		}
		var ranges string
		ranges, list, _ = strings.Cut(list[i+1:], "]")
		first, _, _ := strings.Cut(strings.ReplaceAll(ranges, "-", ","), ",")
		name.WriteString(first)
	}
}
