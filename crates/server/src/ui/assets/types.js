// The replies of the UI's own routes, and short names for those of the API.

/** @import * as Api from "./openapi.js" */

/** @typedef {Api.Identity} Identity */
/** @typedef {Api.Message} Message */
/** @typedef {Api.Filter} Filter */
/** @typedef {Api.SummaryRow} Reason */
/** @typedef {Api.Redrive} Redrive */
/** @typedef {Api.SubscriptionReply} Subscription */
/** @typedef {Api.ScheduleReply} Schedule */
/** @typedef {Api.GroupDepth} Group */

/**
 * @typedef {object} Relations
 * @property {number} sources How many queues send their dead letters to it.
 * @property {string[]} archiveOf The queues in the token's reach whose archive it is.
 * @property {number} subscriptions
 * @property {boolean} lacksDeadLetterQueue
 * @property {boolean} lacksArchive
 */

/** @typedef {Api.QueueReply & Partial<Api.Lineup> & Relations} Queue */

/**
 * @typedef {object} Archive
 * @property {number} messages
 * @property {number | null} retentionSeconds
 */

/**
 * @typedef {object} Overview
 * @property {(Queue & { trend: number[] })[]} queues
 * @property {Subscription[]} subscriptions Those of this page, if it is of the subscribed queues.
 * @property {number} offset
 * @property {number} matching
 * @property {number} total
 * @property {Api.Counts} counts Without dead letters and archives.
 * @property {number} archived
 * @property {boolean} isEncrypted
 * @property {number | null} deadLetters Null if any that there are lie beyond the token's reach.
 */

/** @typedef {Api.Counts & { at: number, sentPerSecond?: number, acknowledgedPerSecond?: number }} Point */
/** @typedef {Queue & { history: Point[], deadLetters: number | null, archive: Archive | null, redrive: Redrive | null }} QueueDetail */

export {};
