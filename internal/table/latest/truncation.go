package latest

import (
	"github.com/frazil-io/frazil/internal/table"
)

// truncations maps each partition to its last truncation. Sequence numbers only increase, so
// the index rebuilds that new truncations cause terminate.
type truncations map[int32]table.Truncation

func (ts truncations) add(t table.Truncation) {
	if last, ok := ts[t.Partition]; !ok || last.Sequence < t.Sequence {
		ts[t.Partition] = t
	}
}

// compareRecord reports whether a record precedes one of the truncations, and otherwise whether it may. An event is in
// one partition only, so records of others are compared by order. That is exact only if hasLogPosition is set and both have one.
func (ts truncations) compareRecord(position rowPosition, order, micros int64, hasLogPosition bool) (precedes, isTied bool) {
	for _, t := range ts {
		own, other := order, t.Order
		isExact := hasLogPosition && own != nullValue && other != nullValue
		if hasLogPosition && !isExact {
			own, other = micros, t.Micros
		}
		if position.partition == t.Partition {
			own, other, isExact = position.sequence, t.Sequence, true
		}
		if own < other || (own == other && isExact) {
			return true, false
		}
		isTied = isTied || own == other
	}
	return false, isTied
}
