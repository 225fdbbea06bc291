package upgrade_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

const release = "b0d8d4f"

// An upgradedNode runs the current code on a copy of a fixture. It runs no background jobs.
type upgradedNode struct {
	fixture
	t         *testing.T
	directory string
	env       *servertest.Environment
	node      *servertest.Node
	client    *servertest.Client
}

func startUpgradedNode(t *testing.T) *upgradedNode {
	return openFixture(t, release, servertest.UsesPostgres)
}

func openFixture(t *testing.T, name string, isPostgres bool) *upgradedNode {
	u := &upgradedNode{t: t, directory: getFixtureDirectory(name, isPostgres)}
	servertest.RequireNoError(t, json.Unmarshal(readFile(t, u.directory, "fixture.json"), &u.fixture))
	// kfake takes topic ids only from a data directory.
	kafkaDirectory := t.TempDir()
	writeJSON(t, filepath.Join(kafkaDirectory, "meta.json"), map[string]any{"version": 1, "cluster_id": "fixture"})
	writeJSON(t, filepath.Join(kafkaDirectory, "topics.json"), map[string]any{"version": 1, "topics": u.Topics})
	u.env = servertest.NewEnvironment(t, kfake.DataDir(kafkaDirectory))
	u.env.Clock.Set(u.Time)
	for _, s := range u.Schemas {
		if id := u.env.Registry.Register(s.Subject, s.Schema.Type, s.Schema.Schema, s.Schema.References...); id != s.ID {
			t.Fatalf("a schema of subject %s has id %d, expected %d", s.Subject, id, s.ID)
		}
	}
	u.replaySteps(u.Steps)

	dataDirectory := t.TempDir()
	servertest.RequireNoError(t, os.CopyFS(dataDirectory, os.DirFS(u.directory)))
	if isPostgres {
		conn, err := pgx.Connect(t.Context(), u.env.Postgres)
		servertest.RequireNoError(t, err)
		_, err = conn.Exec(t.Context(), string(readFile(t, u.directory, "dump.sql")))
		servertest.RequireNoError(t, errors.Join(err, conn.Close(t.Context())))
	}
	u.node = u.env.StartNode(servertest.WithManualJobs, func(s *servertest.Setup) {
		s.Auth, s.DataDir = true, dataDirectory
		if isPostgres {
			s.Warehouse = filepath.Join(dataDirectory, "warehouse")
		} else {
			s.Postgres = ""
		}
	})
	u.client = newClient(t, u.node.URL, u.Clients["admin"])
	return u
}

func (u *upgradedNode) replaySteps(steps []step) {
	for _, s := range steps {
		for i, offset := range applyStep(u.t, u.env, s) {
			if offset != s.Records[i].Offset {
				u.t.Fatalf("a record of topic %s has offset %d, expected %d", s.Topic, offset, s.Records[i].Offset)
			}
		}
	}
}

func (u *upgradedNode) restart(options ...servertest.Option) {
	u.node.Restart(options...)
	u.client.URL = u.node.URL
}

// runMaintenance runs each background job of each table once.
func (u *upgradedNode) runMaintenance() {
	ctx := u.t.Context()
	servertest.RequireNoError(u.t, u.node.Server.GetManager().DiscoverTables(ctx))
	for name := range u.Statuses {
		m := u.node.GetTable(name)
		servertest.RequireNoError(u.t, errors.Join(m.Snapshots.Commit(ctx), m.Retention.TrimTable(ctx), m.Assembly.RedecodeRows(ctx), m.Assembly.Run(ctx),
			m.Retention.FollowCompaction(ctx), m.Retention.ExpireSnapshots(ctx), m.Retention.CollectGarbage(ctx)))
	}
}

func (u *upgradedNode) checkPaths() {
	u.t.Helper()
	for line := range strings.Lines(string(readFile(u.t, u.directory, "paths.sha256"))) {
		expected, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if hash, err := hashObject(u.client, path); err != nil || hash != expected {
			u.t.Errorf("%s has hash %s, expected %s (error %v)", path, hash, expected, err)
		}
	}
}

// flagMismatch adds the flag of mapping version 2 to the one row whose value the release left in _kafka_extra.
var flagMismatch = strings.NewReplacer(
	`"_kafka_error":null,"_kafka_extra":"{\"id\"`, `"_kafka_error":"value: flagged, see _kafka_extra: id","_kafka_extra":"{\"id\"`)

func (u *upgradedNode) checkScans(scans map[string]lineNumbers) {
	u.t.Helper()
	lines := strings.Split(string(readFile(u.t, u.directory, "rows.jsonl")), "\n")
	for _, scan := range slices.Sorted(maps.Keys(scans)) {
		var expected []string
		for field := range strings.FieldsSeq(string(scans[scan])) {
			number, err := strconv.Atoi(field)
			servertest.RequireNoError(u.t, err)
			expected = append(expected, lines[number])
		}
		if !strings.HasPrefix(scan, "committed.") { // whose snapshot in the fixture has mapping version 1
			for i := range expected {
				expected[i] = flagMismatch.Replace(expected[i])
			}
		}
		if diff := cmp.Diff(expected, scanRows(u.t, u.client, scan)); diff != "" {
			u.t.Errorf("the rows of %s differ (-expected +actual):\n%s", scan, diff)
		}
	}
}

