// Made by scripts/generate from /openapi.json.

/** @typedef {string} Account */
/** @typedef {{ receiptHandles: Array<string> }} AckRequest */
/** @typedef {string | { type: string, value: string }} Attribute */
/** @typedef {{ delayed: number, inFlight: number, ready: number }} Counts */
/** @typedef {"queue" | "group"} DedupScope */
/** @typedef {{ webhook: string, ws?: undefined, namespace?: undefined, taskQueue?: undefined, temporal?: undefined, workflow?: undefined, toQueue?: undefined, email?: undefined, sms?: undefined } | { ws: string, webhook?: undefined, namespace?: undefined, taskQueue?: undefined, temporal?: undefined, workflow?: undefined, toQueue?: undefined, email?: undefined, sms?: undefined } | { namespace: string, taskQueue: string, temporal: string, workflow: string, webhook?: undefined, ws?: undefined, toQueue?: undefined, email?: undefined, sms?: undefined } | { toQueue: QueueName, webhook?: undefined, ws?: undefined, namespace?: undefined, taskQueue?: undefined, temporal?: undefined, workflow?: undefined, email?: undefined, sms?: undefined } | { email: string, webhook?: undefined, ws?: undefined, namespace?: undefined, taskQueue?: undefined, temporal?: undefined, workflow?: undefined, toQueue?: undefined, sms?: undefined } | { sms: string, webhook?: undefined, ws?: undefined, namespace?: undefined, taskQueue?: undefined, temporal?: undefined, workflow?: undefined, toQueue?: undefined, email?: undefined }} Destination */
/** @typedef {FieldError & { code: ErrorCode, message: string }} Error */
/** @typedef {"invalid_request" | "message_too_large" | "request_too_large" | "request_timeout" | "unauthorized" | "forbidden" | "not_found" | "method_not_allowed" | "project_not_found" | "project_exists" | "token_not_found" | "token_exists" | "queue_not_found" | "queue_exists" | "conflict" | "idempotency_conflict" | "invalid_handle" | "handle_expired" | "message_not_found" | "message_in_flight" | "schedule_not_found" | "schedule_exists" | "redrive_running" | "redrive_not_found" | "subscription_not_found" | "subscription_exists" | "reader_too_slow" | "too_many_in_flight" | "quota_exceeded" | "rate_limited" | "storage_full" | "frozen" | "unavailable" | "internal"} ErrorCode */
/** @typedef {{ error: Error }} ErrorReply */
/** @typedef {Error & { index: number }} Failure */
/** @typedef {{ field?: string, max?: number, min?: number, problem?: string }} FieldError */
/** @typedef {{ beforeSeq?: number, contains?: string, errorContains?: string, errorEquals?: string, group?: string, id?: Array<string>, limit?: number, noError?: boolean, noSource?: boolean, since?: Timestamp, source?: QueueName, state?: MessageState, until?: Timestamp }} Filter */
/** @typedef {"attributes" | "body"} FilterScope */
/** @typedef {{ counts: Counts, groupId?: string | null, oldestAgeSeconds: number }} GroupDepth */
/** @typedef {{ groups: Array<GroupDepth> }} GroupsReply */
/** @typedef {{ project?: ProjectName | null, queues: Array<QueuePattern>, roles: Array<Role>, root: boolean, token?: TokenName | null, tokensChecked: boolean }} Identity */
/** @typedef {{ messages: number, queues: number }} Imported */
/** @typedef {"sendsPerSecond" | "receivesPerSecond" | "managementPerSecond" | "queues" | "subscriptions" | "storedMessages" | "storedBytes" | "inFlightMessages"} Limit */
/** @typedef {{ limit?: number | null, name: Limit, used: number }} LimitUse */
/** @typedef {{ limits: Array<LimitUse> }} LimitsReply */
/** @typedef {Record<string, number | null>} LimitsRequest */
/** @typedef {{ activeGroups?: number, keyed?: number, readyByPriority?: Record<string, number> }} Lineup */
/** @typedef {{ acknowledgedAt?: Timestamp | null, attributes?: Record<string, Attribute>, body: string, dedupId?: string | null, deliverAt?: Timestamp | null, groupId?: string | null, key?: string | null, lastError?: string | null, messageId: string, priority?: Priority | null, receiptHandle?: string | null, receiveCount: number, sentAt: Timestamp, seq?: number | null, sourceQueue?: QueueName | null, state?: MessageState | null, traceparent?: string | null }} Message */
/** @typedef {"ready" | "in-flight" | "delayed" | "damaged"} MessageState */
/** @typedef {{ messages: Array<Message>, nextCursor?: string | null }} MessagesReply */
/** @typedef {{ attributes?: Record<string, Attribute>, body: string, dedupId?: string | null, delaySeconds?: number | null, deliverAt?: Timestamp | null, groupId?: string | null, key?: string | null, maxWaitSeconds?: number | null, onConflict?: OnConflict | null, priority?: Priority | null, traceparent?: string | null }} NewMessage */
/** @typedef {"keep" | "replace"} OnConflict */
/** @typedef {{ queue: QueueName, subscription: SubscriptionName }} Owner */
/** @typedef {number} Priority */
/** @typedef {{ id: string, sequence: number }} Producer */
/** @typedef {string} ProjectName */
/** @typedef {{ account: Account, createdAt?: Timestamp | null, name: ProjectName }} ProjectReply */
/** @typedef {{ account?: Account | null, name: ProjectName }} ProjectRequest */
/** @typedef {{ nextCursor?: string | null, projects: Array<ProjectReply> }} ProjectsReply */
/** @typedef {{ purged: number }} PurgeReply */
/** @typedef {string} QueueId */
/** @typedef {string} QueueName */
/** @typedef {string} QueuePattern */
/** @typedef {Settings & QueueStats & { createdAt: Timestamp, id: QueueId, name: QueueName, owner?: Owner | null, revision: number, type: QueueType }} QueueReply */
/** @typedef {{ archiveQueue?: QueueName | null, archiveRetentionSeconds?: number, contentDedup?: boolean, deadLetterQueue?: QueueName | null, dedupScope?: DedupScope, dedupWindowSeconds?: number, delaySeconds?: number, maxInFlight?: number | null, maxInFlightPerGroup?: number | null, maxMessageBytes?: number, maxReceives?: number | null, name?: QueueName, paused?: boolean, retentionSeconds?: number | null, retryDelay?: RetryDelay, tags?: Record<string, string | null>, type?: QueueType, visibilityTimeoutSeconds?: number, waitSeconds?: number }} QueueSpec */
/** @typedef {Lineup & { counts: Counts, damaged: number, expired: number, nextSeq: number, oldestAgeSeconds?: number | null, oldestReadyAgeSeconds?: number | null, readers?: number | null, schedules: ScheduleCounts }} QueueStats */
/** @typedef {"standard" | "fifo" | "broadcast"} QueueType */
/** @typedef {{ nextCursor?: string | null, queues: Array<QueueReply> }} QueuesReply */
/** @typedef {{ max?: number | null, visibilityTimeoutSeconds?: number | null, waitSeconds?: number | null }} ReceiveRequest */
/** @typedef {{ copy?: boolean, failure?: RedriveFailure | null, id: string, moved: number, ratePerSecond?: number | null, startedAt: Timestamp, status: RedriveStatus, to?: QueueName | null, total: number }} Redrive */
/** @typedef {{ kind: "destinationMissing", queue: QueueName } | { kind: "noSource", queue?: undefined }} RedriveFailure */
/** @typedef {Filter & { copy?: boolean, ratePerSecond?: number | null, to?: string }} RedriveRequest */
/** @typedef {"running" | "completed" | "cancelled" | "failed"} RedriveStatus */
/** @typedef {{ counted?: boolean | null, deadLetter?: boolean | null, delaySeconds?: number | null, reason?: string | null, receiptHandles: Array<string> }} ReleaseRequest */
/** @typedef {{ delaySeconds?: number, deliverAt?: Timestamp, priority?: Priority }} Reschedule */
/** @typedef {{ maxSeconds: number, minSeconds: number }} RetryDelay */
/** @typedef {"admin" | "create" | "send" | "receive" | "read"} Role */
/** @typedef {{ secret?: Secret | null }} RotateSecretRequest */
/** @typedef {{ createdAt: Timestamp, cron: string, lastError?: string | null, lastRunAt?: Timestamp | null, message: NewMessage, name: ScheduleName, nextAt?: Timestamp | null, paused: boolean, revision: number, runs: number, skipped: number, timezone: string }} Schedule */
/** @typedef {{ failing: number, paused: number, total: number }} ScheduleCounts */
/** @typedef {string} ScheduleName */
/** @typedef {Schedule & { nextTimes: Array<Timestamp> }} ScheduleReply */
/** @typedef {{ cron?: string, message?: NewMessage, name?: ScheduleName, paused?: boolean, timezone?: string }} ScheduleSpec */
/** @typedef {{ nextCursor?: string | null, schedules: Array<ScheduleReply> }} SchedulesReply */
/** @typedef {string} Secret */
/** @typedef {{ messages: Array<Sent> }} SendReply */
/** @typedef {{ messages: Array<NewMessage>, producer?: Producer | null }} SendRequest */
/** @typedef {{ copies?: number | null, duplicate?: boolean, messageId: string, seq?: number | null }} Sent */
/** @typedef {{ archiveQueue: QueueName | null, contentDedup: boolean, deadLetterQueue: QueueName | null, dedupScope: DedupScope, dedupWindowSeconds: number, delaySeconds: number, maxInFlight: number | null, maxInFlightPerGroup: number | null, maxMessageBytes: number, maxReceives: number | null, paused: boolean, retentionSeconds: number | null, retryDelay: RetryDelay, tags: Record<string, string>, visibilityTimeoutSeconds: number, waitSeconds: number }} Settings */
/** @typedef {{ failed: Array<Failure> }} SettleReply */
/** @typedef {"envelope" | "raw"} SnsDelivery */
/** @typedef {Message | ErrorReply} StreamEvent */
/** @typedef {string} SubscriptionName */
/** @typedef {{ concurrency: number, paused: boolean, ratePerSecond: number | null, timeoutSeconds: number }} SubscriptionOptions */
/** @typedef {Destination & SubscriptionOptions & { backlogQueue?: QueueName | null, copy: boolean, createdAt: Timestamp, deadLetterQueue?: QueueName | null, filter?: Record<string, unknown> | null, filterScope?: FilterScope | null, hasClientCert?: boolean, hasTargetCa?: boolean, headers: Array<string>, name: SubscriptionName, previousSecretUntil?: Timestamp | null, queue: QueueName, secret?: Secret | null, sns?: SnsDelivery | null, status: SubscriptionStatus }} SubscriptionReply */
/** @typedef {{ clientCert?: Secret, clientKey?: Secret, concurrency?: number, copy?: boolean, email?: string, filter?: Record<string, unknown> | string | null, filterScope?: FilterScope, headers?: Record<string, string | null>, name?: SubscriptionName, namespace?: string, paused?: boolean, ratePerSecond?: number | null, secret?: Secret, sms?: string, sns?: SnsDelivery, targetCa?: Secret, taskQueue?: string, temporal?: string, timeoutSeconds?: number, toQueue?: string, webhook?: string, workflow?: string, ws?: string }} SubscriptionSpec */
/** @typedef {"running" | "paused" | "down" | "pending"} SubscriptionState */
/** @typedef {{ backlog: number, deadLetters: number, delivered: number, failed: number, lastError?: string | null, lastErrorAt?: Timestamp | null, passedOver: number, state: SubscriptionState }} SubscriptionStatus */
/** @typedef {{ nextCursor?: string | null, subscriptions: Array<SubscriptionReply> }} SubscriptionsReply */
/** @typedef {{ groups: Array<SummaryRow>, other: number, total: number }} Summary */
/** @typedef {{ count: number, lastError?: string | null, sourceQueue?: QueueName | null }} SummaryRow */
/** @typedef {string} Timestamp */
/** @typedef {string} TokenName */
/** @typedef {{ accessKeyId: string, createdAt: Timestamp, name: TokenName, project: ProjectName, queues: Array<QueuePattern>, roles: Array<Role>, secretAccessKey?: Secret | null, token?: Secret | null }} TokenReply */
/** @typedef {{ name: TokenName, queues?: Array<QueuePattern>, roles: Array<Role> }} TokenRequest */
/** @typedef {{ nextCursor?: string | null, tokens: Array<TokenReply> }} TokensReply */
/** @typedef {{ reason?: string | null, receiptHandles: Array<string>, visibilityTimeoutSeconds: number }} VisibilityRequest */

