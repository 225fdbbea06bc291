package decode

import (
	"slices"
	"sync"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/schema/debezium"
)

// An Action is what a segment needs for its values to be in the columns of another mapping.
type Action int

// The actions.
const (
	// Keep means that the segment's own layout has them there.
	Keep Action = iota
	// Widen means that [Plan.Layout] has them there.
	Widen
	// Rewrite means that its rows must be decoded or converted again.
	Rewrite
)

// A Plan selects the [Action] for the segments of one mapping under a later one. It is immutable.
type Plan struct {
	// Layout is that of the earlier mapping, with the longs that have become doubles under their new field ids.
	Layout *segment.Layout
	// GetUnwrappedLayout is Layout for [Mapping.GetUnwrapped].
	GetUnwrappedLayout func() *segment.Layout
	// PrefersRecords means that a record may decode to values which its saved row cannot be converted to.
	PrefersRecords bool

	rewritesAll bool
	// A segment is rewritten if it has a value in valueLeaves, a flag in changedIDs, or a keyLeaf with a null for a key.
	valueLeaves, keyLeaves []int
	rawKeyLeaf             int
	changedIDs             map[int]bool
	// boundsByLeaf has the range of each date or timestamp leaf outside which a value may be an infinity.
	boundsByLeaf  map[int][2]int64
	widenedLeaves []int
}

// GetPlan returns the plan for the segments of from under m, which must not be of an earlier epoch.
func (m *Mapping) GetPlan(from *Mapping) *Plan {
	to := m.epochStart
	if plan, ok := to.plans.Load(from.Revision); ok {
		return plan.(*Plan)
	}
	p := &Plan{Layout: from.Layout, changedIDs: map[int]bool{}, boundsByLeaf: map[int][2]int64{}}
	p.GetUnwrappedLayout = func() *segment.Layout { return from.GetUnwrapped().Layout }
	if from.Epoch < to.Epoch {
		p.compareColumns(from, to)
		p.rewritesAll = p.rewritesAll || from.Revision < to.formatRevision
		p.PrefersRecords = p.PrefersRecords || from.Revision < to.formatRevision
		if from.Version < to.Version {
			p.addUpgradeRules(from, to)
		}
	}
	plan, _ := to.plans.LoadOrStore(from.Revision, p)
	return plan.(*Plan)
}

func (p *Plan) compareColumns(from, to *Mapping) {
	leafIndexes := make(map[int]int, len(from.Layout.Leaves))
	for i := range from.Layout.Leaves {
		leafIndexes[from.Layout.Leaves[i].ID] = i
	}
	widenedIDs := map[int]bool{}
	var markChanged func(c *schema.Column)
	markChanged = func(c *schema.Column) {
		p.changedIDs[c.ID] = true
		for _, child := range c.Children {
			markChanged(child)
		}
	}
	var compare func(columns, hidden []*schema.Column)
	compare = func(columns, hidden []*schema.Column) {
		for _, c := range hidden {
			if to.Index.IsVisible(c.ID) && !c.IsRetired && !c.IsProvisional { // only a fixed sibling has its values
				p.PrefersRecords, p.rewritesAll = true, true
			}
		}
		for _, c := range columns {
			primary, isVisible := to.Index.GetPrimary(c.ID), to.Index.IsVisible(c.ID)
			if isVisible && primary.ID == from.Index.GetPrimary(c.ID).ID {
				if to.Index.GetColumn(c.ID).FixedPath != c.FixedPath {
					markChanged(c)
				}
				compare(c.Children, c.Hidden)
				continue
			}
			markChanged(c)
			p.PrefersRecords = p.PrefersRecords || c.FixedPath != "" || (primary != nil && mayHaveLostDigits(c, primary)) // it may have normalized its values
			switch {
			case c.IsProvisional && c.FixedPath == "" && from.Index.GetParent(c.ID) == nil && !isVisible && from.formatRevision == 0:
			case isVisible && len(c.Children) == 0:
				p.valueLeaves = append(p.valueLeaves, leafIndexes[c.ID])
			case !isVisible && primary != nil && c.PrimaryID == 0 && to.Index.IsVisible(primary.ID) && !from.Index.IsVisible(primary.ID) && isWidening(c, primary):
				p.widenedLeaves = append(p.widenedLeaves, leafIndexes[getInnermostElement(c).ID])
				adoptType(c, primary)
				widenedIDs[getInnermostElement(c).ID] = true
			default:
				p.rewritesAll = true
			}
		}
	}
	columns := from.Columns.Clone()
	compare(columns.Values, columns.HiddenValues)
	compare(columns.Keys, columns.HiddenKeys)
	if len(p.widenedLeaves) == 0 {
		return
	}
	buildLayout := func(columns *schema.Table) *segment.Layout {
		layout := columns.BuildLayout()
		for i := range layout.Leaves {
			layout.Leaves[i].IsWidened = widenedIDs[layout.Leaves[i].ID]
		}
		return layout
	}
	p.Layout = buildLayout(columns)
	p.GetUnwrappedLayout = sync.OnceValue(func() *segment.Layout { return buildLayout(debezium.UnwrapEnvelope(columns)) })
}

