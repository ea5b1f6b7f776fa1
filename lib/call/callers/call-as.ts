import type { Operation } from '../call.js';
import type { ReturnKind } from '../return-kind.js';
import { callAsPromise } from './fast.call.js';
import { callAsIterable } from './iterable.call.js';
import { callAsObservable } from './observable.call.js';
import { callAsPromiseOfStream } from './promise-of-stream.call.js';

export type Caller = (operation: Operation, instance: unknown, args: readonly unknown[]) => unknown;

export const callAs: Readonly<Record<ReturnKind, Caller>> = {
  promise: callAsPromise,
  observable: callAsObservable,
  'async-iterable': callAsIterable,
  'promise-of-stream': callAsPromiseOfStream,
};
