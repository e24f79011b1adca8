import { defineLayer, option } from 'quorate';

/** Stamps each message with a Lamport clock: if one message caused another, it has the lower time. */
export const lamport = defineLayer(
  {
    name: 'LAMPORT',
    summary: 'Stamps messages with a logical clock.',
    options: { start: option.integer().default(0).describe('The time before the first message.') },
    header: { stamp: { time: 'long' } },
    requires: ['membership'],
  },
  (stack, { start }) => {
    let time = start;
    return {
      down: (message) => stack.down(message, { type: 'stamp', time: ++time }),
      up(message, header) {
        time = Math.max(time, header.time);
        console.log(`${stack.name} got a message that ${message.sender.name} sent at time ${header.time}`);
        stack.up(message);
      },
    };
  },
);
