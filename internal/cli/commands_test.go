package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

func TestEveryCommandHasValidExamplesAndIsDocumented(t *testing.T) {
	reference, err := os.ReadFile("../../docs/cli.md")
	servertest.RequireNoError(t, err)
	t.Chdir(t.TempDir())
	servertest.RequireNoError(t, os.WriteFile("frazil.yaml", nil, 0o600))
	servertest.RequireNoError(t, kong.Visit(newParser(new(commands)).Model.Node, func(v kong.Visitable, next kong.Next) error {
		node, ok := v.(*kong.Node)
		if !ok {
			return nil
		}
		path := node.FullPath()
		help := runCommand(t, 0, "Examples:", append(strings.Fields(path)[1:], "--help")...)
		lines := regexp.MustCompile(`(?m)^ +(?:source <\()?frazil ([^|)\n]*)`).FindAllStringSubmatch(help, -1)
		if len(lines) == 0 || !strings.Contains(string(reference), "`"+path) {
			t.Errorf("%s has %d examples, or is not in docs/cli.md", path, len(lines))
		}
		for _, line := range lines {
			if _, err := newParser(new(commands)).Parse(strings.Fields(line[1])); err != nil {
				t.Errorf("%s: %v", line[0], err)
			}
		}
		return next(nil)
	}))
	for _, code := range []int{0, exitFailed, exitUsage, exitNotFound, exitDenied, exitUnavailable, exitFaultsFound, exitInterrupted} {
		if !strings.Contains(string(reference), fmt.Sprintf("\n| %d |", code)) {
			t.Errorf("the exit code %d is not in docs/cli.md", code)
		}
	}
}

func TestVersionPrintsTheBuildVersion(t *testing.T) {
	runCommand(t, 0, `^frazil \S+ \(`+regexp.QuoteMeta(runtime.Version()), "--version")
	var outputFlags strings.Builder
	code := Run(t.Context(), "v1.2.3", []string{"version", "--json"}, &outputFlags, &outputFlags)
	if code != 0 || !strings.Contains(outputFlags.String(), `"version": "v1.2.3"`) {
		t.Errorf("exit code %d, output %q", code, outputFlags.String())
	}
}

func TestMisspeltVariableIsRejectedAndOthersAreIgnored(t *testing.T) {
	t.Setenv("FRAZIL_PORT", "tcp://10.0.0.1:8181")
	t.Setenv("FRAZIL_SERVICE_HOST", "10.0.0.1")
	runCommand(t, exitFailed, "--brokers is required", "serve")
	t.Setenv("FRAZIL_KAFKA_PASWORD", "hunter2")
	runCommand(t, exitUsage, `^frazil: the variable FRAZIL_KAFKA_PASWORD is not a setting; did you mean FRAZIL_KAFKA_PASSWORD\?\n$`, "serve")
	runCommand(t, 0, "frazil", "version")
}

func TestDoctorAcceptsEverySettingOfServe(t *testing.T) {
	t.Setenv("FRAZIL_KAFKA_USER", "u")
	t.Setenv("FRAZIL_CONFIG", writeFile(t, "f.yaml", "brokers: a\nlog-level: warn\ncache-size: 1\n"))
	var c commands
	_, err := newParser(&c).Parse([]string{"doctor", "--topics", "b"})
	c.Doctor.File = ""
	if err != nil || fmt.Sprint(c.Doctor.serveSettings) != fmt.Sprint(mustParseSettings(t, "--topics", "b").serveSettings) || c.Doctor.Kafka.User != "u" {
		t.Errorf("doctor settings %+v differ from those of serve, error %v", c.Doctor, err)
	}
}

