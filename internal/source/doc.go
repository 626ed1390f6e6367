// Package source is the contract between a database reader and the rest of the program. The packages below it read
// the sources, and none of them knows of Iceberg or of Benthos.
//
// A Reader turns a database's log and tables into calls on a Feed, which package sync/feed implements. Start with
// Reader in source.go, and then read the rules for exactly-once delivery above Feed in feed.go.
//
// To add a database:
//
//  1. Implement Source in a new package beside mysql and postgres.
//  2. Test it against sourcetest.Feed, which applies what it is sent and refuses calls that break the rules.
//  3. Register it as a Benthos input with a cdc.Input, as plugin/mysql and plugin/postgres do.
//
// A source that has its own offsets and no tables, such as a message queue, needs no Feed. It follows package kafka,
// and tracks its acknowledgements with package ack.
package source
