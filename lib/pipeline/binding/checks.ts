import { Logger } from '@nestjs/common';
import { classNameOf, type DecoratedMethod } from '../decorated-method.js';
import { Pipeline } from '../pipeline.js';
import { POLICIES } from '../policies.js';
import type { Binding } from './binding.js';
import { decoratedClassOf, missedMethodsOf } from './decorated-class.js';

const logger = new Logger('Resilience');

/** The metadata key of `@Timeout` from @nestjs/schedule. */
const SCHEDULED_ONCE = 'SCHEDULE_TIMEOUT_OPTIONS';

export function warnOfPitfalls({ prototype, key, kind, decorators }: DecoratedMethod, label: string): void {
  if (!kind) {
    logger.warn(
      `What ${label} returns is unknown until its first call. Make it async, annotate it with Promise or an ` +
        "Observable that is imported as a value, or add @Returns('promise' | 'observable' | 'async-iterable').",
    );
  }
  for (const { decorator, args } of decorators) {
    const warning = kind && POLICIES.find((policy) => policy.decorator === decorator)?.warningFor?.(args, kind);
    if (warning) logger.warn(`@${decorator} on ${label}: ${warning}.`);
  }
  if (Reflect.hasMetadata(SCHEDULED_ONCE, Reflect.get(prototype, key) as object)) {
    logger.warn(
      `${label} has the @Timeout of @nestjs/schedule, which calls it once after startup and limits nothing. ` +
        'For a time limit, import Timeout from nestjs-breakwater.',
    );
  }
}

/** One warning for each decorated class among these classes and their base classes. */
export function warnOfMissedMethods(prototypes: Iterable<object>): void {
  // Iterating a set also visits what is added meanwhile.
  const all = new Set(prototypes);
  for (const prototype of all) {
    const base = Object.getPrototypeOf(prototype) as object | null;
    if (base) all.add(base);
    const missed = decoratedClassOf(prototype) ? missedMethodsOf(prototype) : [];
    if (missed.length === 0) continue;
    logger.warn(
      `The decorators on ${classNameOf(prototype)} do not cover ${missed.map(String).join(', ')}, because only async ` +
        "methods are covered. Add @Returns('promise' | 'observable' | 'async-iterable') to cover a method, or " +
        '@Unprotected() to leave it out.',
    );
  }
}

export function checkInstance(instance: object, binding: Binding): void {
  for (const operation of binding.operations.values()) {
    if (!(operation instanceof Pipeline)) continue;
    operation.config.declared?.forEach(({ settings, path }, policy) =>
      policy.checkInstance?.(settings, instance, path),
    );
  }
}
