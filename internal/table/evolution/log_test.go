package evolution_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// newNodeLogs returns one log per node, all for the same table in one database.
func newNodeLogs(t *testing.T, nodeCount int) (logs []*evolution.Log) {
	t.Helper()
	s, err := store.OpenSQLite(t.TempDir())
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, s.Close()) })
	requireNoError(t, s.Migrate(t.Context()))
	requireNoError(t, s.CreateTables(t.Context(), []store.Table{{ID: "id", Name: "events", Topic: "events", State: store.Serving, Settings: "{}"}}, nil, time.Now()))
	for range nodeCount {
		logs = append(logs, evolution.NewLog("id", "events", s, nil))
	}
	return logs
}

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func evolveMapping(t *testing.T, log *evolution.Log, value string) (*decode.Mapping, error) {
	return evolveMappingForRecord(t, log, &kafka.Record{Value: []byte(value)})
}

// evolveMappingForRecord evolves the mapping for record as an indexer does, and returns the final mapping.
func evolveMappingForRecord(t *testing.T, log *evolution.Log, record *kafka.Record, sample ...kafka.Record) (*decode.Mapping, error) {
	for m := log.GetLatestMapping(); ; {
		requirements := m.NewRows().StageRow(0, record)
		if len(requirements) == 0 {
			return m, nil
		}
		next, err := log.EvolveMapping(t.Context(), m, evolution.UnmappedRecord{Record: record, Requirements: requirements, SampleRecords: func(bool) ([]kafka.Record, error) { return sample, nil }})
		if err != nil || next == m {
			return m, err
		}
		m = next
	}
}

func TestNodesThatEvolveConcurrentlyAgreeOnEveryRevision(t *testing.T) {
	const nodeCount, keyCount = 4, 5
	logs := newNodeLogs(t, nodeCount)
	var group errgroup.Group
	for node, log := range logs {
		group.Go(func() error {
			for key := range keyCount {
				name := fmt.Sprintf("key_%d_%d", node, key)
				if m, err := evolveMapping(t, log, fmt.Sprintf(`{%q:1}`, name)); err != nil {
					return err
				} else if m.Columns.FindColumn(name) == nil {
					return fmt.Errorf("key %s has no column", name)
				}
			}
			return nil
		})
	}
	requireNoError(t, group.Wait())
	for revision := range int32(nodeCount*keyCount + 1) {
		first, err := logs[0].GetMapping(t.Context(), revision)
		requireNoError(t, err)
		for _, log := range logs[1:] {
			other, err := log.GetMapping(t.Context(), revision)
			requireNoError(t, err)
			if !other.Columns.HasSameColumns(first.Columns) || other.SchemaID != first.SchemaID || len(other.Columns.Values) != int(revision) {
				t.Fatalf("revision %d is %v on one node and %v on another", revision, first.Columns, other.Columns)
			}
		}
	}
}

func TestNodeWithAStaleMappingDoesNotDetectTheFormatAgain(t *testing.T) {
	logs := newNodeLogs(t, 2)
	applyValueOverride(t, logs[0], evolution.FormatOverride{Format: decode.Text})
	m, err := evolveMapping(t, logs[1], `{"id":1}`)
	requireNoError(t, err)
	if m.Formats[decode.Value] != decode.Text || m.Revision != 1 {
		t.Errorf("revision = %d and formats = %v, expected revision 1 with the value format text", m.Revision, m.Formats)
	}
}

func TestRecordThatDoesNotChangeTheMappingStoresNoRevision(t *testing.T) {
	log := newNodeLogs(t, 1)[0]
	for _, value := range []string{`{"id":1}`, `{"id":"x"}`, `{"other":null}`, `{"12345":1}`, "hello", "\x00\x00\x00\x00\x07"} {
		m, err := evolveMapping(t, log, value)
		requireNoError(t, err)
		if m.Revision != 1 {
			t.Fatalf("revision after value %q = %d, expected 1", value, m.Revision)
		}
	}
}

// A flakyStorage fails to store missing schemas while err is set.
type flakyStorage struct {
	evolution.Storage
	err     error
	missing []string
}

func (s *flakyStorage) SetSchemaMissing(_ context.Context, _, name string, _ bool) error {
	if s.err == nil {
		s.missing = append(s.missing, name)
	}
	return s.err
}

func TestMissingSchemaIsStoredAfterTheDatabaseRecovers(t *testing.T) {
	storage := &flakyStorage{err: errors.New("the database is unreachable")}
	log := evolution.NewLog("id", "events", storage, nil)
	for id := range byte(100) {
		if _, err := evolveMapping(t, log, string([]byte{0, 0, 0, 0, id})); !errors.Is(err, storage.err) {
			t.Fatalf("schema %d: %v", id, err)
		}
	}
	storage.err = nil
	evolveMappingForAll(t, log, "\x00\x00\x00\x00\x07")
	if !slices.Equal(storage.missing, []string{"id 7"}) {
		t.Errorf("stored missing schemas = %q, expected only id 7", storage.missing)
	}
}

func applyValueOverride(t *testing.T, log *evolution.Log, override evolution.FormatOverride) {
	t.Helper()
	_, err := log.ApplySettings(t.Context(), func(context.Context) (evolution.Settings, error) {
		return evolution.NewSettings([2]evolution.FormatOverride{decode.Value: override}, nil, ""), nil
	})
	requireNoError(t, err)
}
