// Requests to the HTTP API, whose failures become errors fit to show.

const timeoutMs = 60_000;

/** Plain words for the reasons that the API gives tersely, as RabbitMQ does. */
const plainReasons = new Map([
  ["Not_Authorized", "The username or password is wrong, or this user may not log in from here."],
  ["Not management user", "This user has no tag that allows the console."],
  ["Not Found", "This does not exist, or no longer does."],
]);

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));

/**
 * A template tag that makes each value exactly one segment of a path.
 * @param {TemplateStringsArray} literals
 * @param {string[]} names
 */
export const path = (literals, ...names) => String.raw(literals, ...names.map(encodeURIComponent));

/**
 * @param {string} target
 * @param {Record<string, string | number | boolean>} parameters those that are "" are left out
 */
export function withQuery(target, parameters) {
  const pairs = Object.entries(parameters).filter(([, value]) => value !== "");
  const query = pairs.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&");
  return query ? `${target}?${query}` : target;
}

/**
 * Sends a request and returns the response if it tells of success.
 * @param {string} method
 * @param {string} target relative to the API's root
 * @param {Blob | object} [body]
 * @param {AbortSignal} [signal]
 */
export async function send(method, target, body, signal) {
  // A browser resolves dot segments even when escaped: purging the queue "." would delete the
  // queue "contents".
  if (/\/\.\.?(\/|\?|$)/.test(target)) {
    throw new ApiError(0, "A browser cannot address an object named “.” or “..”. Use the command line.");
  }
  const timeout = AbortSignal.timeout(timeoutMs);
  const response = await fetch(`api/${target}`, {
    method,
    // The session cookie counts only beside this header, which no other site can make us send.
    headers: { "X-Lepus-UI": "1", "Content-Type": "application/json" },
    body: body instanceof Blob ? body : JSON.stringify(body),
    cache: "no-store",
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
  }).catch(() => {
    throw new ApiError(0, "The broker does not answer.");
  });
  if (response.ok) return response;

  // A 401 may mean an ended session or a missing permission; the session finds out which.
  if (response.status === 401 && target !== "login" && target !== "whoami") {
    dispatchEvent(new Event("unauthorized"));
  }
  const { reason } = await response.json().catch(() => ({}));
  const fallback = `The broker answered ${response.status} ${response.statusText}.`;
  throw new ApiError(response.status, plainReasons.get(reason) ?? String(reason || fallback));
}

/**
 * Like send, but returns the decoded answer.
 * @param {Parameters<typeof send>} request
 * @returns {Promise<any>}
 */
export async function call(...request) {
  const text = await (await send(...request)).text();
  return text ? JSON.parse(text) : undefined;
}

/**
 * Creates an object with PUT, which would silently replace one of the same name.
 * @param {string} target
 * @param {object} body
 */
export async function create(target, body) {
  const exists = await send("GET", target).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (exists) throw new Error("That name is already in use.");
  await send("PUT", target, body);
}

/** The default exchange has no name, so URLs spell it this way. @param {string} name */
export const exchangeName = (name) => name || "amq.default";

// The paths of objects, which are the same in the API and in the console's own links.

/** @param {Named} queue */
export const queuePath = ({ vhost, name }) => path`queues/${vhost}/${name}`;

/** @param {Named} exchange */
export const exchangePath = ({ vhost, name }) => path`exchanges/${vhost}/${exchangeName(name)}`;
