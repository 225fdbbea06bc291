package evolution

import (
	"context"
	"slices"
	"sync"

	"github.com/frazil-io/frazil/registry"
)

// Storage persists a log's revisions. It is a [store.Store], except in previews.
type Storage interface {
	ListRevisions(ctx context.Context, table string, after int32) ([][]byte, error)
	AddRevision(ctx context.Context, table string, number int32, body []byte) error
	ListMissingSchemas(ctx context.Context, table string) ([]string, error)
	SetSchemaMissing(ctx context.Context, table, name string, missing bool) error
	RequireWriteVersion(ctx context.Context, version int) error
}

// NewMemoryLog returns a log that evolves like any other, but stores its revisions only in memory.
func NewMemoryLog(topic string, r *registry.Client) *Log {
	return NewLog("", topic, new(memoryStorage), r)
}

type memoryStorage struct {
	mu     sync.Mutex
	bodies [][]byte
}

func (s *memoryStorage) ListRevisions(_ context.Context, _ string, after int32) ([][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bodies[after:]), nil
}

// AddRevision cannot conflict, because only one log uses s and it serializes its edits.
func (s *memoryStorage) AddRevision(_ context.Context, _ string, _ int32, body []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bodies = append(s.bodies, body)
	return nil
}

func (*memoryStorage) ListMissingSchemas(context.Context, string) ([]string, error) { return nil, nil }

func (*memoryStorage) SetSchemaMissing(context.Context, string, string, bool) error { return nil }

func (*memoryStorage) RequireWriteVersion(context.Context, int) error { return nil }
