import { describe, expect, it, jest } from '@jest/globals';
import { RpcException } from '@nestjs/microservices';
import { Retry } from 'nestjs-breakwater';
import { Classifier } from '../../lib/call/classifier.js';
import { isThrottling, overloadIn } from '../../lib/call/clients/overload.js';
import { fails } from '../support/dependency.js';
import { broken, httpError, protect } from '../support/protect.js';
import { FAILURE, IGNORED, NOT_COUNTED, NOT_RETRIED, ONLY_REPLACED, treatmentOf } from '../support/treatment.js';

const errorWith = (fields: object) => Object.assign(new Error('no'), fields);
const bare = (fields: object) => Object.assign(Object.create(null), fields);
const grpc = (code: number) => errorWith({ code, details: 'no', metadata: new Map() });
const aws = (name: string, httpStatusCode: number) => errorWith({ name, $metadata: { httpStatusCode } });
const duplicate = { code: '23505', severity: 'ERROR' };
const wrapped = (times: number): Error =>
  times === 0 ? errorWith(duplicate) : new Error('no', { cause: wrapped(times - 1) });
const unreadable = Object.defineProperty(new Error('no'), 'status', { get: broken });

class UnrecoverableError extends Error {}
class BadInvoiceError extends UnrecoverableError {
  override name = 'BadInvoiceError';
}
class APIConnectionTimeoutError extends Error {}
class DriverError {
  message = 'no';
  code = 5;
}

describe('the built-in rules', () => {
  it.each<[string, unknown, object]>([
    ["BullMQ's RateLimitError", new Error('bullmq:rateLimitExceeded'), IGNORED],
    ["a subclass of BullMQ's UnrecoverableError", new BadInvoiceError(), IGNORED],
    ['stripe-should-retry: false', httpError(500, { 'stripe-should-retry': 'false' }), NOT_RETRIED],
    ['a gRPC code with details but no metadata', errorWith({ code: 5, details: 'no' }), FAILURE],
    ['a gRPC code with metadata but no details', errorWith({ code: 5, metadata: {} }), FAILURE],
    ['a gRPC code on an object without a message', { code: 5 }, FAILURE],
    ['a gRPC code on an instance of a class', new DriverError(), FAILURE],
    ['a ClientProxy payload without a prototype', bare({ message: 'no', code: 5 }), IGNORED],
    ['an RpcException whose code is text', new RpcException({ code: '404' }), FAILURE],
    ['an SQL error after a trip through JSON', { message: 'no', ...duplicate }, ONLY_REPLACED],
    ['an SQL error that is wrapped four times', wrapped(4), ONLY_REPLACED],
    ['an SQL error that is wrapped five times', wrapped(5), FAILURE],
    ['a number in place of an SQLSTATE', errorWith({ code: 23505, severity: 'ERROR' }), FAILURE],
    ['a write conflict in Prisma', errorWith({ code: 'P2034', clientVersion: '6.0.0' }), NOT_COUNTED],
    ["a code that only looks like Prisma's", errorWith({ code: 'P2025' }), FAILURE],
  ])('know %s', async (_, error, treatment) => {
    expect(await treatmentOf(() => Promise.reject(error))).toEqual(treatment);
  });

  it.each([
    ['CANCELLED', false, 1],
    ['ABORTED', false, 10],
    ['NOT_FOUND', true, 5],
  ])('take gRPC %s as a final answer to a saga or a stored call: %s', (_, final, code) => {
    expect(new Classifier('Client.run', []).isRejection(grpc(code))).toBe(final);
  });
});

describe("the server's delay, under a backoff of 1 ms,", () => {
  const retryAfter = (value: unknown) => httpError(503, { 'retry-after': value });

  it.each<[string, number, unknown]>([
    ['a header that is a number', 2000, retryAfter(2)],
    ['a header of 64 characters', 2000, retryAfter('2'.padStart(64))],
    ['a header of 65 characters', 1, retryAfter('2'.padStart(65))],
    ['a date in another time zone', 5000, retryAfter('Tue, 01 Jan 2030 02:00:05 +0200')],
    ['a date that is not an HTTP date', 1, retryAfter('2030-01-01T00:00:05Z')],
    ['headers of which one is named get', 2000, httpError(503, { get: 'it', 'retry-after': '2' })],
    ['a ClientProxy payload', 700, { message: 'no', retryAfterMs: 700 }],
    ['a field of that name on another error', 1, errorWith({ retryAfterMs: 700 })],
    ['a field of that name on an object without a message', 1, { retryAfterMs: 700 }],
  ])('from %s is %i ms', async (_, delayMs, error) => {
    const app = await protect('promise', [Retry({ backoff: 1 })]);
    jest.setSystemTime(Date.UTC(2030, 0, 1));
    await app.callThat(fails(error));
    expect(app.eventsOf('retry')).toMatchObject([{ delayMs }]);
  });
});

describe('the adaptive limit and the rate limit', () => {
  it.each<[string, string | undefined, boolean, unknown]>([
    ['a 429', 'drop', true, httpError(429)],
    ['a 503', 'drop', false, httpError(503)],
    ['a 504', 'timeout', false, httpError(504)],
    ['a 500', undefined, false, httpError(500)],
    ['gRPC RESOURCE_EXHAUSTED', 'drop', true, grpc(8)],
    ['gRPC DEADLINE_EXCEEDED', 'timeout', false, grpc(4)],
    ['an AWS 503', 'drop', false, aws('ServiceUnavailable', 503)],
    ['AWS throttling as a 400', 'drop', true, aws('ThrottlingException', 400)],
    ['that name on an error that is not from AWS', undefined, false, errorWith({ name: 'ThrottlingException' })],
    ['the reason of AbortSignal.timeout', 'timeout', false, new DOMException('Too slow', 'TimeoutError')],
    ['a timeout that only its class names', 'timeout', false, new APIConnectionTimeoutError()],
    ['a socket timeout', 'timeout', false, errorWith({ code: 'ETIMEDOUT' })],
    ['a timeout without a prototype', 'timeout', false, bare({ code: 'ETIMEDOUT' })],
    ['an error whose getter throws', undefined, false, unreadable],
  ])('take %s as overload: %s, and as an exceeded quota: %s', (_, overload, throttling, error) => {
    expect([overloadIn(error), isThrottling(error)]).toEqual([overload, throttling]);
  });
});
