import { isUtf8 } from 'node:buffer';

/** The output's format: one JSON object a line, which always starts with `url` and `status`. */
export function formatResult(url: string, response: Response, body: Buffer): string {
  // Whatever its type says, a body is text only if that gives its bytes back, and it has no odd controls.
  const text = isUtf8(body) ? body.toString() : undefined;
  const result = {
    url,
    status: response.status,
    finalUrl: response.redirected ? response.url : undefined,
    contentType: response.headers.get('content-type') ?? undefined,
    ...(text === undefined || ODD_CONTROL.test(text)
      ? { bodyBase64: body.toString('base64') }
      : { body: text }),
  };
  return `${JSON.stringify(result)}\n`;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is its job
const ODD_CONTROL = /[\0-\x08\x0e-\x1f]/;

/** The URL that a line is the result of, or `undefined` if it is no result. */
export function urlOfResult(line: string): URL | undefined {
  try {
    const { url, status, body, bodyBase64 } = JSON.parse(line);
    return Number.isInteger(status) && typeof (body ?? bodyBase64) === 'string' ? new URL(url) : undefined;
  } catch {
    return undefined;
  }
}

/** Whether text is what a write of a result leaves when it is cut short. */
export function isTornResult(text: string): boolean {
  const [url] = /^\{"url":"http(?:[^"\\]|\\.?)*/i.exec(text.slice(0, HEAD_CHARS)) ?? [];
  if (url === undefined) return '{"url":"http'.startsWith(text.toLowerCase());
  const rest = text.slice(url.length);
  if ('","status":'.startsWith(rest) || /^","status":\d{1,3}(,"?[a-zA-Z\d]*"?)?$/.test(rest)) return true;
  return /^","status":\d{3},"(finalUrl|contentType|body|bodyBase64)":/.test(rest) && !isJson(text);
}

/** Enough for the longest URL, escaped. */
const HEAD_CHARS = 400_000;

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
