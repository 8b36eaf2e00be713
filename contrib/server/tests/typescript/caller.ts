// A caller that knows Cheetah only from its OpenAPI documents: node caller.js URL TOKEN
import createClient from "openapi-fetch";

import type { paths as AgentPaths } from "./agent.js";
import type { components, paths } from "./server.js";

declare const process: { argv: string[] };

const [baseUrl, token] = process.argv.slice(2);
const options = { baseUrl, headers: { Authorization: `Bearer ${token}` } };
const server = createClient<paths>(options);
const web = createClient<AgentPaths>(options);

function taken<T>(answer: { data?: T; error?: components["schemas"]["Refusal"] }): T {
  if (answer.data === undefined) throw new Error(answer.error?.error.message);
  return answer.data;
}

export async function neverCalled() {
  // @ts-expect-error A request needs an action.
  await server.POST("/v1/commands", { body: { agent: "web-1" } });
  // @ts-expect-error argv is a list.
  await web.POST("/v1/commands", { body: { agent: "web-1", action: "exec", params: { argv: "echo" } } });
  // @ts-expect-error The agent has no such action.
  await web.POST("/v1/commands", { body: { agent: "web-1", action: "exce" } });
  const record = taken(await web.GET("/v1/history/{id}", { params: { path: { id: "" } } }));
  // @ts-expect-error The result has no such field.
  if (record.status === "applied" && record.action === "exec") console.log(record.payload?.stdot);
}

const { next } = taken(await server.GET("/v1/events", { params: { query: { after: "now" } } }));
const { id } = taken(
  await web.POST("/v1/commands", { body: { agent: "web-1", action: "exec", params: { argv: ["echo", "typed"] } } }),
);
const query = { after: next, type: ["command.*", "job.*"], wait_ms: 30_000 };
const { events } = taken(await server.GET("/v1/events", { params: { query } }));
const record = taken(await web.GET("/v1/history/{id}", { params: { path: { id } } }));
if (record.status !== "applied" || record.action !== "exec") throw new Error(record.error?.message);
const stdout: string | undefined = record.payload?.stdout;
const refusal = await server.POST("/v1/commands", { body: { agent: "nobody", action: "ping" } });

console.log(JSON.stringify({ stdout, events: events.map(({ type }) => type), code: refusal.error?.error.code }));
