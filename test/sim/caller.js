import { SHARED } from './shelf.js';

const ENGINE = Symbol.for('paceline.engine');

/** Makes one call of the scenario as a user's program would, and writes down what it sees. */
export class Caller {
  /** What the oracle knows of each time that the call was given a permit. */
  attempts = [];
  #run;

  constructor(run, plan) {
    this.#run = run;
    Object.assign(this, plan, { process: run.processes[plan.process] });
    this.thread = this.process.thread;
    // Calls that give no key share one, where keys have limits.
    const key = plan.key ?? (run.scenario.perKey?.length ? '' : undefined);
    this.scopes = key === undefined ? [SHARED] : [key, SHARED];
    this.thread.at(plan.atMs, () => this.#start());
  }

  get isOver() {
    return this.thread.isDead || (this.endedMs !== undefined && this.attempts.every((each) => each.isOver));
  }

  #say(text) {
    this.#run.world.trace?.(this.thread.nowMs, this.process.name, `call ${this.id} ${text}`);
  }

  #start() {
    const { thread, process, cost, key, priority } = this;
    const options = { priority, maxWait: this.maxWaitMs };
    if (this.abortAtMs < Infinity) {
      const controller = new AbortController();
      this.signal = options.signal = controller.signal;
      this.#run.world.at(this.abortAtMs, () =>
        thread.after(0, () => {
          this.abortedMs = thread.nowMs;
          this.#say('is aborted');
          controller.abort('aborted');
        }),
      );
    }
    this.startedMs = this.askedMs = thread.nowMs;
    this.#say(`asks by ${this.style}`);
    const end = (error) => {
      this.endedMs = thread.nowMs;
      this.error = error;
      this.#say(`ends: ${error?.message ?? error ?? 'well'}`);
    };
    this.#ask(process.limiter, options, { ...options, cost, key }).then(() => end(), end);
  }

  async #ask(limiter, jobOptions, options) {
    switch (this.style) {
      case 'acquire':
      case 'tryAcquire':
        return this.#byHand(await limiter[this.style](options));
      case 'blocking':
        return limiter.run((permit) => this.#block(permit), options);
      case 'run':
        return limiter.run((permit) => this.#work(permit), options);
      case 'retryIf': {
        const retryIf = ({ kind, waitMs }) =>
          kind === 'throttled' ? { retryAfter: waitMs } : kind === 'failed';
        return limiter.run((permit) => this.#work(permit), { ...options, retryIf });
      }
      default: {
        const job = {
          draw: () => ({ cost: this.cost, key: this.key }),
          attempt: (permit) => this.#fetch(permit),
        };
        return limiter[ENGINE].execute(job, jobOptions);
      }
    }
  }

  #begin(permit) {
    const { thread, process, askedMs } = this;
    const attempt = {
      call: this,
      process,
      askedMs,
      handedMs: thread.nowMs,
      seen: new Map(process.link.seen),
    };
    if (!thread.isDead) {
      this.attempts.push(attempt);
      this.#run.attempts.push(attempt);
    }
    this.askedMs = undefined;
    this.#say('has a permit');
    const { heard } = permit;
    permit.heard = (answer) => {
      // The retry loop passes each answer on here, which is the moment at which the limiter knows it.
      attempt.heard = { answer, atMs: thread.nowMs, emptyUntilMs: answer.emptyUntilMs };
      process.link.noteWhenStored(this.scopes[0], attempt.heard);
      heard.call(permit, answer);
    };
    thread.mayStallAnywhere(1);
    const { world, scenario } = this.#run;
    if (world.strikes(scenario.crashChance)) world.at(thread.nowMs + world.random.ms(30), () => thread.die());
    return attempt;
  }

  #over(attempt) {
    attempt.isOver = true;
    attempt.overMs = this.thread.nowMs;
    this.#say('lets go');
  }

  /** The request is written after `connectMs`, and travels for no longer than the margin allows. */
  #send(attempt, connectMs = 0) {
    const { world, server, flightMs, scenario } = this.#run;
    const { thread } = this;
    const writtenMs = thread.nowMs + connectMs;
    const [outMs, backMs] = this.tookMs ?? [world.random.ms(flightMs), world.random.ms(scenario.serviceMs)];
    return new Promise((resolve) => {
      world.at(writtenMs + outMs, () => {
        if (thread.diedAtMs <= writtenMs) return;
        attempt.arrivedMs = world.nowMs;
        const answer = server.answer();
        world.trace?.(world.nowMs, 'server', `call ${this.id} arrives: ${JSON.stringify(answer)}`);
        thread.at(world.nowMs + backMs, () => resolve(answer));
      });
    });
  }

  #settle(permit, attempt) {
    const { tokens } = this.real;
    if (tokens === this.cost.tokens) return;
    attempt.settled = { atMs: this.thread.nowMs };
    this.process.link.noteWhenStored(SHARED, attempt.settled);
    permit.settle({ tokens });
  }

  async #byHand(permit) {
    if (!permit) throw 'no permit';
    const { world } = this.#run;
    const attempt = this.#begin(permit);
    if (world.strikes(0.1)) {
      if (world.strikes(0.5)) await this.thread.sleep(world.random.ms(100));
      this.#over(attempt);
      return permit.cancel();
    }
    const answered = this.#send(attempt);
    if (world.strikes(0.3)) permit.sent();
    await answered;
    this.#settle(permit, attempt);
    this.#over(attempt);
    permit.release();
    if (world.strikes(0.1)) permit.release();
  }

  #block(permit) {
    const attempt = this.#begin(permit);
    attempt.arrivedMs = this.thread.nowMs;
    attempt.succeeded = true;
    this.#settle(permit, attempt);
    this.#over(attempt);
  }

  /** A function that hides its socket, so it has only the margin in which to connect. */
  async #work(permit) {
    const { world, connectMs } = this.#run;
    const attempt = this.#begin(permit);
    const answer = await this.#send(attempt, world.strikes(0.2) ? world.random.ms(connectMs) : 0);
    this.#settle(permit, attempt);
    this.#over(attempt);
    attempt.succeeded = answer.kind === 'ok';
    if (attempt.succeeded) return;
    if (this.style === 'retryIf' && answer.kind !== 'rejected') this.askedMs = this.thread.nowMs;
    throw answer;
  }

  /** Like `wrapFetch`: it connects for as long as it takes, and reports each step. */
  async #fetch(permit) {
    const { world } = this.#run;
    const { thread } = this;
    const attempt = this.#begin(permit);
    if (world.strikes(0.3)) await thread.sleep(world.random.ms(world.random.pick(30, 30, 2000)));
    const answered = this.#send(attempt);
    permit.sent();
    // A connection that breaks proves nothing: the request is still on its way.
    const broken = world.strikes(0.04);
    const answer = broken ? { kind: 'failed' } : await answered;
    attempt.broken = broken;
    if (!broken) permit.arrived();
    attempt.succeeded = answer.kind === 'ok';
    if (answer.kind === 'failed' || answer.kind === 'throttled') {
      this.#over(attempt);
      this.askedMs = thread.nowMs;
      const result = (refusal) => {
        throw refusal ?? answer;
      };
      return { answer, next: 'retry', result };
    }
    const readBody = () => {
      this.#settle(permit, attempt);
      this.#over(attempt);
      permit.release();
    };
    return {
      answer,
      next: 'done',
      result: () => thread.after(world.stormy ? world.random.ms(20) : 0, readBody),
    };
  }
}
