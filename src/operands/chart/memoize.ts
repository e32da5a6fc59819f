/**
 * Caches a function's results by the identity of the object that `keyOf` picks. XState evaluates a guard again after
 * each microstep and for each region, always with the same unchanged objects.
 */
export function memoize<TArgument, TResult>(
  keyOf: (argument: TArgument) => object,
  compute: (argument: TArgument) => TResult,
): (argument: TArgument) => TResult {
  const results = new WeakMap<object, TResult>();
  return (argument) => {
    const key = keyOf(argument);
    if (!results.has(key)) results.set(key, compute(argument));
    return results.get(key) as TResult;
  };
}
