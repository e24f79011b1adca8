// Accounts that a program outside the group calls over HTTP: node examples/bank.js
import { once } from 'node:events';
import { createServer } from 'node:http';
import { ObjectClient, ObjectService } from 'quorate/objects';
import { withThreeMembers } from './support/three-members.js';

const accounts = {
  initial: () => ({ balance: 0 }),
  reads: { balance: (account) => account.balance },
  updates: {
    deposit: (account, amount) => (account.balance += checked(amount)),
    withdraw(account, amount) {
      account.balance -= checked(amount);
      // It ran on a copy, so the throw undoes the line above.
      if (account.balance < 0) throw Object.assign(new Error(`cannot pay ${amount}`), { code: 'NO_FUNDS' });
      return account.balance;
    },
  },
};

/** Parameters are whatever JSON the caller sent. */
function checked(amount) {
  if (Number.isSafeInteger(amount) && amount > 0) return amount;
  throw new Error('An amount is a whole number above 0.');
}

async function openBranch(channel) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  server.on('request', new ObjectService(channel, 'accounts', { ...accounts, url }).handler);
  return { url, close: () => server.close().closeAllConnections() };
}

await withThreeMembers('bank', {}, async (...channels) => {
  const branches = await Promise.all(channels.map(openBranch));
  const urls = branches.map(({ url }) => url);

  const request = { method: 'POST', body: JSON.stringify({ clientId: 'till', handle: 0, params: [100] }) };
  for (const url of urls) {
    const { status, result } = await (await fetch(`${url}/accounts/ada/deposit`, request)).json();
    console.log(`a copy of one deposit gets ${status} ${result}`);
  }

  const ada = new ObjectClient('accounts', urls).object('ada');
  const withdrawals = Array.from({ length: 9 }, () => ada.withdraw(10));
  await withdrawals[2];
  await channels.find((channel) => channel.status().role === 'leader').close({ graceful: false });
  console.log(`across a leader's crash, withdrawals leave ${(await Promise.all(withdrawals)).join(' ')}`);

  await ada.withdraw(50).catch(({ code, message }) => console.log(`${code}: ${message}`));
  console.log(`ada has ${await ada.balance()}`);
  for (const branch of branches) branch.close();
});