func TestHeadShowsTheNewestRowsAsATableABlockOrJSON(t *testing.T) {
	env, _ := startEmptyServer(t)
	env.CreateTopic("orders", 1)
	runCommand(t, 0, "", "table", "add", "orders")
	runCommand(t, 0, "no such rows", "head", "orders")
	long := strings.Repeat("x", 60)
	env.ProduceValues("orders", []byte(`{"id":1,"note":"`+long+`"}`), []byte("broken"), []byte(`{"id":9007199254740993,"note":"東京"}`))
	runCommand(t, 0, `^id {16}note {38}_kafka_partition +_kafka_offset +_kafka_timestamp +_kafka_value +_kafka_error\n`+
		`9007199254740993  東京 {38}0 +2 .*\nnull +null .* broken .*\n1 +x{39}…  0 `, "head", "orders")
	runCommand(t, 0, "\nnote +"+long+"\n", "head", "kafka.orders", "--long")
	runCommand(t, exitUsage, "reads only kafka.orders", "head", "committed.orders")
	runCommand(t, 0, `^\[\s+\{\s+"id": 9007199254740993,\s+"note": "東京",[^}]*\}\s+\]\n$`, "head", "orders", "-n", "1", "--json")
	runCommand(t, 0, `^[^\n]*\n[^\n]*broken[^\n]*\n$`, "head", "orders", "--undecoded")
	runCommand(t, exitUsage, "from 1 to 1000", "head", "orders", "-n", "0")
	runCommand(t, exitNotFound, "no table", "head", "absent")
}

func TestHeadPrintsOneBlockPerRowWhenTheTerminalIsTooNarrow(t *testing.T) {
	found := &admin.Rows{Columns: []admin.Column{{ID: 101, Name: "first"}, {ID: 102, Name: "second"}}, Rows: [][]json.RawMessage{{[]byte("1"), []byte("2")}}}
	for width, expected := range map[int]string{13: "first  second\n1      2\n", 12: "first   1\nsecond  2\n"} {
		var g grid
		new(headCommand).formatRows(&g, found, width)
		if g.String() != expected {
			t.Errorf("width %d: output\n%s\nexpected\n%s", width, &g, expected)
		}
	}
}

func TestControlCharactersInATopicOrItsSchemaReachNoOutput(t *testing.T) {
	const controlText = "\x1b]0;x\a\u009b2J\u202e\x7f\r"
	quoted, _ := json.Marshal(controlText)
	env, _ := startEmptyServer(t)
	env.CreateTopic("orders", 1)
	id := env.Registry.Register("orders-value", sr.TypeJSON, fmt.Sprintf(`{"type":"object","properties":{%s:{"type":"string","description":%[1]s}}}`, quoted))
	env.Produce("orders", &kgo.Record{
		Key: []byte(controlText), Value: servertest.FramePayload(id, fmt.Appendf(nil, `{%s:%[1]s,"extra":[%[1]s]}`, quoted)),
		Headers: []kgo.RecordHeader{{Key: controlText, Value: []byte(controlText)}},
	}, &kgo.Record{Value: []byte(controlText)})
	all := runCommand(t, 0, "", "table", "add", "orders")
	for _, command := range []string{"head orders", "head orders --long", "head orders --json", "table show orders", "table show orders --json"} {
		all += runCommand(t, 0, "2J", strings.Fields(command)...)
	}
	all += runCommand(t, exitNotFound, "2J", "head", controlText) + runCommand(t, exitUsage, "2J", controlText)
	if strings.ContainsFunc(all, isControlCharacter) {
		t.Errorf("output has a control character: %q", all)
	}
}

func TestConnectFillsInTheServerAndTheTable(t *testing.T) {
	env, n := startEmptyServer(t)
	runCommand(t, exitNotFound, "no tables", "connect", "duckdb")
	for _, topic := range []string{"Shop.orders", "kafka.logs"} {
		env.CreateTopic(topic, 1)
		runCommand(t, 0, "", "table", "add", topic)
	}
	runCommand(t, 0, regexp.QuoteMeta(n.URL)+`.*kafka\W+shop_orders`, "connect", "DuckDB", "Shop.orders")
	runCommand(t, 0, `committed\W+shop_orders`, "connect", "spark", "committed.shop_orders")
	runCommand(t, 0, `kafka\W+kafka_logs`, "connect", "duckdb", "kafka.logs")
	runCommand(t, 0, `"engine": "trino".*kafka_logs`, "connect", "trino", "--json")
	runCommand(t, exitNotFound, "--latest", "connect", "duckdb", "latest.shop_orders")
	runCommand(t, exitUsage, "one of duckdb", "connect", "excel")
}