// checkStatuses ignores the number of saved rows if mayHaveSaved is set and it has not decreased.
func (u *upgradedNode) checkStatuses(mayHaveSaved bool) {
	u.t.Helper()
	for name, expected := range u.Statuses {
		status := getStatus(u.t, u.client, name)
		if mayHaveSaved && expected.History != "off" {
			status.HistoryRows = min(status.HistoryRows, expected.HistoryRows)
		} else if mayHaveSaved {
			status.HistoryRows = expected.HistoryRows // compaction deletes rows
		}
		if diff := cmp.Diff(expected, status); diff != "" {
			u.t.Errorf("the status of %s differs (-expected +actual):\n%s", name, diff)
		}
	}
}

// checkWarehouseFiles allows a file to be missing only if mayBeCollected is set. None but the version hint may change.
func (u *upgradedNode) checkWarehouseFiles(mayBeCollected bool) {
	u.t.Helper()
	servertest.RequireNoError(u.t, fs.WalkDir(os.DirFS(u.directory), "warehouse", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "version-hint.text" {
			return err
		}
		data, err := os.ReadFile(filepath.Join(u.node.Setup.DataDir, path))
		if mayBeCollected && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && !bytes.Equal(data, readFile(u.t, u.directory, path)) {
			u.t.Errorf("%s was overwritten", path)
		}
		return err
	}))
}

func TestReleasedStateOpensWithoutLoss(t *testing.T) {
	u := startUpgradedNode(t)
	u.checkPaths()
	u.checkStatuses(false)
	u.checkScans(u.Scans)
	u.checkWarehouseFiles(false)
	if _, err := u.client.LoadTable("kafka", "removed"); servertest.GetStatus(err) != http.StatusNotFound {
		t.Errorf("the load of a removed table returned %v, expected status 404", err)
	}
}

func TestReleasedCredentialsRetainTheirGrants(t *testing.T) {
	u := startUpgradedNode(t)
	reader, monitor := newClient(t, u.node.URL, u.Clients["reader"]), newClient(t, u.node.URL, u.Clients["monitor"])
	for _, scan := range []string{"kafka.orders", "kafka.logs_text"} {
		if !slices.Equal(scanRows(t, reader, scan), scanRows(t, u.client, scan)) {
			t.Errorf("the client reader has other rows of %s than the client admin", scan)
		}
	}
	const tables = "/v1/namespaces/kafka/tables/"
	for _, c := range []struct {
		client   *servertest.Client
		path     string
		expected int // 0 for a success
	}{
		{reader, tables + "payments", http.StatusNotFound},
		{reader, "/metrics", http.StatusForbidden},
		{monitor, "/metrics", 0},
		{monitor, tables + "orders", http.StatusNotFound},
		{u.node.Client, tables + "orders", http.StatusUnauthorized},
	} {
		if _, err := c.client.Do(http.MethodGet, c.path, nil); servertest.GetStatus(err) != c.expected || (err == nil) != (c.expected == 0) {
			t.Errorf("GET %s returned %v, expected status %d", c.path, err, c.expected)
		}
	}
}

func TestNewRecordsContinueReleasedTables(t *testing.T) {
	u := startUpgradedNode(t)
	u.replaySteps(u.Continuation)
	liveScans := maps.Clone(u.ContinuedScans) // committed gets the newest columns only with its next snapshot
	maps.DeleteFunc(liveScans, func(scan string, _ lineNumbers) bool { return strings.HasPrefix(scan, "committed.") })
	u.checkScans(liveScans)
	u.runMaintenance()
	_, err := u.client.Do(http.MethodPost, admin.BuildTablePath("orders", "flush"), nil)
	servertest.RequireNoError(t, err)
	u.restart()
	u.checkPaths()
	u.checkScans(u.ContinuedScans)
	u.checkWarehouseFiles(false)

	// The old snapshots expire, and then their files are collected. Kafka retains none of the flushed records.
	servertest.RequireNoError(t, u.env.Kafka.DeleteRecords("orders", 0, -1))
	for range 3 {
		u.env.Clock.Advance(25 * time.Hour)
		u.runMaintenance()
	}
	u.restart()
	u.checkScans(u.ContinuedScans)
	u.checkStatuses(true)
	u.checkWarehouseFiles(true)
}

func TestReleasedHistoryCanBeAttachedAfterTheUpgrade(t *testing.T) {
	u := startUpgradedNode(t)
	u.runMaintenance()
	u.node.Stop()
	u.node = u.env.StartNode(servertest.WithManualJobs, func(s *servertest.Setup) {
		s.Topics, s.Postgres, s.Warehouse = nil, "", filepath.Join(u.node.Setup.DataDir, "warehouse")
	})
	u.client = u.node.Client
	attachment := admin.AttachRequest{Location: "orders-" + u.Statuses["orders"].UUID}
	servertest.RequireNoError(t, u.node.NewAdminClient().Call(t.Context(), http.MethodPost, "/api/attach", attachment, new(admin.Status)))
	u.replaySteps(u.Continuation)
	u.checkScans(map[string]lineNumbers{"kafka.orders": u.ContinuedScans["kafka.orders"]})
}
