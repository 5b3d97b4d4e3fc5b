// Sending a click through Gradio's queue, and showing progress. Only the latest question gets its answer.

import { byId } from "./dom.js";
import { UNREACHABLE, newToken, request } from "./server.js";

const POLL_MS = 300;
let connected;
const line = new Promise((resolve) => (connected = resolve));
let waiting = null;

export function connect(trigger, props, watch) {
  watch("value", () => {
    const reply = JSON.parse(props.value);
    if (reply.ticket === waiting?.ticket) settle(reply);
  });
  connected((question) => trigger("submit", question));
}

export const fail = () => settle({ problem: "Something went wrong on the server. Try again." });

// The question that was waiting gets null.
export const forget = () => settle(null);

function settle(reply) {
  if (!waiting) return;
  waiting.resolve(reply);
  waiting = null;
  showProgress(null);
}

export async function ask(question) {
  forget();
  const ticket = newToken();
  const reply = new Promise((resolve) => (waiting = { ticket, resolve }));
  (await line)({ ...question, ticket });
  poll(ticket);
  return reply;
}

// For work done ahead of a click, whose answer nobody sees.
export const askQuietly = async (question) => (await line)({ ...question, ticket: newToken() });

async function poll(ticket) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (waiting?.ticket !== ticket) return;
  const progress = await request("progress", null, { ticket }).catch(() => null);
  if (waiting?.ticket !== ticket) return;
  if (!progress) return settle({ problem: UNREACHABLE });
  showProgress(progress.stage, progress.done);
  poll(ticket);
}

export function showProgress(stage, done) {
  const [text, bar] = byId("busy").children;
  byId("busy").hidden = !stage;
  text.textContent = stage ?? "";
  if (done) bar.value = done;
  else bar.removeAttribute("value");
}
