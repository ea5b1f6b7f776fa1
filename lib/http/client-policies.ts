import type { AxiosRequestConfig } from 'axios';
import { boundedMap } from '../call/bounded-map.js';
import { OptionPath } from '../options/option-path.js';
import { duration } from '../options/values.js';
import { mergeLayers } from '../pipeline/merge.js';
import type { Layer } from '../pipeline/named-policies.js';
import { Pipeline, type Target } from '../pipeline/pipeline.js';
import type { AttemptExecution } from '../pipeline/request/request-attempt.js';
import type { RequestCall } from '../pipeline/request/request.call.js';
import type { ResolvedConfig } from '../pipeline/resolved-config.js';
import { useConfigured, type MethodConfig } from '../pipeline/method-config.js';
import type { Runtime } from '../pipeline/runtime.js';
import { ALL_OFF, type ClientSettings } from './http.options.js';
import { readRequestResilience } from './request/request.options.js';

const ON_BY_DEFAULT = { circuitBreaker: {}, retry: {}, timeout: { attempt: 30_000 } };
const MAX_VARIANTS = 100;

/** What the policies need of a request. */
export interface RoutedCall extends RequestCall {
  /** Set when the request goes elsewhere than to the client's `baseURL` or hosts. */
  readonly foreignOrigin: string | undefined;
}

/** A call of this pipeline is its own instance, and its one argument is the request's config. */
const request: Target = {
  callerSignal: ([config]) => (config as AxiosRequestConfig).signal as AbortSignal | undefined,
  invoke: (call, _args, attempt) => (call as RequestCall).send(attempt as AttemptExecution),
};

interface RequestPolicies {
  readonly pipeline: Pipeline;
  readonly idempotent?: boolean;
}

/** The pipeline of a client, and its variants for requests that have options of their own. */
export class ClientPolicies {
  private readonly usual: RequestPolicies;
  private readonly path: OptionPath;
  private readonly variants = boundedMap<RequestPolicies & { madeFrom: ResolvedConfig | undefined }>(MAX_VARIANTS);

  constructor(
    private readonly settings: ClientSettings,
    private readonly runtime: Runtime,
    usesNodeAdapter: boolean,
  ) {
    this.path = new OptionPath(`A request of HttpService "${settings.name}"`);
    const { context } = runtime.settings;
    // A user's adapter may read `CallContext`. With `context: true`, so may hooks such as `lookup`.
    const isLeaf = usesNodeAdapter && context !== true;
    this.usual = { pipeline: new Pipeline({ ...configOf(settings), isLeaf }, request) };
    // How a request learns that the decorated method that made it was cancelled.
    if (context !== false) runtime.trackContext();
    runtime.add([this.usual.pipeline]);
  }

  /** Throws for a mistake in the request's options. */
  of({ resilience, timeout }: AxiosRequestConfig): RequestPolicies {
    const ownTimeout = timeout === this.settings.axios.timeout ? undefined : (timeout ?? undefined);
    if (resilience === undefined && ownTimeout === undefined) return this.usual;

    const key = cacheKey({ resilience, ownTimeout });
    const madeFrom = this.usual.pipeline.resolved;
    const known = key === undefined ? undefined : this.variants.get(key);
    if (known && known.madeFrom === madeFrom) return known;

    const variant = { ...this.vary(resilience, ownTimeout), madeFrom };
    if (key !== undefined) this.variants.set(key, variant);
    return variant;
  }

  private vary(resilience: unknown = {}, ownTimeout: unknown): RequestPolicies {
    const path = this.path.at('resilience');
    const given = readRequestResilience(resilience, path);
    const { idempotent, ...layer } = given || {};
    // A request that opts out keeps the timeout that plain axios would give it.
    const timeout = given ? ownTimeout : (ownTimeout ?? this.settings.axios.timeout);
    const fromAxios = timeout === undefined ? {} : timeoutLayer(duration(timeout, this.path.at('timeout')));
    const top = given ? mergeLayers(fromAxios, layer) : mergeLayers(ALL_OFF, fromAxios);
    return { pipeline: this.runtime.vary(this.usual.pipeline, top, path), idempotent };
  }
}

function configOf({ name, path, resilience, axios }: ClientSettings): MethodConfig {
  const layer = mergeLayers(axios.timeout === undefined ? {} : timeoutLayer(axios.timeout), resilience);
  return {
    method: `HttpService(${name})`,
    name,
    uses: useConfigured(name, layer, path.at('resilience'), ON_BY_DEFAULT),
    outcome: resilience,
    defaultKeys: { circuitBreaker: (call) => (call as RoutedCall).foreignOrigin },
  };
}

/** axios's `timeout`, where 0 is none. */
function timeoutLayer(timeout: number): Layer {
  return { timeout: { attempt: timeout || false, idle: timeout || false } };
}

/** `undefined` for options that JSON cannot tell apart, such as callbacks. */
function cacheKey(options: unknown): string | undefined {
  let faithful = true;
  const key = JSON.stringify(options, (_field, value: unknown) => {
    if (typeof value === 'function' || value === null || Number.isNaN(value)) faithful = false;
    return value;
  });
  return faithful ? key : undefined;
}
