//go:build fixture

package upgrade_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/auth"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

var (
	binaryFlag  = flag.String("binary", "", "the absolute path of the frazil binary that writes the fixture")
	releaseFlag = flag.String("release", "", "the commit that -binary was built from")
)

// jobWaitTime is long enough for a node to acquire its leases and run each job. No API reports that.
const jobWaitTime = 8 * time.Second

// A generator drives a released binary, through its command line and HTTP only.
type generator struct {
	fixture
	producer
	t               *testing.T
	env             *servertest.Environment
	dataDirectory   string
	outputDirectory string
	client          *servertest.Client
	stopNode        func()
	nextID          int64
	hashes          map[string]string // by path
	rows            []string
}

func (g *generator) newCommand(arguments ...string) *exec.Cmd {
	command := exec.Command(*binaryFlag, arguments...)
	command.Env, command.Stderr = []string{"FRAZIL_DATA_DIR=" + g.dataDirectory, "FRAZIL_POSTGRES=" + g.env.Postgres}, g.t.Output()
	return command
}

func (g *generator) addClient(name, grant string) {
	output, err := g.newCommand("client", "--json", "add", name, grant).Output()
	servertest.RequireNoError(g.t, err)
	var client auth.ClientCredentials
	servertest.RequireNoError(g.t, json.Unmarshal(output, &client))
	g.Clients[name] = client
}

func (g *generator) startNode(flags ...string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.RequireNoError(g.t, err)
	servertest.RequireNoError(g.t, listener.Close())
	if servertest.UsesPostgres {
		flags = append(flags, "--warehouse="+filepath.Join(g.dataDirectory, "warehouse"))
	}
	node := g.newCommand(append([]string{
		"serve", "--auth", "--listen=" + listener.Addr().String(), "--brokers=" + g.env.Kafka.ListenAddrs()[0], "--registry=" + g.env.Registry.URL(),
		"--topics=payments,reviews,accounts,removed", "--load-wait=1m",
	}, flags...)...)
	servertest.RequireNoError(g.t, node.Start())
	g.t.Cleanup(func() { _ = node.Process.Kill() })
	g.stopNode = func() {
		servertest.RequireNoError(g.t, node.Process.Signal(syscall.SIGTERM))
		servertest.RequireNoError(g.t, node.Wait())
	}
	g.client = newClient(g.t, "http://"+listener.Addr().String(), g.Clients["admin"])
	servertest.WaitUntil(g.t, func() error {
		_, err := g.client.Do(http.MethodGet, admin.BuildTablePath(), nil)
		return err
	})
}

func (g *generator) callAPI(method, path, body string) {
	g.t.Helper()
	_, err := g.client.Do(method, path, []byte(body))
	servertest.RequireNoError(g.t, err)
}

func (g *generator) createTopics() {
	for _, name := range []string{"orders", "payments", "reviews", "clicks", "logs.text", "blobs", "readings", "accounts", "removed"} {
		topic := newTopic(name)
		switch name {
		case "payments":
			topic.Partitions = 2
		case "accounts":
			topic.Configs["cleanup.policy"], topic.Configs["delete.retention.ms"] = "compact", "9000000000000"
		}
		g.createTopic(topic)
	}
}

// newTopic returns a topic without retention, as nothing in Kafka may depend on the date of the replay.
func newTopic(name string) kafkaTopic {
	return kafkaTopic{Name: name, Partitions: 1, Replicas: 1, Configs: map[string]string{"retention.ms": "-1"}}
}

func (g *generator) createTopic(topic kafkaTopic) {
	servertest.RequireNoError(g.t, g.env.Kafka.CreateTopic(topic.Name, topic.Partitions, topic.Configs))
	topic.ID = g.env.Kafka.TopicInfo(topic.Name).TopicID[:]
	g.Topics = append(g.Topics, topic)
}

// addTables adds those that --topics does not match, and removes one that it does.
func (g *generator) addTables(since time.Time) {
	for _, settings := range []string{
		`"topic":"orders","history":"forever","index":["id","_kafka_key"]`,
		`"topic":"clicks","latest":true,"granularity":"day"`,
		`"topic":"logs.text","value_format":"text","history":"3650d"`,
		fmt.Sprintf(`"topic":"blobs","value_format":"bytes","key_format":"long","since":%q`, since.Format(time.RFC3339)),
		fmt.Sprintf(`"topic":"readings","margin":"30m","value_schema":{"language":"avro","text":%q}`, pinnedSchema),
	} {
		g.callAPI(http.MethodPost, admin.BuildTablePath(), "{"+settings+"}")
	}
	g.callAPI(http.MethodDelete, admin.BuildTablePath("removed"), "")
}

