package protobuf

import (
	_ "embed"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

const (
	metaFileName    = "confluent/meta.proto"
	metaMessageName = "confluent.Meta"
	ruleMessageName = "confluent.Rule"
)

// confluentFiles come with Confluent's registry, which lists no reference for them. They are part of
// [format.Version1]. The options that meta.proto defines are left out: see [readFieldOptions].
var confluentFiles = map[string]string{
	metaFileName: `
		syntax = "proto3";
		package confluent;
		message Meta {
			string doc = 1;
			map<string, string> params = 2;
			repeated string tags = 3;
		}`,
	"confluent/type/decimal.proto": `
		syntax = "proto3";
		package confluent.type;
		message Decimal {
			bytes value = 1;
			uint32 precision = 2;
			int32 scale = 3;
		}`,
	// The Python client imports the same file from another directory.
	"confluent/types/decimal.proto": `
		syntax = "proto3";
		import public "confluent/type/decimal.proto";`,
}

// confluentFilesOfVersion2 are the files that [format.Version2] adds or replaces.
var confluentFilesOfVersion2 = map[string]string{
	metaFileName: `
		syntax = "proto3";
		package confluent;
		message Meta {
			string doc = 1;
			map<string, string> params = 2;
			repeated string tags = 3;
			repeated Rule rules = 4;
		}
		message Rule {
			string name = 1;
			string doc = 2;
			string expr = 3;
			string sql = 4;
		}`,
	"confluent/type/variant.proto": `
		syntax = "proto3";
		package confluent.type;
		message Variant {
			bytes metadata = 1;
			bytes value = 2;
		}`,
}

// googleDescriptorSet is a serialized FileDescriptorSet of google/protobuf/*.proto and google/type/*.proto.
// builtin/NOTICE gives its origin and licences.
//
// Stored bindings list a type's fields by position, so a field that a library release added to one of these
// files would break the tables that import it. The set is therefore part of [format.Version1], and never changes.
//
//go:embed builtin/google.binpb
var googleDescriptorSet []byte

// loadGoogleFiles returns the files of googleDescriptorSet by import path. Callers must not modify them.
var loadGoogleFiles = sync.OnceValue(func() map[string]*descriptorpb.FileDescriptorProto {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(googleDescriptorSet, &set); err != nil {
		panic(err) // the bytes are constant
	}
	files := map[string]*descriptorpb.FileDescriptorProto{}
	for _, file := range set.File {
		files[file.GetName()] = file
	}
	return files
})
