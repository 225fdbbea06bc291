package cli

import (
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

func TestColumnTypesAreAddedShownAndUndone(t *testing.T) {
	env, n := startEmptyServer(t)
	env.CreateTopic("orders", 1)
	env.ProduceValues("orders", []byte(`{"price":19.90,"at":1700000000,"to":{"zip":150}}`), []byte(`{"price":"N/A"}`))
	runCommand(t, 0, `Column type +later=long \(no column has that path yet\)`, "table", "add", "orders", "--column", "later=long", "--wait")

	runCommand(t, 0, `live.*Column type +at=timestamptz:s.*Column type +price=decimal\(12,2\)`,
		"table", "set", "orders", "--column", "price=Decimal(12, 2)", "--column", "at=timestamptz:s", "--wait")
	runCommand(t, 0, `at=timestamptz:s.*to\.zip=string`, "table", "set", "orders", "--column", "to.zip=string", "--wait")

	_, err := n.LoadTable("kafka", "orders")
	servertest.RequireNoError(t, err)
	runCommand(t, 0, `Flagged +1 value of price.*\nprice +decimal\(12, ?2\).*\nat +timestamptz.*\n  zip +string`, "table", "show", "orders")
	if output := runCommand(t, 0, `at=timestamptz:s`, "table", "set", "orders", "--column", "PRICE=auto"); strings.Contains(output, "price=") {
		t.Errorf("price still has a fixed type:\n%s", output)
	}
	for argument, message := range map[string]string{
		"price":               "must be PATH=TYPE",
		"price=money":         `the type "money" is not one of`,
		"price=decimal(39,0)": "precision from 1 to 38",
		"=long":               "is not that of a value's column",
		"prise=double":        `no column "prise"`,
		"_kafka_offset=int":   "_kafka_offset",
	} {
		runCommand(t, exitFailed, message, "table", "set", "orders", "--column", argument)
	}
}
