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
export const sendInTurn = (connection, nextRequest) =>
  new Promise((resolve, reject) => {
    (function sendNext(error) {
      if (error) return reject(error);
      const request = nextRequest();
      if (request) connection.send(request, sendNext);
      else resolve();
    })();
  });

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