func (g *generator) recordStep(s step) {
	for i, offset := range applyStep(g.t, g.env, s) {
		s.Records[i].Offset = offset
	}
	g.Steps = append(g.Steps, s)
}

// produceRound writes two records to each topic.
func (g *generator) produceRound(at time.Time) {
	for _, topic := range g.Topics {
		g.recordStep(step{Topic: topic.Name, Records: []record{g.encodeRecord(topic.Name, g.nextID, at), g.encodeRecord(topic.Name, g.nextID+1, at)}})
	}
	g.nextID += 2
}

func listScans(namespaces ...string) (scans []string) {
	for _, namespace := range namespaces {
		for _, name := range []string{"orders", "payments", "reviews", "clicks", "logs_text", "blobs", "readings", "accounts"} {
			if namespace != "latest" || name == "clicks" || name == "accounts" {
				scans = append(scans, namespace+"."+name)
			}
		}
	}
	return scans
}

// recordPaths loads every table, and hashes each path that any of its snapshots names.
func (g *generator) recordPaths() { g.recordPathsOf(listScans("kafka", "committed", "latest")...) }

func (g *generator) recordPathsOf(scans ...string) {
	for _, scan := range scans {
		namespace, name, _ := strings.Cut(scan, ".")
		loaded, err := g.client.LoadTable(namespace, name)
		servertest.RequireNoError(g.t, err)
		g.recordPath(loaded.MetadataLocation)
		for _, snapshot := range loaded.Snapshots() {
			g.recordPath(snapshot.ManifestList)
			manifests, err := loaded.ListManifests(snapshot.SnapshotID)
			servertest.RequireNoError(g.t, err)
			for _, manifest := range manifests {
				g.recordPath(manifest.FilePath())
			}
			entries, err := loaded.ListEntries(snapshot.SnapshotID)
			servertest.RequireNoError(g.t, err)
			for _, entry := range entries {
				g.recordPath(entry.DataFile().FilePath())
			}
		}
	}
}

// recordPath drops a path whose records Kafka has deleted.
func (g *generator) recordPath(path string) {
	hash, err := hashObject(g.client, path)
	switch earlier, known := g.hashes[path]; {
	case servertest.GetStatus(err) == http.StatusGone:
		delete(g.hashes, path)
	case err != nil || known && earlier != hash:
		g.t.Fatalf("%s has hash %s, and had %s (error %v)", path, hash, earlier, err)
	default:
		g.hashes[path] = hash
	}
}

func (g *generator) recordScans(namespaces ...string) map[string]lineNumbers {
	scans := map[string]lineNumbers{}
	for _, scan := range append(listScans(namespaces...), "committed.orders@first", "committed.reviews@audit") {
		var numbers []string
		for _, row := range scanRows(g.t, g.client, scan) {
			if !slices.Contains(g.rows, row) {
				g.rows = append(g.rows, row)
			}
			numbers = append(numbers, fmt.Sprint(slices.Index(g.rows, row)))
		}
		scans[scan] = lineNumbers(strings.Join(numbers, " "))
	}
	return scans
}

// writeDurableState leaves snapshots, assembled files, history, tags, a gap and a compacted log.
func (g *generator) writeDurableState() {
	start := time.Now().Truncate(time.Hour).Add(-4 * time.Hour)
	g.produceRound(start)
	g.startNode("--snapshot-interval=1s", "--assembly-delay=1s", "--compaction-check=2s")
	g.addTables(start.Add(time.Hour))
	g.recordPaths()
	g.callAPI(http.MethodPut, admin.BuildTablePath("orders", "tags", "first"), "")
	for topic, records := range g.encodeUndecodableRecords(start) {
		g.recordStep(step{Topic: topic, Records: records})
	}
	g.recordStep(step{Topic: "reviews", Aborted: true, Records: []record{g.encodeRecord("reviews", 98, start)}})
	g.produceRound(start.Add(time.Hour))
	g.recordPaths()
	g.callAPI(http.MethodPut, admin.BuildTablePath("reviews", "tags", "audit"), "")
	g.produceRound(start.Add(2 * time.Hour))
	g.callAPI(http.MethodPost, admin.BuildTablePath("orders", "flush"), "")
	g.callAPI(http.MethodPost, admin.BuildTablePath("logs_text", "flush"), "")
	g.recordPaths()
	g.recordStep(step{Topic: "orders", DeleteBefore: 6})
	g.recordStep(step{Topic: "payments", DeleteBefore: 1})
	g.recordStep(step{Compact: true})
	time.Sleep(jobWaitTime)
	g.recordPaths()
	g.stopNode()
	g.produceRound(time.Now())
	g.recordStep(step{Topic: "logs.text", DeleteBefore: 7}) // offset 6 was never indexed
}

