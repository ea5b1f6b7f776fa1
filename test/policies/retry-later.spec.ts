import { describe, expect, it, jest } from '@jest/globals';
import { CircuitBreaker, type AsyncMethodDecorator } from 'nestjs-breakwater';
import { RetryLater } from 'nestjs-breakwater/outbox';
import { Runtime } from '../../lib/pipeline/runtime.js';
import { retryLaterPolicy } from '../../lib/policies/retry-later/retry-later.policy.js';
import type { CallStore } from '../../lib/policies/retry-later/stored-calls.js';
import { fails, STREAM_KINDS, succeeds } from '../support/dependency.js';
import { broken, httpError, protect } from '../support/protect.js';
import { advance } from '../support/time.js';

const retryLater = (name = 'mail') => RetryLater(name) as AsyncMethodDecorator;

class StoreModule {}

/** Puts a store where the outbox does. */
async function start(...others: AsyncMethodDecorator[]) {
  const store = {
    pack: jest.fn<CallStore['pack']>(([address]) => `packed ${String(address)}`),
    save: jest.fn<CallStore['save']>(async () => {}),
  };
  const useFactory = (runtime: Runtime) => (runtime.states.of(retryLaterPolicy).store = store);
  const providers = [{ provide: 'store', inject: [Runtime], useFactory }];
  const app = await protect(
    'promise',
    [retryLater(), ...others],
    {},
    { imports: [{ module: StoreModule, providers }] },
  );
  return { ...app, store };
}

describe('a call under @RetryLater', () => {
  it('is not stored if it succeeds', async () => {
    const app = await start();
    expect((await app.callThat(succeeds())).status).toBe('done');
    expect(app.store.save).not.toHaveBeenCalled();
  });

  it('is stored if it fails, and resolves only then', async () => {
    const app = await start();
    let commit!: () => void;
    app.store.save.mockReturnValue(new Promise((resolve) => (commit = resolve)));
    const [caller] = await app.repeat(1, fails(), 'ann');
    expect([caller.status, app.store.save.mock.calls]).toEqual(['pending', [['mail', 'packed ann']]]);
    commit();
    await advance();
    expect(caller.result).toEqual([undefined]);
  });

  it('is stored if a policy refuses it', async () => {
    const app = await start(CircuitBreaker());
    app.breaker.setMode('forced-open');
    expect((await app.call('ann')).status).toBe('done');
    expect(app.store.save.mock.calls).toEqual([['mail', 'packed ann']]);
  });

  it('is stored if its error is no final answer', async () => {
    const app = await start();
    const cancelled = Object.assign(new Error('1 CANCELLED: gone'), { code: 1, details: 'gone', metadata: {} });
    expect((await app.callThat(fails(cancelled))).status).toBe('done');
    expect(app.store.save).toHaveBeenCalledTimes(1);
  });

  it('fails with an error that is a final answer', async () => {
    const app = await start();
    const error = httpError(404);
    expect((await app.callThat(fails(error))).error).toBe(error);
    expect(app.store.save).not.toHaveBeenCalled();
  });

  it('is not stored if its caller gives up', async () => {
    const app = await start();
    const controller = new AbortController();
    const caller = await app.call('ann', controller.signal);
    controller.abort('enough');
    await advance();
    expect(caller.error).toBe('enough');
    expect(app.store.save).not.toHaveBeenCalled();
  });

  it('fails with its own error if it cannot be stored, and logs why', async () => {
    const app = await start();
    app.store.save.mockRejectedValue(new Error('the disk is full'));
    expect((await app.callThat(fails('down'))).error).toBe('down');
    expect(app.logs.texts('error')).toEqual([
      expect.stringMatching(/Client\.run.* could not store a call Error: the disk is full/),
    ]);
  });

  it('fails before any attempt if its arguments would not survive storage', async () => {
    const app = await start();
    app.store.pack.mockImplementation(broken);
    expect((await app.call()).error).toMatchObject({ message: 'a bug in the callback' });
    expect(app.attempts).toEqual([]);
  });
});

describe('startup', () => {
  it('fails without an outbox', async () => {
    await expect(protect('promise', [retryLater()])).rejects.toThrow(
      'there is no outbox to store its calls. Import OutboxModule.forRoot(), and let Nest create the instance',
    );
  });

  it('fails for an empty name', async () => {
    await expect(protect('promise', [retryLater('')])).rejects.toThrow(
      '@RetryLater on Client.run: name is "". Use text that is not blank.',
    );
  });

  it.each(STREAM_KINDS)('fails for a method that returns %s', async (kind) => {
    await expect(protect(kind, [retryLater()])).rejects.toThrow(
      'nobody would read the stream that it returns. Return a Promise<void>',
    );
  });
});
