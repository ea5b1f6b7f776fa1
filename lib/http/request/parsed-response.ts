import { AxiosHeaders, type AxiosResponse, type RawAxiosHeaders } from 'axios';

/** The methods with which a callback may search the body as text. They convert `this` to text first. */
const TEXT_METHODS = ['includes', 'indexOf', 'startsWith', 'endsWith'] as const;

/**
 * The response as callbacks such as `failOn` see it. axios parses a body only after the last attempt, so this copy
 * parses its own `data`, when that is first read. A getter in place of the proxy would cost more than all the policies of a request.
 */
export function withParsedBody(response: AxiosResponse): AxiosResponse {
  const text: unknown = response.data;
  if (typeof text !== 'string') return response;
  let parsed: { data: unknown } | undefined;
  return new Proxy(
    { ...response },
    {
      get: (target, key): unknown =>
        key === 'data' ? (parsed ??= { data: parse(text, response) }).data : target[key as keyof AxiosResponse],
    },
  );
}

/** `JSON.parse(data)` gives the same for the result as for `text`. */
function parse(text: string, { config, status, headers }: AxiosResponse): unknown {
  let data: unknown = text;
  try {
    const ownHeaders = new AxiosHeaders(headers as RawAxiosHeaders);
    for (const transform of [config.transformResponse ?? []].flat()) {
      data = transform.call(config, data, ownHeaders, status);
    }
  } catch {
    // The caller gets this error from axios.
    return text;
  }
  if (typeof data === 'string') return text;
  if (typeof data !== 'object' || data === null) return data;

  const define = (key: PropertyKey, value: unknown): boolean =>
    Reflect.defineProperty(data, key, { value, configurable: true });
  define(Symbol.toPrimitive, () => text);
  for (const name of TEXT_METHODS) if (!(name in data)) define(name, Reflect.get(String.prototype, name));
  return data;
}
