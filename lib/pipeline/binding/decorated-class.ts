import {
  kindOfFunction,
  kindOfType,
  ownMethodsOf,
  type DecoratorUse,
  type DecoratedMethod,
  type Method,
} from '../decorated-method.js';

const CLASS_DECORATORS = Symbol.for('nestjs-breakwater:class-decorators');
const UNPROTECTED = Symbol.for('nestjs-breakwater:unprotected');

const LIFECYCLE_HOOKS = new Set<string | symbol>([
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
]);

/** Our decorators on one class, and the methods that they cover. */
export interface DecoratedClass {
  readonly decorators: DecoratorUse[];
  readonly methods: ReadonlySet<DecoratedMethod>;
}

export function markUnprotected(prototype: object, key: string | symbol): void {
  Reflect.defineMetadata(UNPROTECTED, true, prototype, key);
}

export function decoratedClassOf(prototype: object): DecoratedClass | undefined {
  return Reflect.getOwnMetadata(CLASS_DECORATORS, prototype) as DecoratedClass | undefined;
}

export function markDecoratedClass(prototype: object, decorated: DecoratedClass): void {
  Reflect.defineMetadata(CLASS_DECORATORS, decorated, prototype);
}

/** The class decorators that cover a method. Those of a subclass replace the same decorators of its base class. */
export function classDecoratorsOf(prototype: object | null, method: DecoratedMethod): readonly DecoratorUse[] {
  if (!prototype) return [];
  const decorated = decoratedClassOf(prototype);
  const own = decorated?.methods.has(method) ? decorated.decorators : [];
  const inherited = classDecoratorsOf(Object.getPrototypeOf(prototype) as object | null, method);
  return [...own, ...inherited.filter(({ decorator }) => !own.some((use) => use.decorator === decorator))];
}

/** The methods that a class decorator covers, inherited ones too, each with the prototype that defines it. */
export function coveredMethodsOf(prototype: object): [key: string | symbol, owner: object][] {
  return candidatesOf(prototype).filter(([key, owner]) => isCovered(owner, key));
}

/** The methods that a class decorator leaves out, although they are declared to return something that it can protect. */
export function missedMethodsOf(prototype: object): (string | symbol)[] {
  return candidatesOf(prototype)
    .filter(([key, owner]) => !isCovered(owner, key) && kindOfType(declaredTypeOf(owner, key)))
    .map(([key]) => key);
}

function candidatesOf(prototype: object): [key: string | symbol, owner: object][] {
  const owners = new Map<string | symbol, object>();
  for (let owner: object | null = prototype; owner; owner = Object.getPrototypeOf(owner) as object | null) {
    for (const key of Reflect.ownKeys(owner)) if (!owners.has(key)) owners.set(key, owner);
  }
  return [...owners].filter(
    ([key, owner]) =>
      typeof Object.getOwnPropertyDescriptor(owner, key)?.value === 'function' &&
      !LIFECYCLE_HOOKS.has(key) &&
      !Reflect.hasOwnMetadata(UNPROTECTED, owner, key),
  );
}

/** TypeScript records the type only for a method that has a decorator, on itself or on a parameter. */
function declaredTypeOf(owner: object, key: string | symbol): unknown {
  return Reflect.getOwnMetadata('design:returntype', owner, key);
}

function isCovered(owner: object, key: string | symbol): boolean {
  const method: unknown = Object.getOwnPropertyDescriptor(owner, key)?.value;
  // Another library's decorator may have hidden that the method is async.
  const isDeclaredAsync = declaredTypeOf(owner, key) === Promise;
  return (
    kindOfFunction(method as Method) !== undefined ||
    isDeclaredAsync ||
    ownMethodsOf(owner).some((own) => own.key === key)
  );
}
