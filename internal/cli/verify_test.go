package cli

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

func TestVerifyFailsWhenItComparesNoValue(t *testing.T) {
	env, _ := startEmptyServer(t)
	env.CreateTopic("orders", 1)
	id := env.Registry.Register("orders-value", sr.TypeJSON, `{"type":"object","properties":{"id":{"type":"integer"},"price":{"type":"integer"}}}`)
	env.Produce("orders", &kgo.Record{Key: []byte("a"), Value: servertest.FramePayload(id, []byte(`{"id":1,"price":"N/A"}`))})
	runCommand(t, 0, "", "table", "add", "orders")
	brokers := "--brokers=" + env.Kafka.ListenAddrs()[0]
	runCommand(t, 0, "3 decoded fields.*Values +1 compared field by field, 0 not compared, 0 undecoded.*Flagged +1 field\nResult +no differences",
		"verify", "orders", brokers, "--registry", env.Registry.URL())
	runCommand(t, exitFailed, "orders is not verified", "verify", "orders", brokers)
}
