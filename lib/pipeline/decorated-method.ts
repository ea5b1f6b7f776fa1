import { Observable } from 'rxjs';
import type { AttemptContext } from '../call/call-context.js';
import { isAsyncIterable, type ReturnKind } from '../call/return-kind.js';
import type { Target } from './pipeline.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** One of our decorators as it was written. Its arguments are read when the method is bound, not at import. */
export interface DecoratorUse {
  readonly decorator: string;
  readonly args: readonly unknown[];
}

const METHODS = Symbol.for('nestjs-breakwater:methods');
const SIGNAL_INDEXES = Symbol.for('nestjs-breakwater:signal');

/** A method that carries our decorators. It knows no application. */
export class DecoratedMethod implements Target {
  readonly decorators: DecoratorUse[];
  /** `undefined` until a declaration or a first call tells. */
  kind: ReturnKind | undefined;
  private readonly signalIndex: number | undefined;

  constructor(
    readonly prototype: object,
    readonly key: string | symbol,
    private readonly original: Method,
  ) {
    this.kind = kindOfFunction(original) ?? kindOfType(Reflect.getOwnMetadata('design:returntype', prototype, key));
    const signalIndexes = signalIndexesOf(prototype, key);
    this.signalIndex = signalIndexes[0];
    this.decorators = signalIndexes.map((index) => ({ decorator: 'Signal', args: [index] }));
    Reflect.defineMetadata(METHODS, [...ownMethodsOf(prototype), this], prototype);
  }

  /** Whether it declares a parameter there that the caller fills. */
  takesArgumentAt(index: number): boolean {
    return index < this.original.length && index !== this.signalIndex;
  }

  callerSignal(args: readonly unknown[]): AbortSignal | undefined {
    if (this.signalIndex === undefined) return undefined;
    const given = args[this.signalIndex];
    return given instanceof AbortSignal ? given : undefined;
  }

  invoke(instance: unknown, args: readonly unknown[], attempt: AttemptContext): unknown {
    const given = this.signalIndex === undefined ? args : withArgument(args, this.signalIndex, attempt.signal);
    return this.original.apply(instance, given as unknown[]);
  }
}

function withArgument(args: readonly unknown[], index: number, value: unknown): unknown[] {
  const copy = [...args];
  copy[index] = value;
  return copy;
}

export function ownMethodsOf(prototype: object): readonly DecoratedMethod[] {
  return (Reflect.getOwnMetadata(METHODS, prototype) as DecoratedMethod[] | undefined) ?? [];
}

/** The class's own come first. Overridden ones are included, since `super` still reaches them. */
export function methodsOf(prototype: object | null): readonly DecoratedMethod[] {
  return prototype ? [...ownMethodsOf(prototype), ...methodsOf(Object.getPrototypeOf(prototype) as object | null)] : [];
}

export function methodOf(instance: object, key: string | symbol): DecoratedMethod | undefined {
  return methodsOf(Object.getPrototypeOf(instance) as object).find((method) => method.key === key);
}

function signalIndexesOf(prototype: object, key: string | symbol): readonly number[] {
  return (Reflect.getOwnMetadata(SIGNAL_INDEXES, prototype, key) as number[] | undefined) ?? [];
}

export function markSignalParameter(prototype: object, key: string | symbol, index: number): void {
  Reflect.defineMetadata(SIGNAL_INDEXES, [...signalIndexesOf(prototype, key), index], prototype, key);
}

export function classNameOf(prototype: object): string {
  return prototype.constructor.name || 'AnonymousClass';
}

export function kindOfFunction(method: Method): ReturnKind | undefined {
  const tag: unknown = Reflect.get(method, Symbol.toStringTag);
  if (tag === 'AsyncGeneratorFunction') return 'async-iterable';
  return tag === 'AsyncFunction' ? 'promise' : undefined;
}

export function kindOfType(type: unknown): ReturnKind | undefined {
  if (typeof type !== 'function' || !type.prototype) return undefined;
  const prototype = type.prototype as object;
  if (type === Observable || prototype instanceof Observable) return 'observable';
  if ('then' in prototype) return 'promise';
  return isAsyncIterable(prototype) ? 'async-iterable' : undefined;
}
