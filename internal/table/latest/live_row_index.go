package latest

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// A liveRowIndex records which rows of a table are live under one set of rules.
//
// keyIndex identifies rows by partition and sequence number, so it stays valid when segments are re-encoded,
// merged or saved; only the segment states are recreated. A row's sequence number is its offset
// plus the base of its generation, so it orders rows by generation, then by offset.
type liveRowIndex struct {
	*Tracker
	rules        livenessRules
	placeholders *placeholderMatcher
	keyIndex     *keyindex.Index
	partitions   []*partitionState
	isNew        bool // syncSegments has not yet succeeded
	summary      table.LatestSummary

	// appliedTruncations were in effect when the rows were indexed. seenTruncations also has those found among
	// the rows. If they differ, the index is stale.
	appliedTruncations, seenTruncations truncations
	// removals has, by key, the rows that were deleted after the saved positions.
	removals   map[keyindex.Key][]removal
	keyChanges keyChanges
	// linkCount and removalCount are the numbers that were ever added.
	linkCount, removalCount int

	// view and renames determine the published rows, and viewSignature identifies them.
	view          *changes.View
	renames       changes.Renames
	viewSignature uint64

	saved          *savedState // nil if no rows are saved
	sequence       int64       // of the snapshot that tableFiles is from
	tableFiles     []*datafile.File
	statesByID     map[datafile.ID]*segmentState
	publishedFiles map[uint64]*publishedFile
}

type partitionState struct {
	states       []*segmentState // sorted by end
	nextSequence int64           // the sequence number of the first unread row
	// savedEnd is the sequence number below which rows are live only in saved segments.
	savedEnd    int64
	rewindCount int64
	generation  int32
	// generationBases maps a generation to the number that is added to its offsets to form sequence numbers.
	// The rows of a generation that it lacks are all reflected in the saved rows.
	generationBases map[int32]int64
	// expectedOffset is the offset from which the table must have every record, if none is to be missed.
	expectedOffset int64
	// missingEnd is the offset before which records were deleted unread, or 0.
	missingEnd int64
	lastOrder  int64
	newest     table.SourcePosition
	staleKey   keyindex.Key // of the last record, if that was redelivered
	links      []link       // in order
	// tiedSequences are the rows that may be older than a truncation.
	tiedSequences map[int64]bool
}

// assignBases sets generationBases so that each generation starts at the end of the previous one. parts must
// be sorted. An earlier generation never grows, and a new generation makes the index stale.
//
// If saved is not nil, the numbers continue from it. Where the log has been rewound since, or canResume is
// false, the table's records come after it and so are read again, which gives the same rows for those that are unchanged.
func (p *partitionState) assignBases(parts []datafile.Part, position store.Position, saved *table.LatestPosition, canResume bool) {
	p.generationBases, p.generation = map[int32]int64{}, position.Generation
	var nextBase int64
	firstGeneration := int32(0)
	if saved != nil {
		nextBase, p.expectedOffset = saved.NextSequence, saved.NextSequence-saved.SequenceBase
	}
	if saved != nil && canResume && (saved.Rewinds == position.Rewinds || saved.Generation < position.Generation) {
		p.generationBases[saved.Generation], firstGeneration = saved.SequenceBase, saved.Generation
	}
	for _, part := range parts {
		if _, ok := p.generationBases[part.Generation]; !ok && part.Generation >= firstGeneration {
			p.generationBases[part.Generation] = nextBase
		}
		if base, ok := p.generationBases[part.Generation]; ok {
			nextBase = max(nextBase, base+part.End)
		}
	}
	if _, ok := p.generationBases[position.Generation]; !ok {
		p.generationBases[position.Generation] = nextBase
	}
}

func newLiveRowIndex(tr *Tracker, rules livenessRules, knownTruncations truncations) *liveRowIndex {
	l := &liveRowIndex{
		Tracker: tr, rules: rules, keyIndex: tr.config.Keys.NewIndex(), isNew: true, removals: map[keyindex.Key][]removal{}, keyChanges: keyChanges{},
		placeholders:       newPlaceholderMatcher([]byte(rules.placeholder), rules.IsChangeData()),
		appliedTruncations: truncations{}, seenTruncations: truncations{}, sequence: -1,
	}
	maps.Copy(l.appliedTruncations, knownTruncations)
	maps.Copy(l.seenTruncations, knownTruncations)
	return l
}

