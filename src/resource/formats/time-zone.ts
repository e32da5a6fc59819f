const DAY = 86_400_000;

/** Converts between instants and the local times of one zone. A local time is given as if it were in UTC. */
export class LocalTimes {
  readonly #format: Intl.DateTimeFormat;

  /** Throws if there is no such zone. */
  constructor(timeZone: string) {
    this.#format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  }

  toLocal(instant: number): number {
    return instant + this.#findOffset(instant);
  }

  /** Returns the first instant at which the clocks show this time or, if they skip it, a later one. */
  toInstant(local: number): number {
    const [before, after] = [this.#findOffset(local - DAY), this.#findOffset(local + DAY)];
    if (before === after || this.toLocal(local - before) === local) return local - before;
    if (this.toLocal(local - after) === local) return local - after;
    let [early, late] = [local - after, local - before];
    while (late - early > 1) {
      const middle = Math.floor((early + late) / 2);
      if (this.#findOffset(middle) === before) early = middle;
      else late = middle;
    }
    return late;
  }

  #findOffset(instant: number): number {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([-+])(\d\d):(\d\d)(?::(\d\d))?/.exec(this.#format.format(instant)) ?? [];
    return (sign === "-" ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  }
}
