package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/profile"
)

const maxBody = 16 << 20

type service struct {
	gpu      *gpu // nil if there is none
	timeout  time.Duration
	profiler *profile.Profiler // nil unless it was asked for
}

type reply struct {
	On     string    `json:"on"`
	Values []float32 `json:"values"`
}

func (s *service) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /softsign", s.softsign)
	mux.HandleFunc("GET /healthz", s.health)
	if s.profiler != nil {
		mux.Handle("/debug/gpu/", s.profiler)
	}
	return mux
}

func (s *service) softsign(w http.ResponseWriter, r *http.Request) {
	var x []float32
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&x); err != nil {
		http.Error(w, "want a JSON array of numbers: "+err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), s.timeout)
	defer cancel()

	on, err := s.compute(ctx, x)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply{on, x}) // fails only if the client has left
	}
}

// compute uses the CPU if there is no GPU, or no room on it.
func (s *service) compute(ctx context.Context, x []float32) (on string, err error) {
	if s.gpu != nil {
		if err := s.gpu.softsign(ctx, x); !errors.Is(err, driver.ErrOutOfMemory) {
			return "gpu", err
		}
	}
	return "cpu", runSoftsign(threadsFor(x), x)
}

// health is a liveness probe: after a kernel fault only a restart helps.
func (s *service) health(w http.ResponseWriter, _ *http.Request) {
	if s.gpu != nil {
		if err := s.gpu.dev.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}
