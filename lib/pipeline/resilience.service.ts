import type { AttemptContext } from '../call/call-context.js';
import { callAsPromise } from '../call/callers/fast.call.js';
import { keySelector } from '../call/key.js';
import { OptionPath, ResilienceConfigError } from '../options/option-path.js';
import { protectedFetch, type FetchOptions } from './fetch/protected-fetch.js';
import { useConfigured } from './method-config.js';
import { FOR_ROOT, unknownPolicy } from './module.options.js';
import { Pipeline, type Target } from './pipeline.js';
import type { PolicyOptions } from './policies.js';
import type { Runtime } from './runtime.js';

export interface ExecuteOptions {
  /** Cancels the whole call, waits included. */
  signal?: AbortSignal;
  /** Picks one tenant's or host's state, as a policy's `key` option does for a method. */
  key?: string | number;
}

/** Inject this to protect code that is not a method, and to change options while the application runs. */
export abstract class ResilienceService {
  /** Runs `work` under `policies[name]`. */
  abstract execute<T>(
    name: string,
    work: (attempt: AttemptContext) => PromiseLike<T> | T,
    options?: ExecuteOptions,
  ): Promise<T>;

  /**
   * Lays `options` over all others for that name, earlier overrides included, and keeps the state. It throws and changes
   * nothing if one is invalid. `null` drops the overrides.
   */
  abstract reconfigure(name: string, options: PolicyOptions | null): void;

  /**
   * Returns a `fetch` function that runs each request under `policies[name]`. It retries only what is safe to send
   * again, and returns the last response whatever its status.
   *
   * @example
   * ```ts
   * new OpenAI({ fetch: resilience.fetch('openai', { idempotent: true }), maxRetries: 0 });
   * ```
   */
  fetch(name: string, options?: FetchOptions): typeof fetch;
  // Not abstract, so that a subclass does not have to implement it.
  fetch(): typeof fetch {
    throw new ResilienceConfigError(`${this.constructor.name} does not implement fetch(). Override that method.`);
  }
}

type Arguments = readonly [work: (attempt: AttemptContext) => unknown, options: ExecuteOptions | undefined];

export const EXECUTE_METHOD = 'ResilienceService.execute';
const EXECUTE = new OptionPath(EXECUTE_METHOD);
const selectKey = keySelector((...[, options]: Arguments) => options?.key, EXECUTE.at('key'));

const givenWork: Target = {
  callerSignal: (args) => (args as Arguments)[1]?.signal,
  invoke: (_instance, args, execution) =>
    (args as Arguments)[0]({
      attempt: execution.attempt,
      get signal() {
        return execution.signal;
      },
    }),
};

export class NamedPolicies implements ResilienceService {
  /** One for each configured name, so that its options are checked and its breaker listed from startup. */
  readonly pipelines: ReadonlyMap<string, Pipeline>;

  constructor(private readonly runtime: Runtime) {
    const pipelineFor = (name: string): Pipeline => {
      const uses = useConfigured(name, {}, FOR_ROOT.at('policies').at(name));
      const pipeline = new Pipeline({ method: EXECUTE_METHOD, name, uses, selectKey }, givenWork);
      pipeline.mayBeUnused = true;
      return pipeline;
    };
    this.pipelines = new Map([...runtime.settings.policies.keys()].map((name) => [name, pipelineFor(name)]));
  }

  execute<T>(
    name: string,
    work: (attempt: AttemptContext) => PromiseLike<T> | T,
    options?: ExecuteOptions,
  ): Promise<T> {
    const pipeline = this.pipelines.get(name);
    if (pipeline) pipeline.mayBeUnused = false;
    const mistake = pipeline ? mistakeIn(work, options) : unknownPolicy(name, this.runtime.settings, EXECUTE);
    return mistake ? Promise.reject(mistake) : (callAsPromise(pipeline!, undefined, [work, options]) as Promise<T>);
  }

  fetch(name: string, options?: FetchOptions): typeof fetch {
    return protectedFetch(this.runtime, name, options);
  }

  reconfigure(name: string, options: PolicyOptions | null): void {
    this.runtime.reconfigure(name, options);
  }
}

// Thrown from inside the chain, these would count against the dependency.
function mistakeIn(work: unknown, { signal }: ExecuteOptions = {}): ResilienceConfigError | undefined {
  if (typeof work !== 'function') return EXECUTE.at('work').invalid(work, 'Use a function that starts the work');
  if (signal && !(signal instanceof AbortSignal)) return EXECUTE.at('signal').invalid(signal, 'Use an AbortSignal');
  return undefined;
}
