/** What one option may hold, in a form that can be both checked and put in an error message. */
export class Rule<T> {
  constructor(
    /** @internal */
    readonly allowed: string,
    /** @internal */
    readonly accepts: (value: unknown) => boolean,
    /** @internal */
    readonly fallback?: { value: T },
  ) {}

  /** The same rule, with a value for when none is given. */
  default(value: T): Rule<T> {
    return new Rule(this.allowed, this.accepts, { value });
  }

  /** The same rule, for an option that may be left out. */
  optional(): Rule<T | undefined> {
    return new Rule<T | undefined>(this.allowed, this.accepts, { value: undefined });
  }

  /** A rule that also accepts what `other` does. */
  or<U>(other: Rule<U>): Rule<T | U> {
    return new Rule(`${this.allowed}, or ${other.allowed}`, (value) => this.accepts(value) || other.accepts(value));
  }
}

/** A rule for each option. */
export type Rules<Options> = { [Key in keyof Options]-?: Rule<Options[Key]> };

function numeric(allowed: string, accepts: (value: number) => boolean): Rule<number> {
  return new Rule(allowed, (value) => Number.isFinite(value) && accepts(value as number));
}

/** The rules that options are declared with. */
export const option = {
  /** Of at least `min`. */
  integer: (min = 1): Rule<number> => numeric(`an integer of at least ${min}`, (n) => Number.isInteger(n) && n >= min),
  /** A positive odd integer. */
  odd: (): Rule<number> => numeric('a positive odd integer', (n) => n % 2 === 1),
  /** A positive multiple of `step`. */
  multipleOf: (step: number): Rule<number> => numeric(`a positive multiple of ${step}`, (n) => n > 0 && n % step === 0),
  /** A number above 0. */
  positive: (): Rule<number> => numeric('a number above 0', (n) => n > 0),
  /** A number of at least 0. */
  nonNegative: (): Rule<number> => numeric('a number of at least 0', (n) => n >= 0),
  /** Both ends are allowed. */
  between: (min: number, max: number): Rule<number> =>
    numeric(`a number from ${min} to ${max}`, (n) => n >= min && n <= max),
  /** True or false. */
  boolean: (): Rule<boolean> => new Rule('true or false', (value) => typeof value === 'boolean'),
  /** Any text. */
  string: (): Rule<string> => new Rule('a string', (value) => typeof value === 'string'),
  /** Its content is not checked. */
  object: <T>(): Rule<T> => new Rule('an object', (value) => typeof value === 'object' && !Array.isArray(value)),
  /** It cannot be saved with a layer. */
  function: <T>(): Rule<T> => new Rule('a function', (value) => typeof value === 'function'),
  /** One of the given values. */
  oneOf: <const T>(values: readonly T[]): Rule<T> =>
    new Rule(`one of ${values.map(show).join(', ')}`, (value) => values.includes(value as T)),
  /** A non-empty list, of exactly `length` items if that is given. */
  list: <T>(item: Rule<T>, length?: number): Rule<readonly T[]> =>
    new Rule(
      `a list of ${length ?? 'one or more'} (each ${item.allowed})`,
      (value) =>
        Array.isArray(value) && (length ? value.length === length : value.length > 0) && value.every(item.accepts),
    ),
};

export const signalRule = new Rule<AbortSignal>(
  'an AbortSignal',
  (value) => 'throwIfAborted' in Object(value),
).optional();

export function show(value: unknown): string {
  return typeof value === 'object' || typeof value === 'string' ? JSON.stringify(value) : String(value);
}

/**
 * Checks `given` against `rules` and fills in defaults. Null counts as unset, because saving a model turns
 * undefined into null. Keys in `ignored` are someone else's to check.
 */
export function readOptions<Options>(
  owner: string,
  given: object | undefined,
  rules: Rules<Options>,
  ignored: readonly string[] = [],
): Options {
  const values = (given ?? {}) as Record<string, unknown>;
  for (const key of Object.keys(values)) {
    if (!Object.hasOwn(rules, key) && !ignored.includes(key)) {
      throw new Error(`${owner}: unknown option "${key}". The options are: ${Object.keys(rules).join(', ')}.`);
    }
  }
  const entries = Object.entries<Rule<unknown>>(rules).map(([key, rule]) => {
    const value = values[key];
    if (value == null && rule.fallback) return [key, rule.fallback.value];
    if (value != null && rule.accepts(value)) return [key, value];
    throw new Error(`${owner}: ${key} must be ${rule.allowed}, but is ${value == null ? 'missing' : show(value)}.`);
  });
  return Object.fromEntries(entries) as Options;
}

/** `readOptions` for the options in `rules` alone. */
export function readSome<Options>(owner: string, given: object, rules: Rules<Options>): Options {
  return readOptions(owner, given, rules, Object.keys(given));
}
