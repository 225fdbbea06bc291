// The admin API's responses, for JSDoc. Package admin describes each field.

/** @typedef {{name: string, admin?: boolean, read?: string[], auth: boolean, url: string}} Session */
/** @typedef {{id: number, name: string, type: string, doc?: string, children?: Column[]}} Column */
/** @typedef {{columns: Column[], rows: any[][], cut?: [number, number][], partial?: boolean}} Rows */
/** @typedef {Rows & {name: string, value_format: string, key_format: string, offsets: number}} Preview */
/** @typedef {{engine: string, title: string, text: string}} Snippet */
/** @typedef {{id: string, url: string, tables: string[], partitions: Record<string, number[]>}} NodeStatus */
/** @typedef {{kind: string, column: string, from?: string, to?: string}} Change */
/** @typedef {{schema_id: number, committed?: string, changes: Change[]}} Version */
/** @typedef {{rows: number, files: number, bytes: number, spans: [number, number][]}} Tier */
/** @typedef {{history: Tier, durable: Tier, tail: Tier, snapshot?: number}} Timeline */

/**
 * @typedef {{
 *   name: string, topic: string, uuid: string, state: string, problems?: string[],
 *   value_format: string, key_format: string, since?: string, granularity: string, time_column: string,
 *   history: string, index?: string[], compacted: boolean, latest: boolean, margin: string,
 *   partitions: number, offsets: number, lag: number, rate: number, rows: number, undecoded_rows: number,
 *   flagged_values?: {column: string, count: number}[], converted_percent?: number,
 *   column_types?: Record<string, string>, unmatched_column_types?: string[],
 *   files: number, snapshots: number, warehouse?: string, tags?: Record<string, number | bigint>,
 *   gaps?: {partition: number, start: number | bigint, end: number | bigint}[], columns?: Column[],
 * }} Status
 */

/**
 * @typedef {{
 *   time: string, seconds: number, offsets: number, index_bytes: number,
 *   loads: number, load_seconds: number, cache_hits: number, cache_misses: number,
 * }} Point
 */

/**
 * @typedef {{
 *   states: Record<string, number>, activity: Point[], matching: number, tables: (Status & {trend: number[]})[],
 * }} Overview
 */

export {};
