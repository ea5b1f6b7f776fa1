import { jest } from '@jest/globals';
import { Bulkhead, CircuitBreaker, Timeout } from 'nestjs-breakwater';
import { Failure } from '../../lib/call/failure.js';
import { AdaptiveLimit } from '../../lib/policies/bulkhead/adaptive/adaptive-limit.js';
import { SamplingInterceptor } from '../../lib/policies/bulkhead/adaptive/sampling.interceptor.js';
import { AdmittedCall } from '../../lib/policies/bulkhead/admitted-call.js';
import { fails, hangs } from '../support/dependency.js';
import { httpError, protect } from '../support/protect.js';
import { advance } from '../support/time.js';

/** Starts an attempt of a stand-in call, under a limit that takes the blame for every overload. */
function sampled(fields: object = {}, hasSlot = true) {
  const results: string[] = [];
  const passedUp: unknown[] = [];
  const adaptive = {
    onStart() {},
    onEnd() {},
    onResult: (_attempt, result) => results.push(result),
    explainsTimeout: () => true,
    isSearching: () => true,
  };
  const passUp = (value) => passedUp.push(value);
  const call: any = { args: [], now: () => 0, ...fields };
  if (hasSlot) call.slots = new AdmittedCall({} as any, call, { adaptive } as any, undefined);
  let sink: any;
  new SamplingInterceptor({ run: (_call, given) => void (sink = given) }).run(call, {
    item: passUp,
    complete: passUp,
    fail: passUp,
  } as any);
  return { sink, results, passedUp };
}

describe('what an attempt reports to the adaptive limit', () => {
  it.each([
    ['a 503', 'drop', 'failure', 503, {}],
    ['a 504', 'timeout', 'failure', 504, {}],
    ['a 500', 'error', 'failure', 500, {}],
    ['a 404', 'rejection', 'ignored', 404, {}],
    ['a refusal', 'error', 'refusal', 503, {}],
    ['a timeout without a fair chance', 'cancelled', 'refusal', 504, {}],
    ['an ignored error of a cancelled call', 'cancelled', 'ignored', 404, { cancellation: {} }],
    ['a timeout that counts and cancels the call', 'timeout', 'failure', 504, { cancellation: {} }],
    ["a timeout after a client's deadline", 'cancelled', 'failure', 504, { timing: { isCutShort: true } }],
  ] as const)('for %s is "%s"', (_, result, outcome, status, call) => {
    const { sink, results } = sampled(call);
    sink.fail(new Failure(outcome, httpError(status)));
    expect(results).toEqual([result]);
  });

  it('is one answer for a stream, whose later 503 still counts', () => {
    const { sink, results, passedUp } = sampled();
    const failure = new Failure('failure', httpError(503));
    sink.item('a');
    sink.item('b');
    sink.fail(failure);
    expect(results).toEqual(['answer']);
    expect(passedUp).toEqual(['a', 'b', failure]);
  });

  it('is nothing for a call without a slot', () => {
    const { sink, results, passedUp } = sampled({}, false);
    sink.complete('ok');
    expect({ results, passedUp }).toEqual({ results: [], passedUp: ['ok'] });
  });

  it('does not change the failure of a cancelled call', () => {
    const { sink, passedUp } = sampled({ cancellation: {} });
    sink.fail(new Failure('failure', httpError(503)));
    expect(passedUp).toMatchObject([{ counts: true }]);
  });
});

describe('a circuit around an adaptive bulkhead', () => {
  it.each([
    ['ignores a 503 that the limit deals with', true, fails(httpError(503)), 2],
    ['ignores our timeout that the limit explains', true, hangs, 2],
    ['counts a 500', true, fails(httpError(500)), 1],
    ["counts the dependency's own timeout", true, fails(httpError(504)), 1],
    ['counts any other 503', false, fails(httpError(503)), 1],
    ['counts any other timeout', false, hangs, 1],
  ])('%s', async (_, takesBlame, behaviour, attempts) => {
    const spies = (['explainsTimeout', 'isSearching'] as const).map((method) =>
      jest.spyOn(AdaptiveLimit.prototype, method).mockReturnValue(takesBlame),
    );
    try {
      const app = await protect('promise', [
        CircuitBreaker({ minimumCalls: 1 }),
        Bulkhead({ adaptive: true }),
        Timeout(100),
      ]);
      await app.callThat(behaviour);
      await advance(100);
      await app.callThat(behaviour);
      await advance(100);
      expect(app.attempts).toHaveLength(attempts);
    } finally {
      spies.forEach((spy) => spy.mockRestore());
    }
  });
});