// writeTail leaves pending segments and the views of loads. The new node's cache has no deleted record.
func (g *generator) writeTail() {
	g.startNode("--snapshot-interval=1h")
	time.Sleep(jobWaitTime)
	g.produceRound(time.Now())
	g.recordPaths()
	g.evolveOrders() // which seals the open segment
	g.produceRound(time.Now())
	g.recordPaths()
	for _, path := range slices.Collect(maps.Keys(g.hashes)) {
		g.recordPath(path)
	}
}

// dumpPostgres returns SQL that restores the node's tables into whichever schema is current.
func (g *generator) dumpPostgres() []byte {
	location, err := url.Parse(g.env.Postgres)
	servertest.RequireNoError(g.t, err)
	schema := location.Query().Get("search_path")
	dump, err := exec.Command(filepath.Join(os.Getenv("FRAZIL_TOOLS_DIR"), "postgres", "pg_dump"),
		"--inserts", "--no-owner", "--no-privileges", "--schema="+schema, os.Getenv("FRAZIL_TEST_POSTGRES")).Output()
	servertest.RequireNoError(g.t, err)
	omitted := regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|CREATE SCHEMA .*|SELECT pg_catalog\.set_config.*|)\n|` + schema + `\.`)
	return omitted.ReplaceAll(dump, nil)
}

func newGenerator(t *testing.T) *generator {
	if *binaryFlag == "" || *releaseFlag == "" {
		t.Fatal("-binary and -release are required; see the package comment")
	}
	g := &generator{t: t, env: servertest.NewEnvironment(t), dataDirectory: t.TempDir(), hashes: map[string]string{}}
	g.Clients, g.Statuses = map[string]auth.ClientCredentials{}, map[string]storedStatus{}
	g.addClient("admin", "--admin")
	return g
}

func (g *generator) writeFile(name string, data []byte) {
	servertest.RequireNoError(g.t, os.WriteFile(filepath.Join(g.outputDirectory, name), data, 0o600))
}

// saveState stops the node, and replaces outputDirectory with a copy of its state.
func (g *generator) saveState(outputDirectory string) {
	g.stopNode()
	g.Time, g.Warehouse, g.outputDirectory = time.Now().UTC(), "file://"+filepath.Join(g.dataDirectory, "warehouse"), outputDirectory
	servertest.RequireNoError(g.t, os.RemoveAll(outputDirectory))
	servertest.RequireNoError(g.t, os.CopyFS(outputDirectory, os.DirFS(g.dataDirectory)))
	if servertest.UsesPostgres {
		g.writeFile("dump.sql", g.dumpPostgres())
	}
}

// saveExpectations writes fixture.json and paths.sha256.
func (g *generator) saveExpectations() {
	var hashes []byte
	for _, path := range slices.Sorted(maps.Keys(g.hashes)) {
		hashes = fmt.Appendf(hashes, "%s  %s\n", g.hashes[path], path)
	}
	g.writeFile("paths.sha256", hashes)
	writeJSON(g.t, filepath.Join(g.outputDirectory, "fixture.json"), g.fixture)
}

func TestGenerateFixture(t *testing.T) {
	g := newGenerator(t)
	g.addClient("reader", "--read=orders,logs_*")
	g.addClient("monitor", "--metrics")
	g.createTopics()
	g.registerFirstSchemas()
	g.writeDurableState()
	g.writeTail()
	g.Scans = g.recordScans("kafka", "committed", "latest")
	for _, scan := range listScans("kafka") {
		name := strings.TrimPrefix(scan, "kafka.")
		g.Statuses[name] = getStatus(t, g.client, name)
	}
	g.saveState(getFixtureDirectory(*releaseFlag, servertest.UsesPostgres))

	stepCount := len(g.Steps)
	g.produceRound(time.Now())
	g.Steps, g.Continuation = g.Steps[:stepCount], g.Steps[stepCount:]
	g.startNode("--snapshot-interval=1h")
	time.Sleep(jobWaitTime)
	g.ContinuedScans = g.recordScans("kafka", "latest")
	g.stopNode()
	g.writeFile("rows.jsonl", []byte(strings.Join(g.rows, "\n")+"\n"))
	g.saveExpectations()
}