// mayHaveLostDigits reports whether the column to can have digits of a JSON number that the column from has rounded.
func mayHaveLostDigits(from, to *schema.Column) bool {
	kind := getInnermostElement(to).Kind
	return getInnermostElement(from).Kind == schema.Double && (kind == schema.Decimal || kind == schema.String)
}

func getInnermostElement(c *schema.Column) *schema.Column {
	for c.GetElement() != nil {
		c = c.GetElement()
	}
	return c
}

// isWidening reports whether from is a long and to a double, possibly as the elements of equal lists and maps.
func isWidening(from, to *schema.Column) bool {
	if from.GetElement() == nil || to.GetElement() == nil {
		return from.Type == schema.Type{Kind: schema.Long} && to.Type == schema.Type{Kind: schema.Double}
	}
	return from.Kind == to.Kind && (from.Kind == schema.List || from.Children[0].Type == to.Children[0].Type) && isWidening(from.GetElement(), to.GetElement())
}

func adoptType(c, widened *schema.Column) {
	c.ID, c.Type = widened.ID, widened.Type
	for i, child := range c.Children {
		adoptType(child, widened.Children[i])
	}
}

// addUpgradeRules selects the segments that may have a value which mapping version 1 left out of its column.
func (p *Plan) addUpgradeRules(from, to *Mapping) {
	p.valueLeaves = append(p.valueLeaves, from.Layout.FindLeafIndexes([]int{schema.ExtraID, schema.ErrorID})...)
	for key, earlier := range from.writers {
		for index := range earlier.Types {
			if w := to.writers[key]; w != nil {
				t, err := w.getType(index)
				if err == nil && t.DiffersFromVersion1 {
					p.PrefersRecords, p.rewritesAll = true, true
				}
			}
		}
	}
	p.rawKeyLeaf = from.Layout.FindLeafIndex(schema.KeyID)
	hasJSONKeys := slices.ContainsFunc(from.ListLanguages(Key), schema.Language.IsJSON)
	for i := range from.Layout.Leaves {
		leaf := &from.Layout.Leaves[i]
		switch c := from.Index.GetColumn(leaf.ID); {
		case c == nil:
		case hasJSONKeys && slices.ContainsFunc(from.Columns.Keys, func(key *schema.Column) bool { return key.Name == leaf.Path[0] }):
			p.keyLeaves = append(p.keyLeaves, i)
		case c.Kind == schema.Date:
			p.boundsByLeaf[i] = [2]int64{format.MinDays, format.MaxDays}
		case c.Kind == schema.Timestamp || c.Kind == schema.TimestampTZ:
			p.boundsByLeaf[i] = [2]int64{format.MinDays * format.MicrosPerDay, (format.MaxDays + 1) * format.MicrosPerDay}
		}
	}
}

// SelectAction returns the action for seg, which has the earlier mapping's layout.
func (p *Plan) SelectAction(seg *segment.Segment) Action {
	countValues := func(leafIndex int) int64 {
		return seg.Chunks[leafIndex].Stats.ValueCount - seg.Chunks[leafIndex].Stats.NullCount
	}
	mustRewrite := p.rewritesAll ||
		slices.ContainsFunc(p.valueLeaves, func(i int) bool { return countValues(i) > 0 }) ||
		slices.ContainsFunc(p.keyLeaves, func(i int) bool { return countValues(i) != countValues(p.rawKeyLeaf) }) ||
		slices.ContainsFunc(seg.Flags, func(f segment.FlagCount) bool { return p.changedIDs[int(f.ColumnID)] }) ||
		slices.ContainsFunc(p.widenedLeaves, func(i int) bool { return !seg.Chunks[i].CanWiden() })
	for i, bounds := range p.boundsByLeaf {
		if stats := &seg.Chunks[i].Stats; stats.Bounded {
			lo, hi := stats.GetIntBounds()
			mustRewrite = mustRewrite || lo < bounds[0] || hi > bounds[1]
		}
	}
	switch {
	case mustRewrite:
		return Rewrite
	case len(p.widenedLeaves) > 0:
		return Widen
	default:
		return Keep
	}
}

// HasLayoutOf reports whether p and other, which are plans for one mapping, give its leaves the same field ids.
func (p *Plan) HasLayoutOf(other *Plan) bool {
	return slices.EqualFunc(p.Layout.Leaves, other.Layout.Leaves, func(a, b segment.Leaf) bool { return a.ID == b.ID })
}

// WidensAllOf reports whether p widens every leaf that other does.
func (p *Plan) WidensAllOf(other *Plan) bool {
	return !slices.ContainsFunc(other.widenedLeaves, func(i int) bool { return !p.Layout.Leaves[i].IsWidened })
}
