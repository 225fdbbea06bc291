// Package keyindex maps each key to the position of its newest record. It is an in-memory
// hash table that spills to Pebble when the node's memory limit is reached.
// It is not durable across restarts.
package keyindex

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
)

const (
	slotBytes        = int64(unsafe.Sizeof(slot{}))
	initialSlotCount = 1 << 8
	// An index may always grow to guaranteedSlotCount, even if that exceeds the pool's limit.
	guaranteedSlotCount = 1 << 15
)

// A Key is a hash of a record's key. An index uses 96 bits of it.
type Key = xxh3.Uint128

// A RecordPosition locates a key's newest record.
type RecordPosition struct {
	Partition int32
	Offset    int64
	// Timestamp is the highest timestamp that the key has had in the partition.
	Timestamp int64
}

// A Pool is the memory and the directory that a node's indexes share.
type Pool struct {
	dir         string
	fs          vfs.FS
	memoryLimit int64
	usedBytes   atomic.Int64
}

// NewPool returns a pool that owns dir, and deletes any existing content of dir.
func NewPool(dir string, memoryLimit int64) (*Pool, error) {
	return &Pool{dir: dir, fs: vfs.Default, memoryLimit: memoryLimit}, os.RemoveAll(dir)
}

// GetMemoryBytes returns the total size of the indexes' in-memory hash tables.
func (s *Pool) GetMemoryBytes() int64 { return s.usedBytes.Load() }

type slot struct {
	hi                uint64 // 0 in an empty slot
	lo                uint32
	partition         int32
	offset, timestamp int64
}

// An Index maps keys to record positions. It is not safe for concurrent use.
type Index struct {
	pool          *Pool
	slots         []slot
	usedSlotCount int
	keyCount      int64

	disk *diskStore
}

// NewIndex returns an empty index.
func (s *Pool) NewIndex() *Index {
	s.usedBytes.Add(initialSlotCount * slotBytes)
	return &Index{pool: s, slots: make([]slot, initialSlotCount)}
}

// Len returns the number of distinct keys, in memory and on disk.
func (ix *Index) Len() int64 { return ix.keyCount }

// Close frees the index's memory and deletes its files.
func (ix *Index) Close() error {
	ix.pool.usedBytes.Add(-int64(len(ix.slots)) * slotBytes)
	ix.slots = nil
	if ix.disk == nil {
		return nil
	}
	return ix.disk.deleteFiles()
}

// getHomeSlot returns the index at which linear probing starts. It uses the high bits, so that slots are nearly sorted by key.
func (ix *Index) getHomeSlot(hi uint64) int { return int((hi >> 32) * uint64(len(ix.slots)) >> 32) }

func (ix *Index) findSlot(hi uint64, lo uint32) *slot {
	for i := ix.getHomeSlot(hi); ; i++ {
		if i == len(ix.slots) {
			i = 0
		}
		if s := &ix.slots[i]; s.hi == 0 || (s.hi == hi && s.lo == lo) {
			return s
		}
	}
}

// PrefetchSlots loads the home slots of keys into the CPU cache before they are upserted. These loads overlap,
// which those of consecutive Upsert calls cannot. The result only stops the compiler from removing them.
func (ix *Index) PrefetchSlots(keys []Key) (sum uint64) {
	for _, key := range keys {
		sum += ix.slots[ix.getHomeSlot(key.Hi)].hi
	}
	return sum
}

// Find returns the newest record of key.
func (ix *Index) Find(key Key) (p RecordPosition, exists bool, err error) {
	return ix.readSlot(key, ix.findSlot(key.Hi|1, uint32(key.Lo)))
}

// readSlot returns the position in s, which is the slot of key, or else the one on disk.
func (ix *Index) readSlot(key Key, s *slot) (p RecordPosition, exists bool, err error) {
	if s.hi != 0 || ix.disk == nil {
		return RecordPosition{s.partition, s.offset, s.timestamp}, s.hi != 0, nil
	}
	p, exists, err = ix.disk.readEntry(key.Hi|1, uint32(key.Lo))
	if err != nil {
		return p, false, fmt.Errorf("read the key index: %w", err)
	}
	return p, exists, nil
}

// Upsert adds a record of key. A partition's records must be added in offset order. isNewest reports whether
// the record is now its key's newest, and hasDisplaced whether it replaced another, which is then displaced.
//
// Within one partition, the later record is the newest. A key that has moved between partitions
// belongs to the one where it has had the highest timestamp, and on a tie to the
// higher partition. So the order in which partitions are read does not matter.
func (ix *Index) Upsert(key Key, p RecordPosition) (isNewest bool, displaced RecordPosition, hasDisplaced bool, err error) {
	if ix.usedSlotCount >= len(ix.slots)*3/4 {
		if err := ix.growOrSpill(); err != nil {
			return false, RecordPosition{}, false, err
		}
	}
	hi, lo := key.Hi|1, uint32(key.Lo)
	s := ix.findSlot(hi, lo)
	old, hasDisplaced, err := ix.readSlot(key, s)
	switch {
	case err != nil:
		return false, RecordPosition{}, false, err
	case !hasDisplaced:
		ix.keyCount++
	case old.Partition == p.Partition:
		p.Timestamp = max(p.Timestamp, old.Timestamp)
	case cmp.Or(cmp.Compare(p.Timestamp, old.Timestamp), cmp.Compare(p.Partition, old.Partition)) < 0:
		return false, RecordPosition{}, false, nil
	}
	if s.hi == 0 {
		ix.usedSlotCount++
	}
	*s = slot{hi, lo, p.Partition, p.Offset, p.Timestamp}
	return true, old, hasDisplaced, nil
}

func (ix *Index) growOrSpill() error {
	additionalBytes := int64(len(ix.slots)) * slotBytes
	if ix.pool.usedBytes.Add(additionalBytes) > ix.pool.memoryLimit && len(ix.slots) >= guaranteedSlotCount {
		ix.pool.usedBytes.Add(-additionalBytes)
		return ix.spill()
	}
	old := ix.slots
	ix.slots = make([]slot, 2*len(old))
	for _, s := range old {
		if s.hi != 0 {
			*ix.findSlot(s.hi, s.lo) = s
		}
	}
	return nil
}

// spill moves every entry to disk. After an error the index must be closed.
func (ix *Index) spill() (err error) {
	if ix.disk == nil {
		ix.disk, err = ix.pool.openDiskStore()
	}
	if err == nil {
		err = ix.disk.writeEntries(slices.DeleteFunc(ix.slots, func(s slot) bool { return s.hi == 0 }))
	}
	if err != nil {
		return fmt.Errorf("write the key index: %w", err)
	}
	clear(ix.slots)
	ix.usedSlotCount = 0
	return nil
}
