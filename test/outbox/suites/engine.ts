import { afterAll, beforeAll, describe } from '@jest/globals';
import type { DatabaseSource } from 'nestjs-breakwater/outbox';
import { NO_POLLING, openReplica, SharedApp } from '../harness.js';
import { deadLetterSuite } from './dead-letters.js';
import { decoratorSuite } from './decorators.js';
import { deliverySuite } from './delivery.js';
import { inboxSuite } from './inbox.js';
import { lifecycleSuite } from './lifecycle.js';
import { messageSuite } from './messages.js';
import { retryLaterSuite } from './retry-later.js';
import { runSuite } from './runs.js';
import { timingSuite } from './timing.js';
import { transactionSuite } from './transactions.js';

/** What must hold on PGlite and on PostgreSQL alike. */
export function engineSuite(database: () => DatabaseSource) {
  describe('while it runs', () => {
    const app = new SharedApp();
    beforeAll(async () => {
      const toggles = { 'archive.enabled': true };
      app.replica = await openReplica({ database: database(), ...NO_POLLING }, app.parts, { toggles });
    });
    afterAll(() => app.replica?.close());

    describe('delivery', () => deliverySuite(app));
    describe('runs of one key', () => runSuite(app));
    describe('delays and retries', () => timingSuite(app));
    describe('messages', () => messageSuite(app));
    describe('transactions', () => transactionSuite(app));
    describe('dead letters and health', () => deadLetterSuite(app));
    describe('the inbox', () => inboxSuite(app));
    describe('decorators on a handler', () => decoratorSuite(app));
    describe('@RetryLater', () => retryLaterSuite(app));
  });

  describe('from start to shutdown', () => lifecycleSuite(database));
}
