// Making and changing a subscription.

import { call, path, request } from "/ui/shared/api.js";
import { ask, lookThenAsk } from "/ui/shared/dialog.js";
import { refusal } from "/ui/shared/form.js";
import { indentJson } from "/ui/shared/format.js";
import { createNew } from "./creation.js";
import { settingFields, settingsPatch } from "./declared.js";
import { SUBSCRIPTION_OPTIONS } from "./openapi.js";
import { queueRoute } from "./scope.js";
import { newSigningSecret, showSigningSecret } from "./secrets.js";

/** @import { Field, Values } from "/ui/shared/form.js" */
/** @import { Queue, Subscription } from "./types.js" */

const TARGETS = /** @type {const} */ ([
  ["webhook", "A webhook"],
  ["ws", "A WebSocket"],
  ["toQueue", "Another queue"],
  ["workflow", "A Temporal workflow"],
]);
const SNS_TARGETS = /** @type {const} */ ([
  ["email", "An email address (a stand-in)"],
  ["sms", "A phone number (a stand-in)"],
]);
const SNS_FORMS = /** @type {const} */ ([
  ["envelope", "As SNS does, in its envelope"],
  ["raw", "As SNS does, raw"],
]);
const SCOPES = /** @type {const} */ ([
  ["attributes", "The attributes"],
  ["body", "The body, which must be a JSON object"],
]);
/** @type {Field[]} */
const TLS_FIELDS = [
  { name: "clientCert", label: "Client certificate", placeholder: "-----BEGIN CERTIFICATE-----" },
  {
    name: "clientKey",
    label: "Client key",
    placeholder: "-----BEGIN PRIVATE KEY-----",
    hint: "It is never shown again.",
  },
  {
    name: "targetCa",
    label: "Target's authority",
    placeholder: "-----BEGIN CERTIFICATE-----",
    hint: "Only for a target whose certificate is from a private authority.",
  },
];

/** @param {Subscription} subscription */
export function subscriptionRoute({ queue, name }) {
  return queueRoute(queue) + path`/subscriptions/${name}`;
}

/** @param {Queue} queue */
export function createSubscription(queue) {
  const isBroadcast = queue.type === "broadcast";
  const only = (/** @type {string[]} */ ...targets) => ({
    when: (/** @type {Values} */ { target }) => targets.includes(target),
  });
  const secret = newSigningSecret();
  ask(`Subscribe to ${queue.name}`, {
    action: "Subscribe",
    fields: [
      { name: "name", label: "Name", required: true, half: true },
      {
        name: "target",
        label: "Push to",
        kind: "choice",
        options: isBroadcast ? [...TARGETS, ...SNS_TARGETS] : TARGETS,
        half: true,
      },
      { name: "webhook", label: "URL", placeholder: "https://", required: true, ...only("webhook") },
      { name: "ws", label: "URL", placeholder: "wss://", required: true, ...only("ws") },
      { name: "toQueue", label: "Queue", required: true, ...only("toQueue") },
      { name: "temporal", label: "Temporal server's URL", required: true, ...only("workflow") },
      { name: "workflow", label: "Workflow type", required: true, half: true, ...only("workflow") },
      { name: "taskQueue", label: "Task queue", required: true, half: true, ...only("workflow") },
      { name: "namespace", label: "Namespace", placeholder: "default", ...only("workflow") },
      {
        name: "email",
        label: "Address",
        hint: "No mail is sent, so it stays pending.",
        required: true,
        ...only("email"),
      },
      {
        name: "sms",
        label: "Number",
        placeholder: "+15555550100",
        hint: "No text is sent: copies wait in its backlog.",
        required: true,
        ...only("sms"),
      },
      isBroadcast && {
        name: "sns",
        label: "Deliver",
        kind: "choice",
        options: [["", "As ackq does"], ...SNS_FORMS],
        hint: "Only the choice between SNS's two forms can be changed later.",
        ...only("webhook", "toQueue"),
      },
      ...settingFields(SUBSCRIPTION_OPTIONS).map((field) => ({
        ...field,
        ...only(...TARGETS.map(([target]) => target)),
      })),
      {
        name: "headers",
        label: "Headers",
        kind: "pairs",
        ...only("webhook", "ws", "workflow"),
      },
      ...tlsFields("Use a client certificate or a private authority"),
      !isBroadcast && {
        name: "copy",
        label: "Take a copy of each later message",
        kind: "tick",
        hint: "Otherwise it takes the queue's messages, as a receiver would.",
      },
      ...filterFields(({ copy }) => isBroadcast || copy),
    ],
    async submit({ target, setsTls, hasFilter, ...spec }) {
      checkFilter(spec);
      const [route, isSigned] = [`${queueRoute(queue.id)}/subscriptions`, target === "webhook" && !spec.sns];
      await createNew(route, isSigned ? { ...spec, secret } : spec, "subscription", isSigned).catch(
        rewordNested,
      );
      if (isSigned) showSigningSecret(secret);
    },
  });
}

