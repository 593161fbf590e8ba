// Making a queue, and changing its settings and tags.

import { call, path, query } from "/ui/shared/api.js";
import { card, code, facts } from "/ui/shared/components.js";
import { ask, complain, toast } from "/ui/shared/dialog.js";
import { h, update } from "/ui/shared/dom.js";
import { filledIn, form, refusal } from "/ui/shared/form.js";
import { duration, exactBytes, moment } from "/ui/shared/format.js";
import { refresh } from "/ui/shared/live.js";
import { navigate } from "/ui/shared/shell.js";
import { createNew } from "./creation.js";
import { settingFields, settingsPatch } from "./declared.js";
import { changeSettings, mayShortenArchive } from "./losses.js";
import { SETTINGS } from "./openapi.js";
import { link, may, project, projectRoute, queueRoute } from "./scope.js";
import { isFifoTopic, topicName, topicQueueName } from "./topics.js";

/** @import { Field, Values } from "/ui/shared/form.js" */
/** @import { QueueDetail } from "./types.js" */

const TYPES = /** @type {const} */ ([
  ["", "Standard: at least once, oldest first"],
  ["fifo", "FIFO: strict order within a group"],
  ["broadcast", "Broadcast: a copy for every reader"],
  ["topic", "SNS topic: a broadcast queue, NAME.topic"],
  ["fifoTopic", "SNS FIFO topic: in order, NAME.fifo.topic"],
]);

/** @type {Field} */
const ARCHIVE_RETENTION = {
  name: "archiveRetentionSeconds",
  label: "Archive retention",
  kind: "duration",
  min: 60,
  placeholder: "No archive",
  hint: "How long an acknowledged message is kept. The archive is made for you.",
};

export function createQueue() {
  ask("New queue", {
    action: "Create",
    fields: [
      { name: "name", label: "Name", required: true, hint: "Letters, digits, - and _." },
      { name: "type", label: "Type", kind: "choice", options: TYPES, hint: "It cannot be changed later." },
      {
        name: "maxReceives",
        label: "Max receives",
        kind: "number",
        placeholder: "No limit",
        hint: "After so many tries a message moves to a dead-letter queue, which is made for you.",
      },
      { ...ARCHIVE_RETENTION, when: ({ type }) => !type || type === "fifo" },
    ],
    async submit(values) {
      if (values.type === "topic" || values.type === "fifoTopic")
        values = { ...values, name: topicQueueName(values.name, values.type === "fifoTopic"), type: null };
      if (!(await mayShortenArchive(values)))
        throw refusal(ARCHIVE_RETENTION.name, "its archive exists already, and keeps messages for longer");
      const { name } = await createNew(`${projectRoute()}/queues`, filledIn(values), "queue");
      navigate(link(path`/ui/queues/${name}`));
    },
  });
}

/** @param {QueueDetail} queue */
export function settingsPanel(queue) {
  const about = facts(
    ["ID", code(queue.id)],
    ["Type", queue.type],
    ["SNS topic", topicName(queue)],
    ["Created", moment(new Date(queue.createdAt))],
  );
  const tags = editor(queue, "Save tags", ({ tags }) => [
    { name: "tags", label: "Keys and values", kind: "pairs", value: tags },
  ]);
  // A FIFO topic has the settings that are a FIFO queue's alone.
  const offered = SETTINGS.filter(
    ({ types }) => types.includes(queue.type) || (isFifoTopic(queue) && types.join() === "fifo"),
  );
  const settings = editor(queue, "Save settings", (current) =>
    settingFields(offered, current).flatMap((field) =>
      field.name === "archiveQueue" ? [field, archiveRetention(current)] : [field],
    ),
  );
  const side = h("div", { class: "stack" }, card("Tags", tags), card("About", about));
  return h("div", { class: "columns" }, card("Settings", settings), side);
}

/**
 * @param {QueueDetail} queue
 * @returns {Field}
 */
function archiveRetention({ archiveQueue, archive, lacksArchive }) {
  const field = { ...ARCHIVE_RETENTION, half: true, value: archive?.retentionSeconds ?? null };
  if (archiveQueue === null || lacksArchive) return field;
  const hint = "How long its archive keeps a message after the acknowledgement.";
  return { ...field, hint, placeholder: archive ? "Keep" : "Beyond this token's reach" };
}

/**
 * @param {string} id
 * @param {Values} changes
 * @returns {Promise<QueueDetail | null>} Null if it was called off.
 */
async function save(id, changes) {
  const { archiveRetentionSeconds, ...patch } = await settingsPatch(changes, () =>
    call("GET", queueRoute(id)),
  );
  if (!(await changeSettings(id, { ...patch, ...filledIn({ archiveRetentionSeconds }) }))) return null;
  const load = () => call("GET", `/queue${query({ project: project(), name: id })}`);
  const saved = await load();
  if (archiveRetentionSeconds !== null || !saved.archive || patch.archiveQueue) return saved;
  // Only the archive's own settings can say that it keeps its messages for ever.
  await call("PATCH", queueRoute(saved.archiveQueue), { retentionSeconds: null });
  return load();
}

/**
 * A form that shows what the server made of each change, or a plain list for a token that may change nothing.
 * @param {QueueDetail} queue
 * @param {string} action
 * @param {(queue: QueueDetail) => Field[]} fieldsOf
 */
function editor(queue, action, fieldsOf) {
  const holder = h("div");
  const draw = (/** @type {QueueDetail} */ current) => {
    const fields = fieldsOf(current);
    holder.replaceChildren();
    update(holder, may("admin") ? form({ action, fields, submit }) : facts(...fields.flatMap(describe)));
  };
  /** @type {(values: Values, changes: Values) => Promise<void>} */
  const submit = async (_, changes) => {
    if (Object.keys(changes).length === 0) return toast("Nothing was changed.");
    const saved = await save(queue.id, changes).catch((error) => {
      // Someone who has moved on would take silence for success.
      if (!holder.isConnected) complain(error);
      throw error;
    });
    if (!saved) return;
    const hadFocus = holder.contains(document.activeElement);
    draw(saved);
    if (hadFocus) /** @type {HTMLElement | null} */ (holder.querySelector("[type=submit]"))?.focus();
    toast("Saved.");
    refresh();
  };
  draw(queue);
  return holder;
}

/**
 * @param {Field} field
 * @returns {import("/ui/shared/components.js").Fact[]}
 */
function describe({ kind, label, value, placeholder }) {
  if (kind === "pairs") return Object.keys(value).length ? Object.entries(value) : [["None", ""]];
  if (kind === "tick") return [[label, value ? "Yes" : "No"]];
  if (value === null) return [[label, placeholder]];
  return [[label, kind === "duration" ? duration(value) : kind === "size" ? exactBytes(value) : value]];
}
