import { expect } from 'chai';
import { nextToRun } from '../../lib/blocks/schedule/missed.js';
import { Timetable } from '../../lib/blocks/schedule/timetable.js';
import { seeded } from '../support/machines.js';

function occurrences(expression, timezone, from, count) {
  const timetable = new Timetable(expression, timezone);
  let time = Date.parse(from);
  return Array.from({ length: count }, () =>
    new Date((time = timetable.after(time))).toISOString().slice(5, 16),
  );
}

describe('The timetable of a schedule', () => {
  it('is in UTC by default, whatever the zone of the host', () => {
    const { TZ } = process.env;
    process.env.TZ = 'Asia/Tokyo';
    try {
      expect(occurrences(' 0\t3  * * *\n', undefined, '2027-01-01T03:00Z', 1)).to.eql(['01-02T03:00']);
    } finally {
      if (TZ === undefined) delete process.env.TZ;
      else process.env.TZ = TZ;
    }
  });

  it('has a fixed time once on the days when clocks change', () => {
    expect(occurrences('30 2 * * *', 'Europe/Rome', '2027-03-27T00:00Z', 3)).to.eql([
      '03-27T01:30',
      '03-28T01:00',
      '03-29T00:30',
    ]);
    expect(occurrences('30 2,14 * * *', 'Europe/Rome', '2027-10-31T00:00Z', 3)).to.eql([
      '10-31T00:30',
      '10-31T13:30',
      '11-01T01:30',
    ]);
  });

  it('keeps an interval through the hour that repeats', () => {
    expect(occurrences('*/30 * * * *', 'America/New_York', '2027-11-07T05:00Z', 4)).to.eql([
      '11-07T05:30',
      '11-07T06:00',
      '11-07T06:30',
      '11-07T07:00',
    ]);
  });

  it(
    'finds what a walk through all occurrences finds, around changes of the clocks',
    seeded(40, (random) => {
      const [zone, change] = random.pick([
        ['Europe/Rome', '2027-10-31T01:00Z'],
        ['Europe/Rome', '2027-03-28T01:00Z'],
        ['Australia/Lord_Howe', '2027-04-03T15:00Z'],
        ['America/Santiago', '2027-09-05T04:00Z'],
      ]);
      const timetable = new Timetable(
        random.pick(['*/20 * * * *', '45 0,1,2 * * *', '7 10 */2 * * *']),
        zone,
      );
      const doneUntil = Date.parse(change) - random.integer(0, 3 * 3600_000);
      const all = [timetable.after(doneUntil)];
      const missedBefore = random.pick([all[0], doneUntil + random.integer(0, 6 * 3600_000)]);
      while (all.at(-1) < missedBefore) all.push(timetable.after(all.at(-1)));
      const next = (missed) => nextToRun(timetable, doneUntil, missedBefore, missed);
      expect(['all', 'latest', 'skip'].map(next)).to.eql([all[0], all.at(-2) ?? all[0], all.at(-1)]);
    }),
  );

  it('has no run in an hour that is skipped, unless its time is fixed and its day has not ended', () => {
    expect(occurrences('0 */2 * * *', 'Europe/Rome', '2027-03-27T22:00Z', 2)).to.eql([
      '03-27T23:00',
      '03-28T02:00',
    ]);
    expect(occurrences('0 0 * * *', 'America/Santiago', '2027-09-04T12:00Z', 2)).to.eql([
      '09-05T04:00',
      '09-06T03:00',
    ]);
    expect(occurrences('30 23 * * *', 'America/Nuuk', '2027-03-27T00:00Z', 2)).to.eql([
      '03-27T01:30',
      '03-29T00:30',
    ]);
  });

  it('does not run a fixed time again when it is asked from within the hour that repeats', () => {
    expect(occurrences('30 2 * * *', 'Europe/Rome', '2027-10-31T01:10Z', 1)).to.eql(['11-01T01:30']);
  });

  it('joins the times of periods, and leaves out one that it cannot read', () => {
    const [until, hour] = [Date.parse('2027-01-04T02:00Z'), 3600_000];
    const former = new Timetable('0 3 * jan mon', 'Europe/Rome');
    const hourly = new Timetable('@hourly', undefined);
    const times = hourly.among([
      { timetable: '0 3 * * * MARS/OLYMPUS', from: 0, until: Infinity },
      { timetable: former.id, from: 0, until },
      { timetable: hourly.id, from: until - hour - 1, until: until + hour },
    ]);
    const found = [-5, -1, 0, 1].map((hours) => (times.after(until + hours * hour) - until) / hour);
    expect(found).to.eql([-1, 0, 1, Infinity]);
  });

  it('refuses what is no cron expression, or never comes, and an unknown zone', () => {
    for (const bad of [
      '',
      '* * * *',
      '* * * * * * *',
      '61 * * * *',
      '0 3 * * FUN',
      '2030-01-01T00:00',
      '@reboot',
      5,
      '*/0 * * * *',
    ])
      expect(() => new Timetable(bad, undefined), `${bad}`).to.throw(
        /is not a cron expression.*Give five fields/,
      );
    expect(() => new Timetable('0 0 30 2 *', undefined)).to.throw(/no day that exists/);
    for (const bad of ['Europe/Roma', '', null, 2])
      expect(() => new Timetable('@daily', bad)).to.throw(/IANA/);
    expect(occurrences('0 0 29 2 *', 'UTC', '2027-01-01', 1)).to.eql(['02-29T00:00']);
  });
});