// syncSegments creates or reuses a segmentState for each segment of c and of its saved state. It returns errIndexStale if the index
// must be rebuilt.
func (l *liveRowIndex) syncSegments(ctx context.Context, c *table.Contents) error {
	for _, position := range c.Positions[min(len(l.partitions), len(c.Positions)):] {
		l.partitions = append(l.partitions, &partitionState{rewindCount: position.Rewinds, lastOrder: nullValue, tiedSequences: map[int64]bool{}})
	}
	for number, position := range c.Positions {
		if l.partitions[number].rewindCount != position.Rewinds {
			return errIndexStale
		}
	}
	if err := l.adoptSavedState(ctx, l.selectSavedState(c), c.Positions); err != nil {
		return err
	}
	if err := l.openFiles(ctx, c.State); err != nil {
		return err
	}
	l.setView(changes.GetView(c.Mapping), c.Settings.Renames)
	parts, rowCount := make([][]datafile.Part, len(l.partitions)), c.Latest.CountRows().Count
	addPart := func(p datafile.Part) {
		parts[p.Partition], rowCount = append(parts[p.Partition], p), rowCount+p.RowCount
	}
	for _, f := range l.tableFiles {
		for _, p := range f.ListParts() {
			addPart(p)
		}
	}
	for _, seg := range slices.Concat(c.Pending, c.Open) {
		addPart(datafile.Part{Segment: seg})
	}
	// Keys whose records were all deleted from the table stay in keyIndex until it is rebuilt, so limit their
	// number.
	const extraKeyAllowance = 1 << 20
	if l.keyIndex.Len() > 4*(rowCount+c.SummarizeFiles().All.RowCount)+extraKeyAllowance {
		return errIndexStale
	}
	states, savedParts := make(map[datafile.ID]*segmentState, len(l.statesByID)), l.saved.listParts(len(l.partitions))
	for number, position := range c.Positions {
		p := l.partitions[number]
		if err := l.syncPartition(ctx, c, position, savedParts[number], parts[number]); err != nil {
			return err
		}
		for _, state := range p.states {
			states[state.id] = state
		}
	}
	l.statesByID, l.isNew = states, false
	return nil
}

// selectSavedState returns the saved state of c, or nil if its rows are no longer the table's.
func (l *liveRowIndex) selectSavedState(c *table.Contents) *table.LatestState {
	if c.Latest == nil || !l.rules.savesRows {
		return nil
	}
	for number, saved := range c.Latest.Positions {
		if saved.Generation < c.Generations.GetFirstSinceCreation(int32(number)) {
			return nil // the topic has been created again
		}
	}
	return c.Latest
}

// openFiles reads the descriptions of a snapshot's files, oldest first, apart from those whose rows the saved state reflects.
func (l *liveRowIndex) openFiles(ctx context.Context, s *table.State) error {
	if s.Row.Sequence == l.sequence {
		return nil
	}
	filesByName := map[string]*datafile.File{}
	for _, f := range l.tableFiles {
		filesByName[f.Name] = f
	}
	var infos []*table.FileInfo
	for _, info := range s.Files() {
		if slices.ContainsFunc(info.Ranges, l.mayHaveUnsavedRows) {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b *table.FileInfo) int {
		return cmp.Or(cmp.Compare(a.Oldest, b.Oldest), cmp.Compare(a.Name, b.Name))
	})
	files := make([]*datafile.File, len(infos))
	for i, info := range infos {
		files[i] = filesByName[info.Name]
		if files[i] == nil {
			var err error
			files[i], err = l.table.Files.OpenFile(ctx, info.Name)
			if err != nil {
				return err
			}
		}
	}
	l.sequence, l.tableFiles = s.Row.Sequence, files
	return nil
}

