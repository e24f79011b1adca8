import { rate } from '../rate.js';
import { Connection } from './connection.js';
import { closeSession } from './requests.js';

/** Lends `use` new sessions, spread evenly over the ports. If it fails, they end with their servers. */
export async function withConnections(ports, count, use) {
  const connections = await Promise.all(
    Array.from({ length: count }, (_, place) => Connection.open(ports[place % ports.length])),
  );
  const result = await use(connections);
  await Promise.all(connections.map((connection) => connection.call(closeSession())));
  return result;
}

/** Sends what `nextRequest` gives, each after the reply to the last, until it gives nothing. */
const sendInTurn = (connection, nextRequest) =>
  new Promise((resolve, reject) => {
    (function sendNext(error) {
      if (error) return reject(error);
      const request = nextRequest();
      if (request) connection.send(request, sendNext);
      else resolve();
    })();
  });

/** Sends `requestFor(number)` for each number from `from` up to `to`. */
export function sendRange(connections, inFlight, [from, to], requestFor) {
  let number = from;
  const nextRequest = () => number < to && requestFor(number++);
  return Promise.all(
    Array.from({ length: inFlight }, (_, lane) =>
      sendInTurn(connections[lane % connections.length], nextRequest),
    ),
  );
}

/** Requests per second. `requestFor` gets the place of the connection that is to send one. */
export function requestRate(timing, connections, inFlight, requestFor) {
  // With a constant number in flight, each request stands for a reply.
  let requests = 0;
  function work(state, lane) {
    const place = lane % connections.length;
    return sendInTurn(connections[place], () => {
      requests++;
      return state.running && requestFor(place);
    });
  }
  return rate(timing, inFlight, work, () => requests);
}