/** @type {import("./declared.js").Setting[]} */
export const SETTINGS = [
  {"default":30,"help":"How long a claim lasts.","kind":"duration","label":"Visibility timeout","max":43200,"min":0,"name":"visibilityTimeoutSeconds","types":["standard","fifo","broadcast"]},
  {"default":null,"help":"How long after its send a message expires.","kind":"duration","label":"Retention","min":60,"name":"retentionSeconds","types":["standard","fifo","broadcast"],"unset":"keep"},
  {"default":0,"help":"How long a new message waits before it is ready.","kind":"duration","label":"Delay","max":31536000,"min":0,"name":"delaySeconds","types":["standard","fifo"]},
  {"default":0,"help":"How long a receive waits for a message.","kind":"duration","label":"Receive wait","max":20,"min":0,"name":"waitSeconds","types":["standard","fifo"]},
  {"default":null,"help":"Where a message goes when its receives are used up.","kind":"queue","label":"Dead-letter queue","name":"deadLetterQueue","types":["standard","fifo"],"unset":"none"},
  {"default":null,"help":"How many claims make a message a dead letter. Alone, it makes a dead-letter queue; with one, it is 5 unless given.","kind":"number","label":"Max receives","max":1000000,"min":1,"name":"maxReceives","types":["standard","fifo","broadcast"],"unset":"none"},
  {"default":null,"help":"Where a message goes when it is acknowledged.","kind":"queue","label":"Archive","name":"archiveQueue","types":["standard","fifo"],"unset":"none"},
  {"default":null,"help":"How many messages may be in flight at once. Receives wait for room.","kind":"number","label":"Max in flight","max":1000000000,"min":1,"name":"maxInFlight","types":["standard","fifo"],"unset":"none"},
  {"default":null,"help":"The same for each named group.","kind":"number","label":"Max in flight per group","max":1000000000,"min":1,"name":"maxInFlightPerGroup","types":["standard"],"unset":"none"},
  {"default":{"maxSeconds":900,"minSeconds":10},"help":"How long a released message waits. It doubles with each failure.","kind":"durationRange","label":"Retry delay","max":31536000,"min":0,"name":"retryDelay","types":["standard","fifo","broadcast"]},
  {"default":1048576,"help":"The largest message, with its attributes. A queue whose name ends in `.topic` starts with 256 KiB.","kind":"size","label":"Max message size","max":1048576,"min":1024,"name":"maxMessageBytes","types":["standard","fifo","broadcast"]},
  {"default":300,"help":"How long a deduplication ID is remembered.","kind":"duration","label":"Deduplication window","max":86400,"min":1,"name":"dedupWindowSeconds","types":["fifo"]},
  {"choices":["queue","group"],"default":"queue","help":"Where a deduplication ID counts.","kind":"choice","label":"Deduplicate within","name":"dedupScope","types":["fifo"]},
  {"default":false,"help":"Take a repeated body for a duplicate.","kind":"switch","label":"Deduplicate by content","name":"contentDedup","types":["fifo"]},
];

/** @type {import("./declared.js").Setting[]} */
export const SUBSCRIPTION_OPTIONS = [
  {"default":10,"help":"How many deliveries run at once; a FIFO group has one at a time. To a WebSocket or a queue, the default is 100.","kind":"number","label":"Concurrency","max":1000,"min":1,"name":"concurrency","types":["standard","fifo","broadcast"]},
  {"default":null,"help":"The most deliveries to start in a second.","kind":"number","label":"Messages a second","max":1000000,"min":1,"name":"ratePerSecond","types":["standard","fifo","broadcast"],"unset":"none"},
  {"default":30,"help":"How long the target may take over a message.","kind":"duration","label":"Timeout","max":3600,"min":1,"name":"timeoutSeconds","types":["standard","fifo","broadcast"]},
];
