package registry

import (
	"encoding/json"
	"slices"

	"github.com/frazil-io/frazil/internal/schema"
)

// A rule has the members of a data contract's rule that determine which fields it encrypts.
type rule struct {
	Type       string   `json:"type"`
	Mode       string   `json:"mode"`
	Tags       []string `json:"tags"`
	IsDisabled bool     `json:"disabled"`
}

// findEncryption returns the fields that the schema's rules of type ENCRYPT select, or nil if it has no such rule.
func (r *schemaResponse) findEncryption() *schema.Encryption {
	var ruleSet struct {
		DomainRules []rule `json:"domainRules"`
	}
	var metadata struct {
		TagsByPath map[string][]string `json:"tags"`
	}
	// A member that is absent or has another JSON type selects no field. The schema is usable without it.
	_ = json.Unmarshal(r.RuleSet, &ruleSet)
	_ = json.Unmarshal(r.Metadata, &metadata)

	var tags, paths []string
	for _, rule := range ruleSet.DomainRules {
		if rule.Type != "ENCRYPT" || rule.IsDisabled || rule.Mode == "READ" {
			continue
		}
		if len(rule.Tags) == 0 { // a rule with no tags applies to every field
			return &schema.Encryption{Paths: []string{"**"}}
		}
		tags = append(tags, rule.Tags...)
	}
	if tags == nil {
		return nil
	}
	for path, pathTags := range metadata.TagsByPath {
		if slices.ContainsFunc(pathTags, func(tag string) bool { return slices.Contains(tags, tag) }) {
			paths = append(paths, path)
		}
	}
	slices.Sort(tags)
	slices.Sort(paths)
	return &schema.Encryption{Tags: slices.Compact(tags), Paths: paths}
}
