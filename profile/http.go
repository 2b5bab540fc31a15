package profile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
)

const (
	defaultSeconds = "5"

	// finishWithin is how long a request waits for recorded work after its seconds have passed.
	finishWithin = 5 * time.Second
)

const index = `memory                a pprof profile of GPU and pinned memory, by Go stack
time?seconds=5        a pprof profile of GPU time, by kernel and Go stack
timeline?seconds=5    a timeline for https://ui.perfetto.dev
`

// ServeHTTP serves the profiles, under whichever path the Profiler is mounted at:
//
//	memory               as WriteMemory writes it
//	time?seconds=5       a recording of up to 60 seconds, as WriteTime writes it
//	timeline?seconds=5   the same, as WriteTimeline writes it
//
// A path that ends in a slash lists them. Profiles show the program's functions and files, and
// a recording slows it a little, so serve them only to those who may debug it.
func (p *Profiler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if req.Method != http.MethodGet {
		w.Header().Set("Allow", http.MethodGet)
		http.Error(w, "profiles are fetched with GET", http.StatusMethodNotAllowed)
		return
	}
	switch name := path.Base(req.URL.Path); {
	case req.URL.Path == "" || strings.HasSuffix(req.URL.Path, "/"):
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, index)
	case name == "memory":
		serveFile(w, "gpu-memory.pb.gz", p.WriteMemory)
	case name == "time":
		p.serveRecording(w, req, "gpu-time.pb.gz", (*Recording).WriteTime)
	case name == "timeline":
		p.serveRecording(w, req, "gpu-timeline.json", (*Recording).WriteTimeline)
	default:
		http.Error(w, "no such profile; there are:\n\n"+index, http.StatusNotFound)
	}
}

func (p *Profiler) serveRecording(w http.ResponseWriter, req *http.Request, file string, write func(*Recording, io.Writer) error) {
	seconds, err := strconv.ParseFloat(cmp.Or(req.FormValue("seconds"), defaultSeconds), 64)
	if valid := err == nil && seconds > 0 && seconds <= defaultLength.Seconds(); !valid {
		fail(w, http.StatusBadRequest, fmt.Errorf("seconds must be a number above 0 and at most %v", defaultLength.Seconds()))
		return
	}
	length := time.Duration(seconds * float64(time.Second))
	if server, ok := req.Context().Value(http.ServerContextKey).(*http.Server); ok && server.WriteTimeout > 0 {
		// If this is not supported, the server's time-out stands.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + finishWithin + server.WriteTimeout))
	}

	r, err := p.Record()
	switch {
	case errors.Is(err, errRecording):
		fail(w, http.StatusConflict, err)
		return
	case err != nil:
		fail(w, http.StatusInternalServerError, err)
		return
	}
	select {
	case <-time.After(length):
	case <-req.Context().Done():
	case <-r.complete: // the profiler was closed
	}
	ctx, cancel := context.WithTimeout(req.Context(), finishWithin)
	defer cancel()
	_ = r.Stop(ctx) // what has finished is still worth having, and the file says what has not
	serveFile(w, file, func(w io.Writer) error { return write(r, w) })
}

func serveFile(w http.ResponseWriter, name string, write func(io.Writer) error) {
	var file bytes.Buffer
	if err := write(&file); err != nil {
		fail(w, http.StatusInternalServerError, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	_, _ = file.WriteTo(w) // a client that has gone cannot be told
}

func fail(w http.ResponseWriter, status int, err error) {
	w.Header().Set("X-Go-Pprof", "1") // has go tool pprof show the text
	http.Error(w, err.Error(), status)
}
