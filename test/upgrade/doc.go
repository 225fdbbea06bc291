// Package upgrade tests that the state which a released build wrote opens without loss in the current code.
//
// Each directory under testdata is one fixture, named after the build's commit and its database:
//
//	frazil.db, dump.sql  the state database: SQLite's file, or a dump of Postgres
//	warehouse/           the warehouse; its Iceberg metadata names the directory in which it was written
//	fixture.json         the schemas, topics and records to replay, the clients, and the expected tables
//	rows.jsonl           the rows that fixture.json refers to, by line number from 0
//	paths.sha256         the hash of each path that the build served
//
// The fixture with "mismatches" in its name has JSON values that the build left in _kafka_extra, and no rows.jsonl.
//
// Fixtures are never regenerated for a change of the current code. To write those of a build, from the repository's root:
//
//	git worktree add /tmp/released b0d8d4f && go build -C /tmp/released -o /tmp/frazil-released ./cmd/frazil
//	go test -tags fixture ./test/upgrade -run Generate -binary /tmp/frazil-released -release b0d8d4f
//	test/conformance/with-services --postgres -- \
//		go test -tags fixture,postgres ./test/upgrade -run GenerateFixture -binary /tmp/frazil-released -release b0d8d4f
package upgrade