func (l *liveRowIndex) mayHaveUnsavedRows(offsets table.OffsetRange) bool {
	if l.saved == nil || int(offsets.Partition) >= len(l.saved.Positions) || l.saved.KeyRules != l.rules.savedID {
		return true
	}
	saved := l.saved.Positions[offsets.Partition]
	return saved.Rewinds != l.partitions[offsets.Partition].rewindCount ||
		cmp.Or(cmp.Compare(offsets.Generation, saved.Generation), cmp.Compare(saved.SequenceBase+offsets.End, saved.NextSequence)) > 0
}

func (l *liveRowIndex) syncPartition(ctx context.Context, c *table.Contents, position store.Position, savedParts []savedPart, parts []datafile.Part) error {
	p, firstGeneration := l.partitions[position.Partition], c.Generations.GetFirstSinceCreation(position.Partition)
	parts = slices.DeleteFunc(parts, func(part datafile.Part) bool { return part.Generation < firstGeneration })
	slices.SortFunc(parts, datafile.CompareParts)
	if p.generationBases == nil {
		var saved *table.LatestPosition
		if l.saved != nil && int(position.Partition) < len(l.saved.Positions) {
			saved = &l.saved.Positions[position.Partition]
		}
		p.assignBases(parts, position, saved, saved != nil && l.saved.KeyRules == l.rules.savedID)
	}
	parts = slices.DeleteFunc(parts, func(part datafile.Part) bool {
		base, isNumbered := p.generationBases[part.Generation]
		return !isNumbered || base+part.End <= p.savedEnd
	})
	if err := l.checkContinuity(ctx, p, position, parts); err != nil {
		return err
	}
	end := max(p.generationBases[position.Generation]+position.Next, p.savedEnd)
	states := make([]*segmentState, 0, len(savedParts)+len(parts))
	for _, part := range savedParts {
		state, err := l.findOrCreateState(ctx, p, part.Part, datafile.GetSequenceBase(&part.Segment), 0)
		if err != nil {
			return err
		}
		state.setSavedFile(part.file, part.firstRow)
		states = append(states, state)
	}
	for _, part := range parts {
		state, err := l.findOrCreateState(ctx, p, part, p.generationBases[part.Generation], p.savedEnd)
		if err != nil {
			return err
		}
		state.markDeadBefore(p.savedEnd)
		states, end = append(states, state), max(end, state.getEnd())
	}
	// Retain the states of open segments that a load has indexed and that end after these sealed contents.
	for _, state := range p.states {
		if state.getEnd() > end && state.getStart() < p.nextSequence && !state.isSaved() {
			state.markDeadBefore(p.savedEnd)
			states = append(states, state)
		}
	}
	p.states = states
	return nil
}

// findOrCreateState returns the state of part. A new one has the rows from firstSequence on that are live in the states of p.
func (l *liveRowIndex) findOrCreateState(ctx context.Context, p *partitionState, part datafile.Part, base, firstSequence int64) (*segmentState, error) {
	id := l.table.GetSegmentID(&part.Segment)
	state := findSegmentState(p.states, base+part.End-1)
	if state == nil || state.id != id || state.base != base {
		state = &segmentState{id: id, part: part, base: base}
		if max(state.getStart(), firstSequence) < p.nextSequence {
			if err := l.copyLiveRows(ctx, state, p.states); err != nil {
				return nil, err
			}
		}
	}
	state.part = part
	return state, nil
}

// checkContinuity records that the rows are incomplete if Kafka has deleted records that they do not reflect. parts are
// the table's segments after the saved rows. It returns errIndexStale if the index has read such records.
func (l *liveRowIndex) checkContinuity(ctx context.Context, p *partitionState, position store.Position, parts []datafile.Part) error {
	if p.savedEnd > p.generationBases[position.Generation] {
		p.expectedOffset = p.savedEnd - p.generationBases[position.Generation]
	}
	firstOffset, firstMillis := position.Next, l.config.Now().UnixMilli()
	if len(parts) > 0 {
		firstOffset = parts[0].Start
	}
	policy := l.table.Offsets.GetPolicy()
	if firstOffset <= p.expectedOffset || (len(parts) > 0 && parts[0].Generation != position.Generation) || (policy != nil && policy.Compacted && !policy.HasRetention()) {
		return nil
	}
	if l.rules.savesRows && slices.ContainsFunc(p.states, func(state *segmentState) bool { return !state.isSaved() && state.id.Start < firstOffset }) {
		return errIndexStale // those records have replaced rows that other nodes, and this one after a restart, would show
	}
	if len(parts) > 0 {
		m, err := l.table.Mappings.GetMapping(ctx, parts[0].Revision)
		if err != nil {
			return err
		}
		if times := parts[0].Chunks[m.Layout.FindLeafIndex(schema.TimestampID)].Stats; times.Bounded {
			oldest, _ := times.GetIntBounds()
			firstMillis = oldest / 1000
		}
	}
	if firstOffset > p.missingEnd {
		p.missingEnd, l.summary.CompleteSinceMillis = firstOffset, max(l.summary.CompleteSinceMillis, firstMillis)
	}
	return nil
}