/** @param {Subscription} subscription */
export function editSubscription(subscription) {
  const look = async () => (subscription.filter ? filterText(subscriptionRoute(subscription)) : undefined);
  return lookThenAsk(look, (filter) => edit(subscription, filter));
}

/**
 * @param {Subscription} subscription
 * @param {string} [filter]
 */
function edit(subscription, filter) {
  const route = subscriptionRoute(subscription);
  const { copy, sns, toQueue, email, sms, filterScope, hasClientCert, hasTargetCa } = subscription;
  return ask(`Edit ${subscription.name}`, {
    action: "Save",
    fields: [
      !!sns && { name: "sns", label: "Deliver", kind: "choice", options: SNS_FORMS, value: sns },
      ...(email || sms ? [] : settingFields(SUBSCRIPTION_OPTIONS, subscription)),
      ...filterFields(() => copy, { filter, filterScope }),
      ...(toQueue || email || sms ? [] : tlsFields("Give a new client certificate or authority")),
      !!hasClientCert && { name: "dropsCert", label: "Stop presenting the certificate", kind: "tick" },
      !!hasTargetCa && { name: "dropsCa", label: "Stop trusting the private authority", kind: "tick" },
    ],
    async submit(values, { setsTls, dropsCert, dropsCa, hasFilter, ...changes }) {
      checkFilter(values);
      const removals = {
        ...(dropsCert && { clientCert: "" }),
        ...(dropsCa && { targetCa: "" }),
        ...(hasFilter === false && { filter: null }),
      };
      // The server may still have the scope of an earlier filter.
      const scope = changes.filter && { filterScope: values.filterScope };
      const patch = await settingsPatch({ ...removals, ...scope, ...changes }, () => call("GET", route));
      await call("PATCH", route, patch).catch(rewordNested);
    },
  });
}

/**
 * @param {(values: Values) => boolean} copies Only a subscription that copies can have a filter.
 * @param {Values} [current]
 * @returns {Field[]}
 */
function filterFields(copies, { filter, filterScope } = {}) {
  const when = (/** @type {Values} */ values) => values.hasFilter && copies(values);
  return [
    {
      name: "hasFilter",
      label: "Copy only the messages that pass a filter",
      kind: "tick",
      value: filter,
      when: copies,
    },
    {
      name: "filter",
      label: "Filter",
      kind: "area",
      value: filter,
      placeholder: '{"kind": ["order"], "total": [{"numeric": [">", 100]}]}',
      hint: "A filter policy as SNS has it: each key must match one item of its list.",
      when,
    },
    { name: "filterScope", label: "It looks at", kind: "choice", options: SCOPES, value: filterScope, when },
  ];
}

/**
 * The API takes a blank text for no filter.
 * @param {Values} values
 */
function checkFilter({ filter }) {
  if (filter?.trim() === "") throw refusal("filter", "give a filter, or clear the tick above it");
}

/**
 * The API's own refusal names a field that no form shows.
 * @param {import("/ui/shared/api.js").ApiError} error
 */
function rewordNested(error) {
  const isNested = error.field === "filter" && error.problem?.includes("filterScope");
  throw isNested ? refusal("filter", "a nested filter needs the body: choose that below") : error;
}

/**
 * The filter, indented. It is cut from the reply's text, since parsing it would round a long ID.
 * @param {string} route
 */
async function filterText(route) {
  const pieces = indentJson(await (await request("GET", route)).text()) ?? [];
  const reply = pieces.map(({ text }) => text).join("");
  return reply.match(/^ {2}"filter": (\{.*?^ {2}\})/ms)?.[1].replaceAll("\n  ", "\n");
}

/**
 * The texts are long and seldom needed, so a tick with this label shows them.
 * @param {string} label
 * @returns {Field[]}
 */
function tlsFields(label) {
  const isPush = (/** @type {Values} */ { target }) => !["toQueue", "email", "sms"].includes(target);
  const when = (/** @type {Values} */ values) => values.setsTls && isPush(values);
  return [
    { name: "setsTls", label, kind: "tick", when: isPush },
    ...TLS_FIELDS.map((field) => /** @type {Field} */ ({ ...field, kind: "area", when })),
  ];
}
