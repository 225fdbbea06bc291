package latest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/schema/debezium"
	"github.com/frazil-io/frazil/internal/table"
)

// livenessRules are all inputs, other than the rows, that determine which rows are live.
type livenessRules struct {
	changes.Dialect
	keys keyRules
	// keyIDs and oldKeyIDs are the columns of --key in a row and in its old values, as a list of field ids.
	keyIDs, oldKeyIDs idList
	// A record deletes its row if the column deleteID has deleteValue.
	deleteID    int
	deleteValue string
	placeholder string

	epoch int32 // of the mapping
	// savesRows means that live rows outlast their records.
	savesRows bool
	ttl       table.TTL
	// isVersion1 means that older nodes may be live, which can build only filtered and unwrapped segments.
	isVersion1 bool
	// savedID identifies the rules on which saved rows and their key hashes depend.
	savedID uint64
}

// An idList is a list of field ids that can be compared with ==.
type idList string

func newIDList(ids []int) idList {
	runes := make([]rune, len(ids))
	for i, id := range ids {
		runes[i] = rune(id) + firstIDRune
	}
	return idList(runes)
}

// firstIDRune is above the surrogates, which a string cannot have.
const firstIDRune = 0xe000

func (l idList) getIDs() (ids []int) {
	for _, r := range l {
		ids = append(ids, int(r-firstIDRune))
	}
	return ids
}

// getLivenessRules returns the rules of a table with view and settings. It fails if a setting names no suitable column.
func getLivenessRules(view *changes.View, settings table.LatestSettings, savesRows bool) (r livenessRules, err error) {
	m := view.Mapping
	r = livenessRules{Dialect: view.Dialect, keys: getKeyRules(m), epoch: m.Epoch, ttl: settings.LatestTTL, isVersion1: !m.Columns.IsVersion2}
	r.savesRows = savesRows && !r.isVersion1
	if r.isVersion1 && !debezium.IsEnvelope(m.Columns) {
		r.RowID, r.BeforeID = 0, 0
	}
	placeholder, err := settings.GetPlaceholder()
	if err != nil {
		return r, err
	}
	r.placeholder = string(placeholder)
	paths := settings.KeyColumns
	if len(paths) == 0 && view.IsMaxwell {
		paths = listMaxwellKeyColumns(view)
	}
	var keyIDs, oldKeyIDs []int
	for _, path := range paths {
		c, err := findRowColumn(view, path, "--key")
		if c == nil {
			return r, err
		}
		keyIDs, oldKeyIDs = append(keyIDs, c.ID), append(oldKeyIDs, 0)
		if before := m.Index.GetColumn(view.BeforeID); before != nil {
			if old := m.Columns.FindColumn(before.Name + "." + path); old != nil && len(old.Children) == 0 {
				oldKeyIDs[len(oldKeyIDs)-1] = old.ID
			}
		}
	}
	r.keyIDs, r.oldKeyIDs = newIDList(keyIDs), newIDList(oldKeyIDs)
	deletePath, deleteValue := settings.ParseDeleteWhen()
	if deletePath != "" {
		c, _ := findRowColumn(view, deletePath, "--delete-when") // the column may appear only with the first delete
		c = cmp.Or(c, m.Columns.FindColumn(deletePath))
		if c != nil {
			r.deleteID, r.deleteValue = c.ID, deleteValue
		}
	}
	r.savedID = xxh3.HashString(fmt.Sprintln(r.keys.getID(), listKeyColumnIDs(m), m.Overrides, keyIDs, settings.DeleteWhen, r.placeholder, r.RowID != 0, r.HasLogPosition()))
	return r, nil
}

// findRowColumn returns the primitive column at path in a row. It returns nil and no error while the table has no columns.
func findRowColumn(view *changes.View, path, flagName string) (*schema.Column, error) {
	switch c := view.Columns.FindColumn(path); {
	case c == nil && len(view.Columns.Values) == 0:
		return nil, nil
	case c == nil:
		return nil, &table.RefusedError{Reason: fmt.Sprintf("%s names %q, and the rows have no such column", flagName, path)}
	case len(c.Children) > 0:
		return nil, &table.RefusedError{Reason: fmt.Sprintf("%s names %q, which is a %s; it needs a primitive column", flagName, path, c.Kind)}
	default:
		return c, nil
	}
}

// ValidateSettings returns an error if settings name a column that the rows of m lack, or that cannot serve.
func ValidateSettings(m *decode.Mapping, settings table.LatestSettings) error {
	view := changes.GetView(m)
	if path, _ := settings.ParseDeleteWhen(); path != "" && m.Columns.FindColumn(path) == nil {
		if _, err := findRowColumn(view, path, "--delete-when"); err != nil {
			return err
		}
	}
	for oldName := range settings.Renames { // the new name has no column until the table's next event
		if view.FindColumn(oldName) == nil && len(view.Columns.Values) > 0 {
			return fmt.Errorf("--rename names %q, and the rows have no such top-level column", oldName)
		}
	}
	_, err := getLivenessRules(view, settings, false)
	return err
}

// listMaxwellKeyColumns returns the columns that Maxwell's keys name as pk.COLUMN. A change of
// the primary key is one update under the new key, so only its old values identify the row that it replaces.
func listMaxwellKeyColumns(view *changes.View) (paths []string) {
	for _, key := range view.Mapping.Columns.Keys {
		for _, c := range key.Children {
			if name, isKeyColumn := strings.CutPrefix(c.Source, "pk."); isKeyColumn && c.PrimaryID == 0 {
				paths = append(paths, name)
			}
		}
	}
	if slices.ContainsFunc(paths, func(path string) bool { return view.FindColumn(path) == nil }) {
		return nil
	}
	return paths
}

// listKeyColumnIDs returns the ids of the key's columns that another has replaced. Key hashes change when that happens.
func listKeyColumnIDs(m *decode.Mapping) (ids []int) {
	var visit func(columns []*schema.Column)
	visit = func(columns []*schema.Column) {
		for _, c := range columns {
			if c.PrimaryID != 0 && !c.IsProvisional {
				ids = append(ids, c.ID, c.PrimaryID)
			}
			visit(slices.Concat(c.Children, c.Hidden))
		}
	}
	visit(slices.Concat(m.Columns.Keys, m.Columns.HiddenKeys))
	return ids
}
