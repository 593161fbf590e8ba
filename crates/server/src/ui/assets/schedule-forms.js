// Making, changing and deleting a schedule.

import { ApiError, call, path } from "/ui/shared/api.js";
import { ask, confirm } from "/ui/shared/dialog.js";
import { filledIn } from "/ui/shared/form.js";
import { fromNow, LOCAL_ZONE } from "/ui/shared/format.js";
import { createNew } from "./creation.js";
import { queueRoute } from "./scope.js";
import { messageFields } from "./send.js";

/** @import { Field, Values } from "/ui/shared/form.js" */
/** @import { Queue, Schedule } from "./types.js" */

const IN_MESSAGE = "message.";

/**
 * @param {Queue} queue
 * @param {Schedule} schedule
 */
export function scheduleRoute({ id }, { name }) {
  return queueRoute(id) + path`/schedules/${name}`;
}

/** @param {Queue} queue */
export function createSchedule(queue) {
  return ask(`New schedule for ${queue.name}`, {
    action: "Create",
    fields: [
      { name: "name", label: "Name", required: true, hint: "Letters, digits, - and _." },
      ...fields(queue),
    ],
    async submit(values) {
      const { name, cron, timezone } = values;
      const spec = filledIn({ name, cron, timezone, message: messagePart(values) });
      return `Created.${nextRun(await createNew(`${queueRoute(queue.id)}/schedules`, spec, "schedule"))}`;
    },
  });
}

/**
 * @param {Queue} queue
 * @param {Schedule} schedule
 */
export function editSchedule(queue, schedule) {
  const route = scheduleRoute(queue, schedule);
  return ask(`Edit ${schedule.name}`, {
    action: "Save",
    fields: fields(queue, schedule),
    async submit(_, changes) {
      if (Object.keys(changes).length === 0) return "Nothing was changed.";
      const [{ message }, edits] = [await reread(route, schedule), messagePart(changes)];
      const { cron, timezone } = changes;
      const patch = {
        cron,
        timezone,
        message: Object.keys(edits).length ? edited(message, edits) : undefined,
      };
      return `Saved.${nextRun(await call("PATCH", route, patch))}`;
    },
  });
}

/**
 * @param {Queue} queue
 * @param {Schedule} schedule
 */
export function deleteSchedule(queue, schedule) {
  const [route, { name }] = [scheduleRoute(queue, schedule), schedule];
  return confirm(`Delete the schedule ${name}?`, {
    consequence: "It will send nothing more. The messages that it has sent stay in the queue.",
    action: "Delete",
    async submit() {
      try {
        await reread(route, schedule);
        await call("DELETE", route);
        return `Deleted ${name}.`;
      } catch (error) {
        if (error instanceof ApiError && error.status === 404) return `${name} had already been deleted.`;
        throw error;
      }
    },
  });
}

/**
 * @param {Queue} queue
 * @param {Schedule} [schedule]
 * @returns {Field[]}
 */
function fields(queue, schedule) {
  const { attributes = {}, onConflict, ...rest } = schedule?.message ?? {};
  const texts = Object.entries(attributes).map(([name, given]) => [
    name,
    typeof given === "string" ? given : given.value,
  ]);
  /** @type {Values} */
  const shown = {
    ...rest,
    attributes: Object.fromEntries(texts),
    onConflict: onConflict === "replace" && onConflict,
  };
  return [
    {
      name: "cron",
      label: "Cron expression",
      value: schedule?.cron,
      placeholder: "0 3 * * *",
      hint: "Minute, hour, day, month and weekday; or six fields, with the second first.",
      required: true,
      half: true,
    },
    {
      name: "timezone",
      label: "Time zone",
      value: schedule?.timezone,
      placeholder: "UTC",
      hint: `Such as Europe/Berlin. This browser's is ${LOCAL_ZONE}.`,
      required: schedule !== undefined,
      half: true,
    },
    ...messageFields(queue, IN_MESSAGE)
      // One time cannot hold for every run.
      .filter(({ kind }) => kind !== "time")
      .map((field) => ({
        ...field,
        value: shown[field.name.slice(IN_MESSAGE.length)],
        half: field.half && field.kind !== "duration",
      })),
  ];
}

/**
 * @param {Values} values
 * @returns {Values}
 */
function messagePart(values) {
  const own = Object.entries(values).filter(([name]) => name.startsWith(IN_MESSAGE));
  return Object.fromEntries(own.map(([name, value]) => [name.slice(IN_MESSAGE.length), value]));
}

/**
 * The API takes a message whole, so what was not edited goes as it is by now. An attribute keeps its type.
 * @param {Schedule["message"]} message
 * @param {Values} edits
 */
function edited(message, edits) {
  const attributes = new Map(Object.entries(message.attributes ?? {}));
  for (const [name, value] of Object.entries(edits.attributes ?? {})) {
    const before = attributes.get(name);
    if (value === null) attributes.delete(name);
    else attributes.set(name, typeof before === "object" ? { ...before, value } : value);
  }
  const whole = { ...message, ...edits, attributes: Object.fromEntries(attributes) };
  return whole.onConflict === "replace" ? whole : { ...whole, onConflict: null, maxWaitSeconds: null };
}

/**
 * The schedule as it is by now. One that was made anew under its name is left alone.
 * @param {string} route
 * @param {Schedule} shown
 * @returns {Promise<Schedule>}
 */
async function reread(route, shown) {
  const fresh = await call("GET", route);
  if (fresh.createdAt !== shown.createdAt)
    throw new Error("This schedule was deleted and made anew meanwhile, so nothing was changed.");
  return fresh;
}

/** @param {Schedule} schedule */
function nextRun({ nextAt }) {
  return nextAt ? ` Its next run is ${fromNow(nextAt)}.` : "";
}
