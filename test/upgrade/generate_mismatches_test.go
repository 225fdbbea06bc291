//go:build fixture

package upgrade_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/frazil-io/frazil/server/admin"
)

// produceAndLoad writes values to each topic, and has the node index them.
func (g *generator) produceAndLoad(values ...string) {
	for _, topic := range g.Topics {
		s := step{Topic: topic.Name}
		for _, value := range values {
			s.Records = append(s.Records, record{Millis: time.Now().UnixMilli(), Value: []byte(value)})
		}
		g.recordStep(s)
		g.recordPathsOf("kafka." + topic.Name)
	}
}

// The table sales has its rows only in Kafka. The table ledger has its first rows only in history.
func TestGenerateMismatches(t *testing.T) {
	g := newGenerator(t)
	g.startNode("--snapshot-interval=1h")
	for _, settings := range [][2]string{{"sales", "off"}, {"ledger", "forever"}} {
		g.createTopic(newTopic(settings[0]))
		g.callAPI(http.MethodPost, admin.BuildTablePath(), fmt.Sprintf(`{"topic":%q,"history":%q}`, settings[0], settings[1]))
	}
	g.produceAndLoad(`{"price":10,"size":1,"items":[{"qty":1}]}`)
	g.produceAndLoad(`{"price":10.5,"size":2,"items":[{"qty":2},{"qty":"3"}]}`, `{"price":"12","items":[{"qty":"many"}]}`)
	g.produceAndLoad(slices.Repeat([]string{`{"size":"XL"}`}, 5)...)
	g.callAPI(http.MethodPost, admin.BuildTablePath("ledger", "flush"), "")
	g.recordStep(step{Topic: "ledger", DeleteBefore: 8})
	g.produceAndLoad(`{"price":0.25}`)
	for _, topic := range g.Topics {
		g.callAPI(http.MethodPut, admin.BuildTablePath(topic.Name, "tags", "released"), "")
	}
	g.produceAndLoad(`{"price":0.75,"note":"a new column"}`)
	g.saveState(getFixtureDirectory(*releaseFlag+mismatchesSuffix, false))
	g.saveExpectations()
}
