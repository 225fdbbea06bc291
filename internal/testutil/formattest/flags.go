package formattest

import (
	"fmt"
	"strings"

	"github.com/frazil-io/frazil/internal/schema"
)

// DescribeFlags returns each flag of the last record as its path and JSON text, such as `items[2].element.qty="many"`.
func (t *Table) DescribeFlags() (descriptions []string) {
	if len(t.Flags.List) == 0 {
		return nil
	}
	namesByID := map[int]string{}
	collectNames(t.Columns.Values, namesByID)
	for _, flag := range t.Flags.List {
		var path string
		for _, step := range flag.Path {
			if step.ID == 0 {
				path += fmt.Sprintf("[%d]", step.Index)
			} else {
				path += "." + namesByID[step.ID]
			}
		}
		descriptions = append(descriptions, strings.TrimPrefix(path, ".")+"="+string(flag.JSON))
	}
	return descriptions
}

func collectNames(columns []*schema.Column, namesByID map[int]string) {
	for _, c := range columns {
		namesByID[c.ID] = c.Name
		collectNames(c.Children, namesByID)
	}
}
