package triton

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

const (
	regionsPath = "/v2/cudasharedmemory"

	maxReply   = 4 << 20
	maxMessage = 1 << 10
)

// HTTPServer is a [Server] reached over HTTP. It is safe from any goroutine, and
// needs no closing.
type HTTPServer struct {
	client *http.Client
	base   string
}

// NewHTTPServer returns the server at a URL such as "http://localhost:8000", which
// may end in a proxy's path. It sends nothing yet. Time-outs, TLS and access
// headers are the client's.
func NewHTTPServer(client *http.Client, baseURL string) (*HTTPServer, error) {
	const op = "set up Triton server"
	u, err := url.Parse(baseURL)
	switch {
	case client == nil:
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("the http.Client is nil"))
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(baseURL, "?#"):
		// The URL may hold a password, so it is not repeated.
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("the URL must look like http://localhost:8000, with no query"))
	}
	return &HTTPServer{client, strings.TrimRight(u.String(), "/")}, nil
}

// Check returns an error unless the server is up and offers CUDA shared memory.
// If it does not, the error matches [errors.ErrUnsupported].
func (s *HTTPServer) Check(ctx context.Context) error {
	var metadata struct{ Extensions []string }
	err := s.get(ctx, "/v2", &metadata)
	if err == nil && !slices.Contains(metadata.Extensions, "cuda_shared_memory") {
		err = cudaerr.Unsupported("the server does not list the extension cuda_shared_memory")
	}
	return cudaerr.Wrap("check Triton server", err)
}

// Register implements [Server].
func (s *HTTPServer) Register(ctx context.Context, r Registration) error {
	const op = "register region"
	path, err := regionPath(r.Name, "register")
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	body, err := json.Marshal(struct {
		RawHandle map[string][]byte `json:"raw_handle"`
		DeviceID  int64             `json:"device_id"`
		ByteSize  uint64            `json:"byte_size"`
	}{map[string][]byte{"b64": r.RawHandle}, r.DeviceID, r.ByteSize})
	if err == nil {
		_, err = s.do(ctx, http.MethodPost, path, body)
	}
	return cudaerr.Wrap(op, err)
}

// Unregister implements [Server]. The empty name, which to Triton would mean
// the regions of every client, is an error.
func (s *HTTPServer) Unregister(ctx context.Context, name string) error {
	path, err := regionPath(name, "unregister")
	if err == nil {
		_, err = s.do(ctx, http.MethodPost, path, nil)
	}
	return cudaerr.Wrap("unregister region", err)
}

// Status implements [Server].
func (s *HTTPServer) Status(ctx context.Context, name string) (Status, error) {
	const op = "read region status"
	var list []Status
	path, err := regionPath(name, "status")
	if err == nil {
		err = s.get(ctx, path, &list)
	}
	if err == nil && (len(list) != 1 || list[0].Name != name) {
		err = fmt.Errorf("the server's reply does not describe the region %q", name)
	}
	if err != nil {
		return Status{}, cudaerr.Wrap(op, err)
	}
	return list[0], nil
}

// Regions lists the CUDA regions of all the server's clients.
func (s *HTTPServer) Regions(ctx context.Context) ([]Status, error) {
	var list []Status
	if err := s.get(ctx, regionsPath+"/status", &list); err != nil {
		return nil, cudaerr.Wrap("list regions", err)
	}
	return list, nil
}

func regionPath(name, action string) (string, error) {
	return regionsPath + "/region/" + name + "/" + action, checkHTTPName(name)
}

// checkHTTPName returns an error unless name can be sent in a URL unchanged.
// Triton does not percent-decode the path, so an escaped name would be registered
// in that form, and inference requests would not find it.
func checkHTTPName(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if u, err := url.Parse("/" + name); err != nil || u.EscapedPath() != "/"+name {
		return cudaerr.Invalid("the region name %q needs escaping in a URL, which Triton does not decode; "+
			"use ASCII letters, digits and -._~!$&'()*+,;=:@[]", name)
	}
	return nil
}

func (s *HTTPServer) get(ctx context.Context, path string, result any) error {
	reply, err := s.do(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(reply, result); err != nil {
		return fmt.Errorf("the reply is not what Triton sends: %w", err)
	}
	return nil
}

func (s *HTTPServer) do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	if s == nil || s.client == nil {
		return nil, cudaerr.Invalid("the server is nil or did not come from NewHTTPServer")
	}
	if err := core.ContextErr(ctx); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, s.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, &HTTPError{response.StatusCode, errorMessage(reply)}
	case err != nil:
		return nil, fmt.Errorf("reading the reply: %w", err)
	case len(reply) > maxReply:
		return nil, fmt.Errorf("the reply is longer than %d bytes", maxReply)
	}
	return reply, nil
}

// errorMessage returns the text of Triton's {"error": ...}, or else the reply itself.
func errorMessage(reply []byte) string {
	var parsed struct{ Error string }
	if json.Unmarshal(reply, &parsed) == nil && parsed.Error != "" {
		reply = []byte(parsed.Error)
	}
	reply = bytes.TrimSpace(reply)
	return string(reply[:min(len(reply), maxMessage)])
}