func TestVerifyExitsWithSixWhenTheTopicHasOtherRecords(t *testing.T) {
	env, _ := startEmptyServer(t)
	other := servertest.NewEnvironment(t)
	env.CreateTopic("orders", 1)
	other.CreateTopic("orders", 1)
	other.ProduceValues("orders", []byte("a"))
	runCommand(t, 0, "", "table", "add", "orders")
	runCommand(t, exitUsage, "needs --brokers", "verify", "orders")
	runCommand(t, 0, `"missing": 0`, "verify", "orders", "--json", "--brokers", env.Kafka.ListenAddrs()[0])
	var out outputBuffer
	code := Run(t.Context(), "", []string{"verify", "orders", "--brokers", other.Kafka.ListenAddrs()[0]}, &out, &out)
	if code != exitFaultsFound || !regexp.MustCompile(`1 missing, 0 doubled(?s:.*)\n0 +0 +missing`).MatchString(out.String()) {
		t.Errorf("exit code %d, expected 6 and one missing row; output:\n%s", code, &out)
	}
}

// startScriptedServer responds to each request with the next of statuses, and repeats the last one.
// An empty State is sent with HTTP status 503.
func startScriptedServer(t *testing.T, statuses ...admin.Status) {
	var calls atomic.Int64
	fake := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := statuses[min(int(calls.Add(1)), len(statuses))-1]
		status.Name = "orders"
		if status.State == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(status)
	}))
	t.Cleanup(fake.Close)
	t.Setenv("FRAZIL_SERVER", fake.URL)
}

func TestNonInteractiveCommandsWaitOnlyOnRequestAndPrintPlainLines(t *testing.T) {
	backfilling := admin.Status{State: "backfilling", Partitions: 1, Offsets: 2000, Lag: 1500}
	startScriptedServer(t, backfilling)
	runCommand(t, 0, "State +backfilling 25%", "table", "add", "orders")
	runCommand(t, exitUnavailable, "^backfilling orders: 25% of 2,000 offsets\nfrazil: timed out. The server goes on", "table", "wait", "orders", "--timeout", "2s")
	for _, command := range []string{"table add orders --wait", "table set orders --since 7d --wait", "table wait orders"} {
		startScriptedServer(t, backfilling, admin.Status{}, admin.Status{State: "live"})
		runCommand(t, 0, "State +live", strings.Fields(command)...)
	}
	startScriptedServer(t, backfilling, admin.Status{State: "failing", Partitions: 1, Problems: []string{"no such column"}})
	runCommand(t, exitFailed, "orders is failing: no such column", "table", "wait", "orders")
}

func TestEstimateFollowsTheRecentRate(t *testing.T) {
	var estimator etaEstimator
	start := time.Now()
	for second := range int64(100) { // stalled for a minute, and then 1,000 per second
		estimator.addSample(start.Add(time.Duration(second)*time.Second), 129_000-1000*max(second-60, 0))
		if second <= 60 && estimator.String() != "" {
			t.Fatalf("estimate %q without progress, expected none", &estimator)
		}
	}
	if actual, expected := formatProgress("x", 30, 120, &estimator, 77), "x █████░░░░░░░░░░░░░░░ 25% of 120 offsets, about 1m30s left at 1,000/s"; actual != expected {
		t.Errorf("actual   %s\nexpected %s", actual, expected)
	}
}

func TestCompletionListsCommandsFlagsEnginesAndTables(t *testing.T) {
	env, n := startEmptyServer(t)
	env.CreateTopic("Shop.orders", 1)
	runCommand(t, 0, "", "table", "add", "Shop.orders")
	t.Setenv("FRAZIL_SERVER", "")
	for line, expected := range map[string][]string{
		"frazil d": {"demo", "doctor"}, "frazil table s": {"set", "show"}, "frazil doctor --kafka-pa": {"--kafka-password"}, "frazil connect d": {"duckdb"},
		"frazil head --server " + n.URL + " ":           {"shop_orders"},
		"frazil table --server=" + n.URL + " show s":    {"shop_orders"},
		"frazil table show --server " + n.URL + " s":    {"shop_orders"},
		"frazil connect --server " + n.URL + " spark s": {"shop_orders"},
	} {
		t.Setenv("COMP_LINE", line)
		if actual := slices.Sorted(strings.FieldsSeq(runCommand(t, 0, ""))); !slices.Equal(actual, expected) {
			t.Errorf("%q: candidates %q, expected %q", line, actual, expected)
		}
	}
}
