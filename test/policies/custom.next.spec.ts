import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Fallback, UsePolicy, type CallPolicy } from 'nestjs-breakwater';
import { Failure } from '../../lib/call/failure.js';
import { OptionPath } from '../../lib/options/option-path.js';
import { customPolicy } from '../../lib/policies/custom/custom.policy.js';
import { InterceptedCall } from '../../lib/policies/custom/intercepted-call.js';
import { PolicyProviders } from '../../lib/policies/custom/policy-providers.js';
import { hangs, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';
import { Bottom, siteWith, Top } from './coalesce-custom-fallback.links.js';

type Intercept = CallPolicy['intercept'];

class Audit implements CallPolicy {
  intercept: Intercept = (_, next) => next();
}

function protectWith(useValue: unknown, ...others: any[]) {
  const module = { module: class Policies {}, providers: [{ provide: Audit, useValue }] };
  return protect('promise', [UsePolicy(Audit), ...others], {}, { imports: [module] });
}

describe('startup', () => {
  it('names only the type of a value that is no class', async () => {
    const start = async () => protect('promise', [UsePolicy(new Audit() as any)]);
    await expect(start()).rejects.toThrow(
      'it was given a value of type object. Give a class that implements CallPolicy',
    );
  });

  it('refuses a provider whose value is null', async () => {
    await expect(protectWith(null)).rejects.toThrow(
      'Audit has no intercept method. Make the class implement CallPolicy',
    );
  });

  it('finds no provider outside an application', () => {
    const use = { type: Audit, around: 'call', path: new OptionPath('Client.run') } as const;
    expect(() => new PolicyProviders(undefined).register(use)).toThrow('Audit is not a provider');
  });

  it('tells the outbox that a policy may repeat the method and hide its failure', () => {
    expect(customPolicy.traits!([])).toEqual({ repeats: true, recovers: true });
  });
});

describe('a policy', () => {
  it('does not run for a call that was aborted on its way there', async () => {
    const controller = new AbortController();
    const intercept = jest.fn();
    const app = await protectWith({ intercept }, Fallback({ stale: { key: () => (controller.abort('gone'), 'key') } }));
    expect((await app.call(undefined, controller.signal)).error).toBe('gone');
    expect(intercept).toHaveBeenCalledTimes(0);
  });

  it('gets the same signal each time it asks', async () => {
    const app = await protectWith({ intercept: (call) => call.signal === call.signal });
    expect((await app.call()).result).toEqual([true]);
  });

  it('aborts the next() that it no longer waits for, and says why', async () => {
    const app = await protectWith({ intercept: (_, next) => Promise.race([next(), next()]) });
    await app.callThat(hangs, succeeds());
    const { name, message } = app.attempts[0].signal.reason;
    expect([name, message]).toEqual(['AbortError', 'The result of next() is no longer needed']);
  });

  it('is logged once if it keeps calling next() after the end', async () => {
    let late!: () => unknown;
    const app = await protectWith({ intercept: (_, next) => void (late = next) });
    await app.call();
    for (let calls = 0; calls < 103; calls++) late();
    expect(app.logs.texts('error')).toEqual([expect.stringContaining('it kept calling next()')]);
  });
});

describe('the link of a policy', () => {
  beforeEach(useFakeTime);

  const down = new Failure('failure', new Error('down'));

  function start(intercept: Intercept, top = new Top(), bottom = new Bottom()) {
    const classifyValue = jest.fn();
    new InterceptedCall(top, top, siteWith({ classifyValue }), 'call', bottom).start({ intercept });
    return { top, bottom, classifyValue };
  }

  it('ends once if it is cancelled after its end', async () => {
    const { top } = start(async () => 'own');
    await advance();
    top.abort('gone');
    expect(top.endings).toEqual([{ value: 'own' }]);
  });

  it('asks a stream for no item after its end', () => {
    const { top, bottom } = start((_, next) => next());
    bottom.sink.item(1);
    top.below!.pull();
    bottom.sink.complete(undefined);
    top.below!.pull();
    expect(bottom.pull).toHaveBeenCalledTimes(1);
  });

  it('sends no item if stopping the other stream aborts the call', () => {
    const { top, bottom } = start((_, next) => Promise.race([next(), next()]));
    bottom.cancel.mockImplementation(() => top.abort('gone'));
    bottom.sink.item(1);
    expect(top.items).toEqual([]);
    expect(top.endings).toMatchObject([{ error: 'gone' }]);
  });

  it('waits for a timer after 100 failures, so that a loop cannot block the process', async () => {
    const bottom = new Bottom();
    const run = jest.spyOn(bottom, 'run').mockImplementation((_, sink) => sink.fail(down));
    const loop: Intercept = (call, next) => next().catch(() => loop(call, next));
    start(loop, new Top(), bottom);
    await advance();
    expect(run).toHaveBeenCalledTimes(101);
  });

  it.each([
    ['failure', 'failed', (bottom: Bottom) => bottom.sink.fail(down)],
    ['ignored', 'ended well', (bottom: Bottom) => bottom.sink.complete(undefined)],
  ])('refuses to restart a stream, with the outcome %s if the stream %s', async (outcome, _, end) => {
    const { top, bottom } = start((_, next) => next().then(next, next));
    bottom.sink.item(1);
    end(bottom);
    await advance();
    const [failure] = top.endings as Failure[];
    expect([failure.outcome, (failure.error as Error).message]).toEqual([
      outcome,
      'Client.run: next() cannot run again, because the stream has already sent an item',
    ]);
  });

  it.each([
    ['a value that the policy made', false, 'own', [['own']]],
    ["not the method's value again", false, 'original', []],
    ['not the return value of a stream', true, 'own', []],
  ])('classifies %s', async (_, streams, answer, classified) => {
    const { bottom, classifyValue } = start((_, next) => next().then(() => answer), new Top({ streams }));
    bottom.sink.complete('original');
    await advance();
    expect(classifyValue.mock.calls).toEqual(classified);
  });

  it.each([
    ['own', 0, ['own']],
    [undefined, 1, [undefined]],
    [undefined, 0, []],
  ])(
    'turns the answer %s after %i attempts into the items %j, while the kind is unknown',
    async (answer, attempts, items) => {
      const top = Object.assign(new Top({ streams: true, wantsValue: true }), { attempts });
      start(async () => answer, top);
      await advance();
      expect(top.items).toHaveLength(items.length);
      expect(top.items).toEqual(items);
    },
  );
});
