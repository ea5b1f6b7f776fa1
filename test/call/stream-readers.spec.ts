import { describe, expect, it } from '@jest/globals';
import { Bulkhead, BulkheadFullError, Fallback, Retry, Returns, Timeout } from 'nestjs-breakwater';
import { range } from 'rxjs';
import { outage, startService } from '../pipeline/services.js';
import { startApp } from '../support/app.js';
import { Caller, emits, fails, STREAM_KINDS, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

describe.each(STREAM_KINDS)("the method's signal, for an %s,", (kind) => {
  it('says that the consumer has left', async () => {
    const app = await protect(kind, [Retry()]);
    (await app.callThat(emits('first'))).leave();
    expect(String(app.dependency.latest.signal.reason)).toBe('AbortError: The consumer left the stream');
  });

  it('does not abort if the consumer leaves after the end', async () => {
    const app = await protect(kind, [Retry()]);
    (await app.callThat(succeeds())).leave();
    expect(app.dependency.latest.signal.aborted).toBe(false);
  });
});

it('ends a call once if its consumer leaves in a backoff of 0', async () => {
  const app = await protect('observable', [Retry({ backoff: 0 })]);
  app.dependency.does(fails());
  new Caller('observable', app.client.run()).leave();
  await advance();
  expect([app.attempts.length, app.events.map(({ type }) => type)]).toEqual([1, ['retry', 'ignored']]);
});

describe('the generator that a caller gets', () => {
  async function waitingForAnItem() {
    const app = await protect('async-iterable', [Retry()]);
    const generator: AsyncGenerator = app.client.run();
    return { generator, read: generator.next(), attempt: app.dependency.latest };
  }

  it('answers return with its value, and ends a pending read', async () => {
    const { generator, read, attempt } = await waitingForAnItem();
    expect(await generator.return(Promise.resolve('bye'))).toEqual({ done: true, value: 'bye' });
    expect([await read, attempt.closed]).toEqual([{ done: true, value: undefined }, true]);
  });

  it('answers throw with its error, and stops the work', async () => {
    const { generator, read, attempt } = await waitingForAnItem();
    await expect(generator.throw(outage)).rejects.toBe(outage);
    expect([await read, attempt.closed]).toEqual([{ done: true, value: undefined }, true]);
  });

  it('holds 10,000 items of an Observable that runs ahead, and then fails', async () => {
    const app = await protect('async-iterable', [Fallback(() => range(1, 20_000))]);
    const { items, error } = await app.callThat(fails());
    expect([items.length, String(error)]).toEqual([
      10_001,
      'RangeError: An Observable ran 10000 items ahead of its reader',
    ]);
  });
});

describe('the stream that a method returns', () => {
  async function start() {
    class Client {
      @Bulkhead({ maxConcurrent: 1 })
      @Returns('async-iterable')
      read(stream: AsyncIterable<unknown>) {
        return stream;
      }
    }
    const client = (await startApp([Client])).get(Client);
    useFakeTime();
    return async (stream: AsyncIterable<unknown>) => {
      const caller = new Caller('async-iterable', client.read(stream));
      await advance();
      return caller;
    };
  }
  const silent = () => ({ [Symbol.asyncIterator]: () => ({ next: () => new Promise<never>(() => {}) }) });
  async function* one() {
    yield 'item';
  }

  it.each([
    ['a stream of the OpenAI or Anthropic SDK', true, { toReadableStream() {} }],
    ['any other stream', false, {}],
  ])('has its controller aborted when the reader leaves, if it is %s: %s', async (_, aborted, fields) => {
    const read = await start();
    const stream = { ...silent(), ...fields, controller: new AbortController() };
    (await read(stream)).leave();
    expect(stream.controller.signal.aborted).toBe(aborted);
  });

  it('is read through its own iterator, if it is a ReadableStream that has one', async () => {
    const read = await start();
    const bytes = new ReadableStream({ start: (controller) => controller.close() });
    expect((await read(Object.assign(bytes, { [Symbol.asyncIterator]: one }))).result).toEqual(['item']);
  });

  it('keeps its slot until its clean-up has ended', async () => {
    const read = await start();
    const iterator = {
      next: () => sleep(10).then(() => ({ value: 'item' })),
      return: () => sleep(100).then(() => ({ done: true as const, value: undefined })),
    };
    (await read({ [Symbol.asyncIterator]: () => iterator })).leave();
    await advance(99);
    expect((await read(one())).error).toBeInstanceOf(BulkheadFullError);
    await advance(1);
    expect((await read(one())).result).toEqual(['item']);
  });
});

it('rejects with the error of a method that promised a stream', async () => {
  const { service } = await startService([Timeout(100), Returns('promise-of-stream')]);
  useFakeTime();
  const error = service.call().catch((error) => error);
  await advance(100);
  expect(await error).toBe(outage);
});
