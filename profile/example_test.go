package profile_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/profile"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	dev := must(must(cudatest.New()).Open(0)) // simulated; a program calls driver.Open
	defer dev.Close()
	s := must(dev.NewStream())

	p := must(profile.New(dev))
	recording := must(p.Record())
	step := profile.Begin(s, "step")
	buf := must(alloc.Make[float32](s, 1<<20))
	defer buf.Close()
	step.End()
	check(recording.Stop(context.Background()))

	// A program writes these to files, for "go tool pprof" and for Perfetto.
	check(p.WriteMemory(io.Discard))
	check(recording.WriteTime(io.Discard))
	check(recording.WriteTimeline(io.Discard))
	fmt.Println(recording.Dropped(), "dropped")
	// Output: 0 dropped
}

func ExampleProfiler_ServeHTTP() {
	dev := must(must(cudatest.New()).Open(0)) // simulated; a program calls driver.Open
	defer dev.Close()
	mux := http.NewServeMux()
	mux.Handle("/debug/gpu/", must(profile.New(dev)))

	// "go tool pprof http://localhost:8080/debug/gpu/memory" makes this request.
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/debug/gpu/memory", nil))
	fmt.Println(response.Code)
	// Output: 200
}
