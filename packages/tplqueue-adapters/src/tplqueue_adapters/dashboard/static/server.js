// Talks to the dashboard's server. Addresses are relative, so that it works under any prefix.

const KEY = `tplqueue token ${location.pathname}`;
const SILENCE = 20_000;

const headers = () => ({ "x-tplqueue-token": sessionStorage.getItem(KEY) ?? "" });
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const setToken = (token) => sessionStorage.setItem(KEY, token.trim().replace(/[^!-~]/g, "?"));

async function reasonOf(response) {
  const body = await response.json().catch(() => ({}));
  return body.error ?? `the server answered ${response.status} ${response.statusText}`;
}

/** Ask for an action and return its answer, or throw why not. The error is `unsure` if it may have been done. */
export async function post(path, query = {}) {
  const options = { method: "POST", headers: headers() };
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => null);
  if (response?.ok && !response.redirected) return response.status === 204 ? {} : response.json();
  const error = new Error(response ? await reasonOf(response) : "the dashboard's server does not answer");
  throw Object.assign(error, { unsure: !path.startsWith("count") && (!response || response.status >= 500) });
}

// Server-sent events are read through fetch, since EventSource cannot send the token as a header.
async function read(response, heard, onEvent) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    heard();
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = block.match(/^event: (\w+)\ndata: (.*)$/) ?? [];
      if (name) onEvent(name, JSON.parse(data));
    }
  }
}

/** Follow topics until `signal` aborts or the token is refused, opening one stream after another. */
export async function follow(topics, signal, { onEvent, onLost, onLocked }) {
  while (!signal.aborted) {
    const silent = new AbortController();
    let timer;
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silent.abort(), SILENCE);
    };
    try {
      heard();
      const options = { headers: headers(), signal: AbortSignal.any([signal, silent.signal]) };
      const response = await fetch(`api/events?${new URLSearchParams(topics)}`, options);
      if (response.status === 401) return onLocked();
      if (response.status === 400) return onLost(`This address cannot be shown: ${await reasonOf(response)}.`);
      if (!response.headers.get("content-type")?.startsWith("text/event-stream"))
        throw new Error(await reasonOf(response));
      await read(response, heard, (name, message) => {
        if (!signal.aborted) onEvent(name, message);
      });
      await sleep(100);
    } catch (error) {
      const reason = error.constructor === Error ? error.message : "it does not answer";
      if (!signal.aborted) onLost(`The dashboard's server is out of reach: ${reason}.`);
      await sleep(1000);
    } finally {
      clearTimeout(timer);
    }
  }
}
