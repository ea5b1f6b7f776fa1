import { expect, it } from '@jest/globals';
import { Fallback, FeatureToggle, FeatureToggles } from 'nestjs-breakwater';
import { OnMessage, type Message } from 'nestjs-breakwater/outbox';
import { defer, type Observable } from 'rxjs';
import { eventually } from '../../support/eventually.js';
import { fail, type SharedApp } from '../harness.js';

const skipsWhileOff = FeatureToggle('archive.enabled', { whenOff: 'skip' });

export function decoratorSuite(app: SharedApp) {
  class Handlers {
    readonly runs: string[] = [];

    @OnMessage('toggled.promise', { consumer: 'toggled.promise' })
    @skipsWhileOff
    async promise({ topic }: Message) {
      this.runs.push(topic);
    }

    // Observable is imported as a type, so the return kind is unknown at the first call.
    @OnMessage('toggled.observable', { consumer: 'toggled.observable' })
    @skipsWhileOff
    observable({ topic }: Message): Observable<unknown> {
      return defer(async () => this.runs.push(topic));
    }

    @OnMessage('optional', { consumer: 'optional' })
    @Fallback({ value: undefined })
    async optional(message: Message) {
      await this.promise(message);
    }

    @OnMessage('covered', { consumer: 'covered' })
    @Fallback({ value: undefined })
    async covered() {
      fail('no archive');
    }
  }
  app.parts.push(Handlers);
  const warningsOf = (method: string) =>
    app.replica.logs.texts('warn').filter((text) => text.includes(method) && !text.includes('is unknown'));

  it.each(['promise', 'observable'])('keeps a message while a toggle would skip its handler: %s', async (kind) => {
    const { get, send, sql, reaches, deliveries } = app.replica;
    const name = `toggled.${kind}`;
    get(FeatureToggles).set('archive.enabled', false);
    await send({ topic: name, payload: 1 });
    const waiting = "select from breakwater.deliveries where consumer = $1 and last_error like '%archive.enabled%'";
    await eventually(async () => expect(await sql(waiting, [name])).toHaveLength(1));
    get(FeatureToggles).clear('archive.enabled');

    await reaches({ name }, 'delivered');
    expect([get(Handlers).runs.splice(0), await deliveries(name)]).toMatchObject([[name], [{ attempts: 1 }]]);
    expect(warningsOf(`Handlers.${kind}`)).toEqual([expect.stringContaining('archive.enabled')]);
  });

  it('lets a toggle skip a method that the handler calls', async () => {
    const { get, send, reaches } = app.replica;
    get(FeatureToggles).set('archive.enabled', false);
    await send({ topic: 'optional', payload: 1 });

    await reaches({ name: 'optional' }, 'delivered');
    get(FeatureToggles).clear('archive.enabled');
    expect([get(Handlers).runs, warningsOf('Handlers.optional')]).toEqual([[], []]);
  });

  it('logs the error that a fallback answered for, but not for each message', async () => {
    await app.replica.send({ topic: 'covered', payload: 1 }, { topic: 'covered', payload: 2 });

    await app.replica.reaches({ name: 'covered' }, 'delivered', 'delivered');
    expect(warningsOf('Handlers.covered')).toEqual([expect.stringMatching(/fallback.*no archive/)]);
  });
}
