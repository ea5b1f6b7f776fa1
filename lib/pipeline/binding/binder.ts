import type { ModulesContainer } from '@nestjs/core';
import { classNameOf } from '../decorated-method.js';
import { warnOfEmptyPolicies } from '../empty-policies.js';
import { warnOfMisspeltNames } from '../misspelt-names.js';
import type { Pipeline } from '../pipeline.js';
import type { Runtime } from '../runtime.js';
import { Binding } from './binding.js';
import { checkInstance, warnOfMissedMethods, warnOfPitfalls } from './checks.js';
import { decoratedClassesIn, decoratedInstancesIn } from './discovery.js';
import { attachBinding, IS_HANDLE, type Handle } from './handle.js';
import { warnOfMissingModules } from './needed-modules.js';

/** Weak, since tests often leave an application unclosed. */
const liveBinders = new Set<WeakRef<Binder>>();
const forgetCollected = new FinalizationRegistry<WeakRef<Binder>>((reference) => liveBinders.delete(reference));

/** Binds an instance that Nest holds but did not create, from `useFactory` or `useValue`. */
export function bindIfProvided(instance: object): void {
  const binders = [...liveBinders].map((reference) => reference.deref());
  binders.findLast((binder) => binder?.provides(instance))?.bind(instance);
}

/**
 * Ties the decorated classes of one application to its runtime. It depends on no option, since `forRootAsync` may
 * itself depend on a decorated service.
 */
export class Binder implements Handle {
  readonly [IS_HANDLE]: typeof IS_HANDLE = IS_HANDLE;
  private readonly reference: WeakRef<Binder> = new WeakRef(this);
  private readonly bindings = new Map<object, Binding>();
  private readonly classesNamed = new Map<string, number>();
  private runtime: Runtime | undefined = undefined;

  constructor(private readonly modules: ModulesContainer) {
    liveBinders.add(this.reference);
    forgetCollected.register(this, this.reference);
    // Namesakes are numbered in the order of the modules, which is the same at every start.
    decoratedClassesIn(modules).forEach((prototype) => this.bindingFor(prototype));
    // A `useValue` may still be bound to an earlier application, and a testing module may never be initialised.
    decoratedInstancesIn(modules).forEach((instance) => this.bind(instance));
  }

  /** Builds the pipelines of every class known so far, together with `others` that may share their names. */
  start(runtime: Runtime, others: readonly Pipeline[]): void {
    this.activate([...this.bindings.values()], runtime, others);
    this.runtime = runtime;
  }

  bind(instance: object): void {
    attachBinding(instance, this.bindingFor(Object.getPrototypeOf(instance) as object));
  }

  provides(instance: object): boolean {
    return decoratedInstancesIn(this.modules).includes(instance);
  }

  onModuleInit(): void {
    for (const instance of decoratedInstancesIn(this.modules)) {
      this.bind(instance);
      checkInstance(instance, this.bindingFor(Object.getPrototypeOf(instance) as object));
    }
    warnOfMissingModules(this.modules);
    warnOfMissedMethods(this.bindings.keys());
    if (!this.runtime) return;
    warnOfMisspeltNames(this.runtime);
    warnOfEmptyPolicies(this.runtime);
  }

  onApplicationShutdown(): void {
    liveBinders.delete(this.reference);
  }

  private bindingFor(prototype: object): Binding {
    const known = this.bindings.get(prototype);
    if (known) return known;

    const className = classNameOf(prototype);
    const count = (this.classesNamed.get(className) ?? 0) + 1;
    const binding = new Binding(prototype, count === 1 ? className : `${className}#${count}`);
    if (this.runtime) this.activate([binding], this.runtime, []);
    this.classesNamed.set(className, count);
    this.bindings.set(prototype, binding);
    return binding;
  }

  private activate(bindings: readonly Binding[], runtime: Runtime, others: readonly Pipeline[]): void {
    const entries = bindings.flatMap((binding) =>
      binding.methods.map((method) => ({ binding, method, pipeline: binding.createPipeline(method) })),
    );
    runtime.add([...others, ...entries.map(({ pipeline }) => pipeline)]);
    for (const { binding, method, pipeline } of entries) {
      binding.operations.set(method, pipeline);
      warnOfPitfalls(method, pipeline.config.method);
    }
  }
}
