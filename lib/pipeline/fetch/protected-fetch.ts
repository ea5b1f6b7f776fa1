import { OptionPath } from '../../options/option-path.js';
import { shape } from '../../options/shapes.js';
import { flag, type Flag } from '../../options/values.js';
import { useConfigured } from '../method-config.js';
import { FOR_ROOT, unknownPolicy } from '../module.options.js';
import { Pipeline, type Target } from '../pipeline.js';
import type { AttemptExecution } from '../request/request-attempt.js';
import type { Runtime } from '../runtime.js';
import { FetchRequest, type FetchArguments } from './fetch-request.js';
import { FetchCall, type FetchClient } from './fetch.call.js';

export interface FetchOptions {
  /** Whether sending a request twice does no harm. By default its method and its `Idempotency-Key` header tell. */
  idempotent?: Flag;
  /** Tells the server how much time each attempt has left, in `x-request-timeout-ms`. Default false. */
  propagateDeadline?: Flag;
}

const FETCH_METHOD = 'ResilienceService.fetch';
const FETCH = new OptionPath(FETCH_METHOD);
const readOptions = shape({ idempotent: flag, propagateDeadline: flag });

const request: Target = {
  callerSignal: (args) => FetchRequest.signalOf(...(args as FetchArguments)),
  invoke: (call, _args, attempt) => (call as FetchCall).send(attempt as AttemptExecution),
};

/** Throws for an unknown name or a bad option. */
export function protectedFetch(runtime: Runtime, name: string, options: FetchOptions = {}): typeof fetch {
  if (!runtime.settings.policies.has(name)) throw unknownPolicy(name, runtime.settings, FETCH);
  const { idempotent, propagateDeadline = false } = readOptions(options, FETCH);
  const original = globalThis.fetch;
  const client: FetchClient = {
    pipeline: pipelineFor(runtime, name),
    events: runtime.states.events,
    idempotent,
    propagateDeadline,
    // Looked up each time, since mocks and tracers replace it. The user may also replace it with this very function.
    transport: (...args) => (globalThis.fetch === send ? original : globalThis.fetch)(...args),
  };
  const send: typeof fetch = (input, init) =>
    new Promise((resolve, reject) => {
      const request = new FetchRequest(input, init);
      // It reaches no server, so it must not count as an answer. SDKs fetch `data:,` to test for features.
      if (request.origin === undefined) return resolve(client.transport(input, init));
      if (request.signal && !(request.signal instanceof AbortSignal)) {
        throw FETCH.at('signal').invalid(request.signal, 'Use an AbortSignal');
      }
      new FetchCall(client, request, [input, init], resolve, reject).start();
    });
  return send;
}

/** One for each name, made at its first use. */
function pipelineFor(runtime: Runtime, name: string): Pipeline {
  const known = runtime.users.get(name)?.find(({ config }) => config.method === FETCH_METHOD);
  if (known) return known;

  const uses = useConfigured(name, {}, FOR_ROOT.at('policies').at(name));
  const pipeline = new Pipeline({ method: FETCH_METHOD, name, uses }, request);
  // Even with `context: false`. An SDK hides our errors, so only the context keeps an outer retry from repeating a POST.
  runtime.trackContext();
  runtime.add([pipeline]);
  return pipeline;
}
