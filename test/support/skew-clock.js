// Import this first to set the process's wall clock off by SKEW_MS, as on a machine without NTP.
const skewMs = Number(process.env.SKEW_MS ?? 0);
const TrueDate = Date;

globalThis.Date = class extends TrueDate {
  constructor(...parts) {
    super(...(parts.length > 0 ? parts : [Date.now()]));
  }

  static now() {
    return TrueDate.now() + skewMs;
  }
};
Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + skewMs });