// copyLiveRows marks the rows of a new segment state live that are live in the overlapping oldStates.
func (l *liveRowIndex) copyLiveRows(ctx context.Context, state *segmentState, oldStates []*segmentState) error {
	if err := l.loadOffsetRuns(ctx, state, nil); err != nil {
		return err
	}
	for _, oldState := range oldStates {
		if oldState.getEnd() <= state.getStart() || oldState.getStart() >= state.getEnd() {
			continue
		}
		isRedecoded := !state.isSaved() && !oldState.isSaved() && oldState.part.Revision != state.part.Revision
		if isRedecoded && oldState.offsetRuns != nil && l.hasUndecodedRows(ctx, &oldState.part.Segment) {
			return errIndexStale // their keys may have changed
		}
		oldState.visitLiveOffsets(func(offset int64) {
			if row := state.findRow(offset); row >= 0 && findSegmentState(oldStates, offset) == oldState {
				state.markRowLive(row)
			}
		})
	}
	return nil
}

func (l *liveRowIndex) hasUndecodedRows(ctx context.Context, seg *segment.Segment) bool {
	m, err := l.table.Mappings.GetMapping(ctx, seg.Revision)
	return err != nil || table.CountUndecodedRows(m.Layout, seg) > 0
}

// loadOffsetRuns sets state.offsetRuns, if it is nil. It reads the segment only if its offsets have gaps.
// encoded may be nil.
func (l *liveRowIndex) loadOffsetRuns(ctx context.Context, state *segmentState, encoded *segment.EncodedSegment) error {
	if state.offsetRuns != nil {
		return nil
	}
	offsets, err := l.readColumn(ctx, &state.part, encoded, schema.OffsetID)
	if err == nil {
		state.setOffsetRuns(offsets)
	}
	return err
}

// readColumn returns the offsets or timestamps of a segment, with nullValue for a null. encoded has its bytes, or is nil.
func (l *liveRowIndex) readColumn(ctx context.Context, part *datafile.Part, encoded *segment.EncodedSegment, id int) (iter.Seq[int64], error) {
	m, err := l.table.Mappings.GetMapping(ctx, part.Revision)
	if err != nil {
		return nil, err
	}
	layout := datafile.GetLayout(m, part.Derivation)
	leafIndex := layout.FindLeafIndex(id)
	if first, last := part.Chunks[layout.FindLeafIndex(schema.OffsetID)].Stats.GetIntBounds(); id == schema.OffsetID && last-first+1 == part.RowCount {
		return func(yield func(int64) bool) {
			for offset := first; offset <= last && yield(offset); offset++ {
			}
		}, nil
	}
	if encoded == nil && part.Derivation == segment.Saved {
		encoded, _, err = l.table.Deriver.ReadKeyColumns(ctx, part)
	} else if encoded == nil {
		encoded, err = l.table.Rebuilder.GetPart(ctx, part)
	}
	if err != nil {
		return nil, err
	}
	return func(yield func(int64) bool) {
		pages := encoded.NewPageReader(layout, leafIndex)
		for page := pages.Next(); page != nil; page = pages.Next() {
			values := page.Values
			for _, def := range page.Defs {
				value := int64(nullValue)
				if def == layout.Leaves[leafIndex].MaxDef {
					value, values = segment.DecodeInt(values[0]), values[1:]
				}
				if !yield(value) {
					return
				}
			}
		}
	}, nil
}
