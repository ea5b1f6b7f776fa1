import { isObservable, lastValueFrom } from 'rxjs';

export async function callMethod(instance: object, key: string | symbol, args: readonly unknown[]): Promise<unknown> {
  return runToEnd(await applyMethod(instance, key, args));
}

export function applyMethod(instance: object, key: string | symbol, args: readonly unknown[]): unknown {
  return Reflect.apply(Reflect.get(instance, key) as () => unknown, instance, args);
}

/** An Observable is run to its end, or its work would count as done before it began. */
export function runToEnd(result: unknown): unknown {
  return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result;
}
