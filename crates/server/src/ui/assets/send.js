// Sending a message, and the fields that describe one.

import { call } from "/ui/shared/api.js";
import { ask } from "/ui/shared/dialog.js";
import { refusal } from "/ui/shared/form.js";
import { randomKey } from "./creation.js";
import { PRIORITY_DEFAULT } from "./message.js";
import { queueRoute } from "./scope.js";
import { isFifoTopic } from "./topics.js";

/** @import { Field, Values } from "/ui/shared/form.js" */
/** @import { Queue } from "./types.js" */

/** @type {Field} */
export const PRIORITY_FIELD = {
  name: "priority",
  label: "Priority",
  kind: "number",
  min: 1,
  max: 9,
  placeholder: String(PRIORITY_DEFAULT),
  hint: "From 1 to 9; higher goes first.",
  half: true,
};
const CONFLICTS = /** @type {const} */ ([
  ["", "Keep the waiting one"],
  ["replace", "Replace the waiting one"],
]);

/** @param {Queue} queue */
export function sendMessage(queue) {
  const { id, name, type } = queue;
  /** A message keeps its producer ID, so that sending it again after a lost reply stores it once. */
  const producers = new Map();
  return ask(`Send to ${name}`, {
    action: "Send",
    fields: messageFields(queue),
    within: "messages[0]",
    async submit(message) {
      checkOneTime(message, "messages[0].");
      const text = JSON.stringify(message);
      if (!producers.has(text)) producers.set(text, randomKey());
      const batch = { messages: [message], producer: { id: producers.get(text), sequence: 1 } };
      const { messages } = await call("POST", `${queueRoute(id)}/messages`, batch);
      return sendOutcome(type, message, messages[0]);
    },
  });
}

/**
 * Those that this queue takes.
 * @param {Queue} queue
 * @param {string} [prefix] Put before each name.
 * @returns {Field[]}
 */
export function messageFields(queue, prefix = "") {
  const [isStandard, isFifo, half] = [
    queue.type === "standard",
    queue.type === "fifo" || isFifoTopic(queue),
    true,
  ];
  /** @type {(Field | false)[]} */
  const fields = [
    { name: "body", label: "Body", kind: "area", placeholder: "Any text, such as JSON" },
    { name: "groupId", label: "Group", placeholder: isFifo ? "default" : "None", half },
    isFifo ? { name: "dedupId", label: "Deduplication ID", placeholder: "None", half } : PRIORITY_FIELD,
    isStandard && {
      name: "delaySeconds",
      label: "Delay",
      kind: "duration",
      placeholder: "The queue's",
      half,
    },
    isStandard && { name: "deliverAt", label: "Deliver at", kind: "time", half },
    isStandard && {
      name: "key",
      label: "Key",
      placeholder: "None",
      hint: "One message with a key waits at a time.",
      half,
    },
    isStandard && {
      name: "onConflict",
      label: "If the key is taken",
      kind: "choice",
      options: CONFLICTS,
      half,
    },
    isStandard && {
      name: "maxWaitSeconds",
      label: "Longest wait",
      kind: "duration",
      placeholder: "No limit",
      hint: "However often it is replaced, it is due at most this long after the first send.",
      when: (values) => values[`${prefix}onConflict`] === "replace",
    },
    { name: "attributes", label: "Attributes", kind: "pairs" },
  ];
  return fields.filter((field) => field !== false).map((field) => ({ ...field, name: prefix + field.name }));
}

/**
 * The API's own refusal names fields that no form shows.
 * @param {Values} values
 * @param {string} [prefix]
 */
export function checkOneTime({ deliverAt, delaySeconds }, prefix = "") {
  if (deliverAt != null && delaySeconds != null)
    throw refusal(`${prefix}deliverAt`, "give a time or a delay, not both");
}

/**
 * @param {Queue["type"]} type
 * @param {Values} message
 * @param {import("./openapi.js").Sent} sent
 */
export function sendOutcome(type, { key, onConflict }, { duplicate, copies }) {
  if (duplicate && key && onConflict !== "replace")
    return "Not stored: a message with this key is waiting already.";
  if (duplicate) return "Not stored: it repeats an earlier message.";
  const isLost = type === "broadcast" && copies === 0;
  return isLost ? "Sent, but no reader or subscription took it." : "Sent.";
}
