package table_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A source value is nil, a bool, a string, a numberLiteral, []any or map[string]any.

// A numberLiteral is a JSON number, or a bare NaN, Infinity or -Infinity.
type numberLiteral string

func formatSource(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return strconv.Quote(value) // the generated strings are printable
	case []any:
		for _, element := range value {
			parts = append(parts, formatSource(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, strconv.Quote(key)+":"+formatSource(value[key]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(value)
}

// A driftGenerator makes JSON objects in which each field has a usual kind of value, which changes over time.
type driftGenerator struct {
	rand       *rand.Rand
	usualKinds map[string]valueKind // by path
}

type valueKind int

const (
	smallInteger valueKind = iota
	fraction
	integerPastDouble
	integerPastLong
	quotedNumber
	nonFinite
	boolean
	word
	instant
	localDateTime
	date
	object
	array
	kindCount
)

// driftingPaths are the paths of the generated leaves, as the setting columns names them.
var driftingPaths = []string{"price", "count", "at", "geo.lat", "geo.inner.depth", "tags.element", "items.qty", "attrs.value"}

func newDriftGenerator(random *rand.Rand) *driftGenerator {
	g := &driftGenerator{rand: random, usualKinds: map[string]valueKind{"at": instant}}
	g.changeUsualKind()
	return g
}

func pickRandom[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (g *driftGenerator) changeUsualKind() {
	g.usualKinds[pickRandom(g.rand, driftingPaths...)] = pickRandom(g.rand, fraction, fraction, integerPastLong, valueKind(g.rand.IntN(int(kindCount))))
}

func (g *driftGenerator) makeValue(kind valueKind) any {
	n := g.rand.IntN(2000) - 1000
	at := time.Unix(1_700_000_000+int64(n)*4000, int64(g.rand.IntN(2))*123_456_000).UTC()
	switch kind {
	case fraction:
		return numberLiteral(fmt.Sprintf(pickRandom(g.rand, "%d.5", "%d.10", "%d.0", "%d.25e-3"), n))
	case integerPastDouble:
		return numberLiteral(fmt.Sprint(1<<53 + 2001 + 2*n))
	case integerPastLong:
		return numberLiteral(fmt.Sprintf("%d00000000000000000001", 1001+n))
	case quotedNumber:
		return fmt.Sprintf(pickRandom(g.rand, "%d", "%d", "%d.50", "00%d"), n)
	case nonFinite:
		return pickRandom[any](g.rand, "NaN", "Infinity", numberLiteral("NaN"), numberLiteral("-Infinity"))
	case boolean:
		return pickRandom[any](g.rand, true, false, true, false, "true")
	case word:
		return pickRandom(g.rand, "N/A", "", "très \"bien\"")
	case instant:
		return at.In(time.FixedZone("", 3600*g.rand.IntN(3))).Format(time.RFC3339Nano)
	case localDateTime:
		return at.Format(pickRandom(g.rand, "2006-01-02T15:04:05.999999", time.DateTime))
	case date:
		return at.Format(time.DateOnly)
	case object:
		return map[string]any{"amount": g.makeValue(smallInteger), "unit": pickRandom[any](g.rand, "kg", nil)}
	case array:
		return []any{g.makeValue(smallInteger), nil}
	default:
		return numberLiteral(strconv.Itoa(n))
	}
}

// replaceRarely returns value, or else null or a value of a random kind.
func (g *driftGenerator) replaceRarely(value any, inverseProbability int) any {
	switch g.rand.IntN(inverseProbability) {
	case 0:
		return nil
	case 1:
		return g.makeValue(valueKind(g.rand.IntN(int(kindCount))))
	default:
		return value
	}
}

func (g *driftGenerator) makeLeaf(path string) any {
	return g.replaceRarely(g.makeValue(g.usualKinds[path]), 50)
}

func (g *driftGenerator) makeRecord() map[string]any {
	tags, items, attrs := []any{}, []any{}, map[string]any{}
	for range g.rand.IntN(3) {
		tags = append(tags, g.makeLeaf("tags.element"))
		items = append(items, g.replaceRarely(map[string]any{"qty": g.makeLeaf("items.qty")}, 150))
		attrs[fmt.Sprintf("%08x-0000-4000-8000-%012x", g.rand.Uint32(), g.rand.Uint32())] = g.makeLeaf("attrs.value")
	}
	record := map[string]any{"price": g.makeLeaf("price"), "count": g.makeLeaf("count"), "at": g.makeLeaf("at")}
	geo := map[string]any{"lat": g.makeLeaf("geo.lat"), "inner": g.replaceRarely(map[string]any{"depth": g.makeLeaf("geo.inner.depth")}, 150)}
	for i, value := range []any{geo, tags, items, attrs} {
		record[[]string{"geo", "tags", "items", "attrs"}[i]] = g.replaceRarely(value, 150)
	}
	if g.rand.IntN(20) == 0 {
		key := fmt.Sprint("rare", g.rand.IntN(3))
		record[key] = g.makeLeaf(key)
	}
	return record
}
