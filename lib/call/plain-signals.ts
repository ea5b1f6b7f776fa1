import { SIGNAL_FIELDS, signalAmong, signalIn } from './argument-signal.js';
import type { Call } from './call.js';

/** The signals that a caller gives the method without `@Signal()`. */
export function plainSignalsOf({ operation, args }: Call): AbortSignal[] {
  if (!signalAmong(args)) return [];
  const declared = operation.callerSignal(args);
  return args.flatMap((arg) => {
    if (arg instanceof AbortSignal) return arg === declared ? [] : arg;
    return signalFieldsOf(arg).map((field) => signalIn(arg as object, field)!);
  });
}

/** False if a signal is a field of a class instance, since a copy of that might not work. */
export function canReplaceSignals({ args }: Call): boolean {
  return args.every((arg) => arg instanceof AbortSignal || !signalAmong([arg]) || isPlain(arg as object));
}

/**
 * The arguments of a call, with `replacement()` in place of each signal, so that its caller cannot abort the work.
 * A class instance stays as it is.
 */
export function replaceSignals({ args }: Call, replacement: () => AbortSignal): readonly unknown[] {
  if (!signalAmong(args)) return args;
  return args.map((arg) => {
    if (arg instanceof AbortSignal) return replacement();
    const replaced = signalFieldsOf(arg).map((field) => [field, replacement()] as const);
    return replaced.length > 0 && isPlain(arg as object)
      ? { ...(arg as object), ...Object.fromEntries(replaced) }
      : arg;
  });
}

function signalFieldsOf(arg: unknown): string[] {
  return typeof arg === 'object' && arg !== null ? SIGNAL_FIELDS.filter((field) => signalIn(arg, field)) : [];
}

function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
