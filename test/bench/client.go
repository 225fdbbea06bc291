package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/server/admin"
)

// readConcurrency is the number of files that are read concurrently.
const readConcurrency = 4

// The namespaces.
const liveNamespace, committedNamespace = "kafka", "committed"

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: readConcurrency, DisableCompression: true}}

// A client reads one table, as an engine would.
type client struct {
	node
	table topicSpec
	// growing is true if the topic may have more than table.records records.
	growing bool
	// authorize adds credentials to a request, unless it is nil.
	authorize func(*http.Request) error
}

var errNotReady = errors.New("not ready")

// get passes the body of a path, or of an s3:// location, to read.
func (c client) get(ctx context.Context, path, byteRange string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+strings.TrimPrefix(path, "s3:/"), nil)
	if err != nil {
		return err
	}
	if byteRange != "" {
		request.Header.Set("Range", "bytes="+byteRange)
	}
	if c.authorize != nil {
		if err := c.authorize(request); err != nil {
			return err
		}
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }() // the body is only read
	if response.StatusCode < http.StatusMultipleChoices {
		return read(response.Body)
	}
	cause, _ := io.ReadAll(response.Body) // the status is reported even if this fails
	err = fmt.Errorf("GET %s: %s: %s", path, response.Status, cause)
	if response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusNotFound {
		return fmt.Errorf("%w: %w", errNotReady, err)
	}
	return err
}

func (c client) getBody(ctx context.Context, path string) (body []byte, err error) {
	err = c.get(ctx, path, "", func(r io.Reader) (err error) {
		body, err = io.ReadAll(r)
		return err
	})
	return body, err
}

func (c client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.getBody(ctx, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

type snapshot struct {
	ID      int64  `json:"snapshot-id"`
	List    string `json:"manifest-list"`
	Summary struct {
		Rows int `json:"total-records,string"`
	}
}

type tableSchema struct {
	ID     int `json:"schema-id"`
	Fields []schemaField
}

type schemaField struct {
	Name string
	// Type is a string for a primitive type, and an object for a nested one.
	Type any
}

func (c client) getLoadPath(namespace string) string {
	return "/v1/namespaces/" + namespace + "/tables/" + c.table.name
}

// A loadResponse is the subset of the Iceberg REST LoadTableResult that the benchmarks use.
type loadResponse struct {
	Config   map[string]string
	Metadata struct {
		Current       int64 `json:"current-snapshot-id"`
		Snapshots     []snapshot
		CurrentSchema int `json:"current-schema-id"`
		Schemas       []tableSchema
	}
	// elapsed is the time until the last response byte, excluding parsing.
	elapsed time.Duration
}

func (c client) loadTable(ctx context.Context, namespace string) (response loadResponse, err error) {
	startTime := time.Now()
	body, err := c.getBody(ctx, c.getLoadPath(namespace))
	response.elapsed = time.Since(startTime)
	if err == nil {
		err = json.Unmarshal(body, &response)
	}
	return response, err
}

// loadSnapshot returns the table's current snapshot.
func (c client) loadSnapshot(ctx context.Context, namespace string) (snapshot, error) {
	response, err := c.loadTable(ctx, namespace)
	if err != nil {
		return snapshot{}, err
	}
	return response.getCurrentSnapshot()
}

func (response loadResponse) getCurrentSnapshot() (snapshot, error) {
	for _, s := range response.Metadata.Snapshots {
		if s.ID == response.Metadata.Current {
			return s, nil
		}
	}
	return snapshot{}, errors.New("a load has no current snapshot")
}

// waitForFiles returns the table's files once a load succeeds. That load must have every record, decoded.
func (c client) waitForFiles(ctx context.Context, namespace string) ([]file, error) {
	for {
		s, err := c.loadSnapshot(ctx, namespace)
		if err == nil {
			return c.listFiles(ctx, s)
		}
		if !errors.Is(err, errNotReady) {
			return nil, err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// waitUntilIndexed waits for the table, and then for its first durable snapshot, which seals
// the open segments. Otherwise the next process would index those again, and a
// read would find them in its cache.
func (c client) waitUntilIndexed(ctx context.Context) error {
	_, err := c.waitForFiles(ctx, liveNamespace)
	if err == nil {
		_, err = c.waitForFiles(ctx, committedNamespace)
	}
	return err
}

// readAllFiles reads every data file whole.
func (c client) readAllFiles(ctx context.Context) error {
	return c.forEachFile(ctx, func(ctx context.Context, f file) error { return c.readRange(ctx, f.Path, 0, f.Size) })
}

// readSegmentPrefixes reads the first 16 bytes of every segment, which forces the node to rebuild each one.
func (c client) readSegmentPrefixes(ctx context.Context) error {
	return c.forEachFile(ctx, func(ctx context.Context, f file) error {
		for _, offset := range f.Segments {
			if err := c.readRange(ctx, f.Path, offset, 16); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c client) forEachFile(ctx context.Context, read func(context.Context, file) error) error {
	files, err := c.waitForFiles(ctx, liveNamespace)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readConcurrency)
	for _, f := range files {
		group.Go(func() error { return read(ctx, f) })
	}
	return group.Wait()
}

func (c client) readRange(ctx context.Context, path string, offset, size int64) error {
	return c.get(ctx, path, fmt.Sprintf("%d-%d", offset, offset+size-1), func(r io.Reader) error {
		// The wrapper hides io.Discard's ReadFrom, whose small reads would cost the client and the server more CPU.
		n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r, make([]byte, min(size, 1<<20)))
		if err == nil && n != size {
			return fmt.Errorf("read %d bytes of %s, expected %d", n, path, size)
		}
		return err
	})
}

// checkRebuilt fails unless the process has rebuilt as many segments as the table has.
func (c client) checkRebuilt(ctx context.Context) error {
	files, err := c.waitForFiles(ctx, liveNamespace)
	if err != nil {
		return err
	}
	rebuilt, err := c.getMetric(ctx, rebuiltSegments)
	if segments := countSegments(files); err == nil && int(rebuilt) < segments {
		return fmt.Errorf("the read was not cold: it rebuilt %d of %d segments", int(rebuilt), segments)
	}
	return err
}

func countSegments(files []file) (segments int) {
	for _, f := range files {
		segments += len(f.Segments)
	}
	return segments
}

// addTable adds the topic as a table with the given settings.
func (c client) addTable(ctx context.Context, settings admin.Patch) error {
	settings.Topic = c.table.name
	return (&admin.Client{URL: c.url, HTTP: httpClient}).Call(ctx, http.MethodPost, admin.BuildTablePath(), settings, new(admin.Status))
}

func (c client) getStatus(ctx context.Context) (status admin.Status, err error) {
	err = c.getJSON(ctx, admin.BuildTablePath(c.table.name), &status)
	return status, err
}
